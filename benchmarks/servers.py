"""Installing, starting and stopping each server. All listen on loopback only."""

import json
import os
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from benchmarks.client import KEY
from benchmarks.models import Subject
from tokentell_families.kimi.k3 import K3_SPECIAL_TOKENS

ROOT = Path(__file__).parent.parent
HOME = ROOT / ".bench"
BIN = Path(sys.executable).parent
ENVIRONMENT = {
    **{name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"},
    "HF_HUB_OFFLINE": "1",
    "VLLM_NO_USAGE_STATS": "1",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_MASTER_KEY": KEY,
    "TOKENTELL_API_KEYS": KEY,
    "TOKENTELL_DATA_DIR": str(HOME),
}

_PEERS = {
    "vllm": ["--no-deps", "vllm==0.36.0"],
    "transformers": ["transformers==5.27.1", "jinja2", "flask", "gunicorn[fast]"],
    "litellm": ["litellm[proxy]==1.108.*"],
}


class Server(NamedTuple):
    port: int
    pid: int


Running = AbstractContextManager[Server]


def install_peers() -> None:
    for name, requirements in _PEERS.items():
        if not (done := HOME / name / "installed").exists():
            print(f"Installing {name} in {done.parent}", file=sys.stderr)
            subprocess.run([sys.executable, "-m", "venv", done.parent], check=True)
            subprocess.run([done.parent / "bin/pip", "install", "--quiet", *requirements], check=True)
            done.touch()


def peer_folder(subject: Subject, files: Sequence[Path]) -> Path:
    """A model's files, laid out as the peers want them."""
    folder = HOME / "models" / subject.id
    folder.mkdir(parents=True, exist_ok=True)
    added = {i: {"content": text, "special": True} for text, i in K3_SPECIAL_TOKENS.items()}
    config = {"model_type": subject.model_type, "vocab_size": 262_144, "max_position_embeddings": 10**7}
    if subject.name.startswith("Kimi"):
        config["vocab_size"] = 163_840
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "tokenizer_config.json").write_text(
        json.dumps({"added_tokens_decoder": added} if subject.mode == "kimi_k3" else {})
    )
    for file in files:
        (folder / file.name).write_bytes(file.read_bytes())
    return folder


def tokentell(workers: int | None = 1, **variables: str) -> Running:
    """With `workers` None, as many as it ships with."""
    count = ["--workers", str(workers)] if workers else []
    return _running([BIN / "tokentell", "serve", "--bind", "127.0.0.1:PORT", *count], **variables)


def gateway(model_ids: list[str], engine_url: str, data_dir: Path) -> Running:
    """As many workers as it ships with, and a rate limit that is never reached."""
    tables = (
        f'[models."{id_}"]\nengine_url = "{engine_url}"\ninput_price = 1\noutput_price = 1'
        for id_ in model_ids
    )
    (config := data_dir / "gateway.toml").write_text("\n".join(["requests_per_minute = 1000000", *tables]))
    return tokentell(None, TOKENTELL_CONFIG=str(config), TOKENTELL_DATA_DIR=str(data_dir))


def scripted_engine() -> Running:
    return _running([sys.executable, "-m", "benchmarks.scripted_engine", "PORT"])


def empty_route() -> Running:
    return _running(
        [BIN / "gunicorn", "--workers", "1", "--bind", "127.0.0.1:PORT", "benchmarks.empty_route:app"]
    )


def vllm_rs(subject: Subject, folder: Path) -> Running:
    binary = next(HOME.glob("vllm/lib/*/site-packages/vllm/vllm-rs"))
    command = [
        binary,
        "render",
        folder,
        "--tokenizer-mode",
        subject.mode,
        "--tool-call-parser",
        subject.parser,
    ]
    if subject.mode in ("kimi_k3", "inkling"):
        command += ["--reasoning-parser", subject.parser]
    return _running(
        [
            *command,
            "--language-model-only",
            "--served-model-name",
            "m",
            "--host",
            "127.0.0.1",
            "--port",
            "PORT",
        ]
    )


def transformers(folder: Path) -> Running:
    command = [
        HOME / "transformers/bin/gunicorn",
        "--config",
        os.devnull,
        "--no-control-socket",
        "--threads",
        "4",
    ]
    return _running(
        [*command, "--bind", "127.0.0.1:PORT", "benchmarks.transformers_peer:app"], MODEL_FOLDER=str(folder)
    )


def litellm(folder: Path) -> Running:
    """With the model's own tokenizer, which it takes only from the hub's cache."""
    repository = HOME / "hub/models--bench--m"
    for path, data in (
        (repository / "refs/main", b"0" * 40),
        (repository / "snapshots" / ("0" * 40) / "tokenizer.json", (folder / "tokenizer.json").read_bytes()),
    ):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
    tokenizer = {"identifier": "bench/m", "revision": "main", "auth_token": None}
    model = {
        "model_name": "m",
        "litellm_params": {"model": "hosted_vllm/m"},
        "model_info": {"custom_tokenizer": tokenizer},
    }
    return _litellm(model, HF_HUB_CACHE=str(repository.parent))


def litellm_proxy(model_id: str, engine_url: str) -> Running:
    return _litellm(
        {"model_name": model_id, "litellm_params": {"model": "hosted_vllm/m", "api_base": engine_url}}
    )


def _litellm(model: dict[str, object], **variables: str) -> Running:
    (config := HOME / "litellm.yaml").write_text(json.dumps({"model_list": [model]}))
    command = [HOME / "litellm/bin/litellm", "--config", config, "--host", "127.0.0.1", "--port", "PORT"]
    return _running(command, **variables)


@contextmanager
def _running(command: Sequence[str | Path], **variables: str) -> Iterator[Server]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    words = [word.replace("PORT", str(port)) if isinstance(word, str) else word for word in command]
    log = HOME / f"{Path(command[0]).name}.log"
    with log.open("w") as output:
        process = subprocess.Popen(words, env=ENVIRONMENT | variables, stdout=output, stderr=output, cwd=ROOT)
    try:
        deadline = time.monotonic() + 300
        while not _answers(port):
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{command[0]} did not start; see {log}")
            time.sleep(0.2)
        yield Server(port, process.pid)
    finally:
        process.terminate()
        process.wait()


def _answers(port: int) -> bool:
    try:
        with suppress(urllib.error.HTTPError):
            urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
                f"http://127.0.0.1:{port}/-"
            ).close()
    except OSError:
        return False
    return True
