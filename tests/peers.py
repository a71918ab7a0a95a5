"""Other projects' servers and clients, for the slower tests and `make bench`. All keep to loopback."""

import json
import os
import subprocess
import sys
import time
import urllib.error
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from processes import free_port
from support import ROOT
from tokentell_families.kimi.k3 import K3_SPECIAL_TOKENS

HOME = ROOT / ".bench"
WEIGHTLESS = Path(__file__).with_name("weightless_vllm")
ENVIRONMENT = {
    **{name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"},
    "HF_HUB_OFFLINE": "1",
    "VLLM_NO_USAGE_STATS": "1",
    "VLLM_HOST_IP": "127.0.0.1",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
}

_VLLM = ["--no-deps", "vllm==0.36.0"]
# Each peer's pip commands. vLLM's own requirements would bring its GPU kernels.
_INSTALLS = {
    "vllm-rs": [_VLLM],
    "vllm": [["--requirement", WEIGHTLESS / "requirements.txt"], _VLLM],
    "vllm-router": [["vllm-router==0.1.17"]],
    "transformers": [["transformers==5.27.1", "jinja2", "flask", "gunicorn[fast]"]],
    "litellm": [["litellm[proxy]==1.108.*"]],
    "openai-harmony": [["openai-harmony==0.0.8"]],
    "pydantic-ai": [["pydantic-ai-slim[anthropic,openai]==2.85.0", "anthropic==2.25.0", "openai==3.77.0"]],
}


class Subject(NamedTuple):
    """A model, and how vLLM is told about it."""

    name: str
    id: str
    model_type: str
    mode: str
    parser: str
    end_token: str = ""  # only for those that the Python server can load


SUBJECTS = (
    Subject(
        "DeepSeek",
        "DeepSeek-V4-Flash-0731-W4A16-AUTOROUND-REAP",
        *["deepseek_v4"] * 3,
        "<｜end▁of▁sentence｜>",
    ),
    Subject("GLM", "GLM-5.2-3BIT-REAP", "glm_moe_dsa", "hf", "glm47", "<|endoftext|>"),
    Subject("Kimi K2.6", "Kimi-K2.6-W4A16-AUTOROUND-REAP", "kimi_k25", "hf", "kimi_k2"),
    Subject("Kimi K3", "Kimi-K3-3BIT-REAP", "kimi_k3", "kimi_k3", "kimi_k3"),
    Subject("MiniMax", "MiniMax-M3-3BIT-REAP", "minimax_m3", "hf", "minimax_m3", "[e~["),
    Subject("Nemotron", "Nemotron3Ultra-3BIT-REAP", "nemotron_h", "hf", "qwen3_coder", "<|im_end|>"),
    Subject("MiMo", "MiMo-V2.5-W8A16", "mimo_v2", "hf", "qwen3_coder", "<|im_end|>"),
    Subject("Inkling", "inkling-W4A16-AUTOROUND-REAP", "inkling", "inkling", "inkling", "<|end_message|>"),
    Subject("Laguna", "Laguna-S-2.1-W4A16-AUTOROUND-REAP", "laguna", "hf", "glm47"),
    Subject("Hy3", "Hy3-W8A16", "hy_v3", "hf", "glm47"),
)


class Server(NamedTuple):
    port: int
    pid: int


def installed(name):
    """A peer's own environment, which is made the first time."""
    if not (done := HOME / name / "installed").exists():
        print(f"Installing {name} in {done.parent}", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", done.parent], check=True)
        for arguments in _INSTALLS[name]:
            subprocess.run([done.parent / "bin/pip", "install", "--quiet", *arguments], check=True)
        done.touch()
    return done.parent


def peer_folder(subject, files):
    """A model's files, laid out as the peers want them."""
    added = {i: {"content": text, "special": True} for text, i in K3_SPECIAL_TOKENS.items()}
    size = 163_840 if subject.name.startswith("Kimi") else 262_144
    config = {"model_type": subject.model_type, "vocab_size": size, "max_position_embeddings": 10**7}
    tokenizer_config = {"added_tokens_decoder": added} if subject.mode == "kimi_k3" else {}
    return _folder(HOME / "models" / subject.id, files, config, tokenizer_config)


def vllm_rs(subject, folder):
    """vLLM's Rust front end, which only renders. It serves the model as `m`."""
    binary = next(installed("vllm-rs").glob("lib/*/site-packages/vllm/vllm-rs"))
    flags = ["--reasoning-parser", subject.parser] if subject.mode in ("kimi_k3", "inkling") else []
    return running([binary, "render", folder, "--language-model-only", *_vllm_flags(subject), *flags])


def weightless_vllm(subject, files, reply, *flags, **overrides):
    """vLLM's own server, templates, parsers and prefix cache, with a stand-in that always gives `reply`."""
    shape = {"hidden_size": 64, "intermediate_size": 64, "num_attention_heads": 1, "num_hidden_layers": 1}
    config = {
        "architectures": ["LlamaForCausalLM"],
        "model_type": "llama",
        "torch_dtype": "bfloat16",
        **shape,
    }
    config |= {"vocab_size": 262_144, "max_position_embeddings": 262_144, **overrides}
    tokenizer_config = {"tokenizer_class": "TokenizersBackend", "eos_token": subject.end_token}
    folder = _folder(HOME / "weightless" / subject.id, files, config, tokenizer_config)
    command = [installed("vllm") / "bin/python", "-m", "vllm.entrypoints.cli.main", "serve", folder]
    command += ["--distributed-executor-backend", "stub_executor.Stub", "--enforce-eager"]
    command += ["--enable-prefix-caching", "--enable-prompt-tokens-details", "--enable-auto-tool-choice"]
    variables = {
        "PYTHONPATH": str(WEIGHTLESS),
        "VLLM_CACHE_ROOT": str(folder / "cache"),
        "STUB_REPLY": json.dumps(reply),
    }
    return running([*command, *_vllm_flags(subject), *flags], **variables)


@contextmanager
def running(command, **variables):
    """Run a server until the block ends. `PORT` in its command is replaced by a free one."""
    port = free_port()
    words = [word.replace("PORT", str(port)) if isinstance(word, str) else word for word in command]
    HOME.mkdir(exist_ok=True)
    log = HOME / f"{Path(command[0]).name}.log"
    with log.open("w") as output:
        process = subprocess.Popen(words, env=ENVIRONMENT | variables, stdout=output, stderr=output, cwd=ROOT)
    try:
        deadline = time.monotonic() + 300
        while not _answers(port):
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{command[0]} did not start; see {log}")
            time.sleep(0.05)
        yield Server(port, process.pid)
    finally:
        process.terminate()
        process.wait()


def _vllm_flags(subject):
    model = ["--tokenizer-mode", subject.mode, "--tool-call-parser", subject.parser]
    return [*model, "--served-model-name", "m", "--host", "127.0.0.1", "--port", "PORT"]


def _folder(folder, files, config, tokenizer_config):
    """The model's own tokenizer_config.json, if it has one, replaces the one given."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "tokenizer_config.json").write_text(json.dumps(tokenizer_config))
    for file in files:
        (folder / file.name).write_bytes(file.read_bytes())
    return folder


def _answers(port):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with suppress(urllib.error.HTTPError):
            opener.open(f"http://127.0.0.1:{port}/-").close()
    except OSError:
        return False
    return True
