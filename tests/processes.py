"""The real command and real gunicorn, in processes of their own."""

import os
import re
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

from support import ROOT

ORIGINAL_ENVIRONMENT = dict(os.environ)
BIN = Path(sys.executable).parent
SERVE = (BIN / "tokentell", "serve", "--bind", "127.0.0.1:0", "--workers", "2")


def environment(home, **variables):
    """Offline, with its own state and its own hub cache."""
    own = {"TOKENTELL_DATA_DIR": home / "data", "HF_HUB_CACHE": home / "hub", "HF_HOME": home / "hf"}
    return os.environ | {name: str(value) for name, value in (own | variables).items()}


def tokentell(env, *arguments, text=""):
    command = [BIN / "tokentell", *arguments]
    return subprocess.run(command, env=env, input=text, capture_output=True, text=True, timeout=120)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return value


@contextmanager
def serving(env, log, command=SERVE, folder=ROOT):
    with log.open("w") as output:
        process = subprocess.Popen(command, env=env, stdout=output, stderr=output, cwd=folder)
    try:
        wait_for(lambda: "Booting worker" in log.read_text() or process.poll() is not None)
        listening = re.search(r"Listening at: (\S+)", log.read_text())
        assert listening, log.read_text()
        yield SimpleNamespace(
            url=listening[1], log=log, env=env, pid=process.pid, terminate=process.terminate
        )
    finally:
        process.terminate()
        process.wait(60)
