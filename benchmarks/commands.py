"""Running a command, and what that took."""

import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from peers import ENVIRONMENT

# A child's peak memory starts at its parent's size, so a small process stands between.
_MEASURE = """
import os, sys, time
start = time.perf_counter()
_, status, used = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print(time.perf_counter() - start, used.ru_maxrss / 1024, file=sys.stderr)
sys.exit(bool(status))
"""


class Run(NamedTuple):
    seconds: float
    memory: float  # MiB, at the peak of its largest process
    output: bytes  # its first megabyte


def run(command: Sequence[str | Path], env: Mapping[str, str] = ENVIRONMENT) -> Run:
    with tempfile.TemporaryFile() as output:
        measured = [sys.executable, "-c", _MEASURE, *command]
        outcome = subprocess.run(measured, env=env, stdout=output, stderr=subprocess.PIPE, text=True)
        if outcome.returncode:
            raise RuntimeError(outcome.stderr)
        output.seek(0)
        seconds, memory = map(float, outcome.stderr.split()[-2:])
        return Run(seconds, memory, output.read(1 << 20))
