"""The demo, on a real llama.cpp."""

import re
import shutil
import subprocess
import sys

import httpx2
import pytest

import peers
from processes import wait_for
from support import ROOT, SMOL, say

DEMO = [sys.executable, ROOT / "deploy/demo"]


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    if not shutil.which("llama-server"):
        pytest.skip("llama-server is not on the PATH")
    return tmp_path_factory.mktemp("cache")


def run_demo(real_hub, cache):
    env = real_hub | {"XDG_CACHE_HOME": str(cache)}
    outcome = subprocess.run([*DEMO, "--verify"], env=env, capture_output=True, text=True, timeout=600)
    assert outcome.returncode == 0, outcome.stdout + outcome.stderr
    return outcome.stdout


def test_the_second_question_hits_the_cache_and_the_engine_counts_as_we_do(real_hub, cache):
    # A hit is never more than the engine itself reports.
    assert re.findall(r"(\d+) from the cache", run_demo(real_hub, cache)) == ["0", "1568"]


@pytest.mark.parametrize("slots", [["-np", "1"], ["-np", "2"], []], ids=["one", "two", "default"])
def test_the_engine_reuses_a_keys_own_prompt_and_never_anothers(gateway, real_hub, cache, slots):
    """DeepSeek stands in for the model, since only the engine's own figure is looked at."""
    if not (weights := cache / "tokentell" / f"{SMOL}.gguf").exists():
        run_demo(real_hub, cache)

    def cached(key, text):
        assert gateway.post(chat={"messages": [say("user", text)]}, key=key, max_tokens=1).status_code == 200
        return gateway.last_row().engine_cached_tokens

    mine, theirs = "Plums go on shelf two. " * 20, "Pears go on shelf three. " * 20
    command = [
        "llama-server",
        "-m",
        weights,
        "--host",
        "127.0.0.1",
        "--port",
        "PORT",
        "-c",
        "2048",
        "--offline",
    ]
    with peers.running([*command, *slots]) as server:
        url = f"http://127.0.0.1:{server.port}"
        wait_for(lambda: httpx2.get(f"{url}/health", trust_env=False).is_success)
        gateway.set(engine_url=f"{url}/v1")
        assert cached("secret", mine) == 0
        assert cached("secret", f"{mine}Where?") > 120
        assert cached("other", mine) == 0
        assert cached("other", theirs) < 40  # the template's opening, of its own last prompt
        assert cached("secret", theirs) < 40
        assert cached("other", f"{mine}Where?") < 40  # nor from the prompts that the engine has set aside
        assert cached("other", f"{mine}Why?") > 120
