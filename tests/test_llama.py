"""The demo, on a real llama.cpp."""

import re
import shutil
import subprocess
import sys

import pytest

from support import ROOT

DEMO = [sys.executable, ROOT / "deploy/demo"]


def test_the_second_question_hits_the_cache_and_the_engine_counts_as_we_do(real_hub, tmp_path):
    if not shutil.which("llama-server"):
        pytest.skip("llama-server is not on the PATH")
    env = real_hub | {"XDG_CACHE_HOME": str(tmp_path)}
    outcome = subprocess.run([*DEMO, "--verify"], env=env, capture_output=True, text=True, timeout=600)
    assert outcome.returncode == 0, outcome.stdout + outcome.stderr
    # A hit is never more than the engine itself reports.
    assert re.findall(r"(\d+) from the cache", outcome.stdout) == ["0", "1568"]


def test_the_demo_says_what_to_install():
    outcome = subprocess.run(DEMO, env={"PATH": ""}, capture_output=True, text=True, timeout=60)
    assert (outcome.returncode, "install llama.cpp" in outcome.stderr) == (1, True)
