"""make demo: a real llama.cpp behind the service, and two questions about one long handbook."""

import os
import secrets
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx2
import huggingface_hub
import platformdirs
from to_gguf import convert

from tokentell_families.generic import Generic

(MODEL,) = Generic.models
TOKENTELL = str(Path(sys.executable).with_name("tokentell"))
JARS = ("plum jam", "honey", "pickles", "olives", "mustard", "lentils", "apricots")
HANDBOOK = "The pantry handbook.\n" + "\n".join(f"Shelf {n} holds {JARS[n % 7]}." for n in range(1, 171))


def main() -> None:
    weights, key, engine_port, port = _weights(), secrets.token_hex(16), _free_port(), _free_port()
    engine = ["llama-server", "-m", str(weights), "--host", "127.0.0.1", "--port", str(engine_port)]
    engine += ["-c", "8192", "-np", "1", "--jinja", "--offline"]
    with tempfile.TemporaryDirectory() as name:
        (config := Path(name, "tokentell.toml")).write_text(
            f'[models."{MODEL.id}"]\nengine_url = "http://127.0.0.1:{engine_port}/v1"\n'
            "input_price = 0\noutput_price = 0\n"
        )
        os.environ.pop("TOKENTELL_MODELS_DIR", None)
        os.environ.update(TOKENTELL_CONFIG=str(config), TOKENTELL_DATA_DIR=name, TOKENTELL_API_KEYS=key)
        service = [TOKENTELL, "serve", "--bind", f"127.0.0.1:{port}", "--workers", "1"]
        with _running(engine, f"{engine_port}/health"), _running(service, f"{port}/healthz"):
            for question in "What does shelf 1 hold?", "What does shelf 2 hold?":
                _ask(port, key, question)
            if "--verify" in sys.argv:
                subprocess.run([TOKENTELL, "verify", MODEL.id], check=True)


def _weights() -> Path:
    path = platformdirs.user_cache_path("tokentell", ensure_exists=True) / f"{MODEL.id}.gguf"
    if not path.exists():
        print(f"Downloading {MODEL.id} (270 MB), once, to make {path}")
        names = ["config.json", "model.safetensors", *MODEL.files]
        folder = huggingface_hub.snapshot_download(
            MODEL.repository, revision=MODEL.revision, allow_patterns=names
        )
        convert(Path(folder), path.with_suffix(".partial"))
        path.with_suffix(".partial").replace(path)
    return path


def _ask(port: int, key: str, question: str) -> None:
    messages = [{"role": "system", "content": HANDBOOK}, {"role": "user", "content": question}]
    body = {"model": MODEL.id, "messages": messages, "max_tokens": 16, "temperature": 0}
    print(f"\n{question}", flush=True)
    start, url = time.monotonic(), f"http://127.0.0.1:{port}/v1/chat/completions"
    response = httpx2.post(url, json=body, headers={"x-api-key": key}, timeout=600, trust_env=False)
    if response.is_error:
        raise SystemExit(response.text)
    reply = response.json()
    tokens, cached = reply["usage"]["prompt_tokens"], reply["usage"]["prompt_tokens_details"]["cached_tokens"]
    print(f"  {reply['choices'][0]['message']['content']!r}")
    print(f"  {tokens} input tokens, {cached} from the cache, {time.monotonic() - start:.1f} s", flush=True)


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


@contextmanager
def _running(command: list[str], health: str) -> Iterator[None]:
    with tempfile.TemporaryFile("w+") as log, subprocess.Popen(command, stdout=log, stderr=log) as process:
        try:
            while not _is_healthy(f"http://127.0.0.1:{health}"):
                if process.poll() is not None:
                    log.seek(0)
                    raise SystemExit(f"{command[0]} did not start:\n{log.read()}")
                time.sleep(0.2)
            yield
        finally:
            process.terminate()


def _is_healthy(url: str) -> bool:
    with suppress(httpx2.TransportError):
        return httpx2.get(url, trust_env=False).is_success
    return False


main()
