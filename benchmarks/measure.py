"""Time a command in a cold process, and read its peak memory."""

import os
import subprocess
import sys
import time
from typing import NamedTuple

WAYWORD = sys.executable, "-m", "wayword"


class Measured(NamedTuple):
    output: str
    seconds: float
    megabytes: float
    cpu_seconds: float


def measured(*command: object, codes: tuple[int, ...] = (0,)) -> Measured:
    """Run a command on one thread and measure it. Its exit code must be one of `codes`."""
    began, environment = time.perf_counter(), os.environ | {"OMP_NUM_THREADS": "1"}
    words = [str(word) for word in command]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True, env=environment) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in codes:
        raise subprocess.CalledProcessError(process.returncode, words)
    unit = 1 if sys.platform == "darwin" else 1024
    seconds, cpu_seconds = time.perf_counter() - began, usage.ru_utime + usage.ru_stime
    return Measured(output, seconds, usage.ru_maxrss * unit / 1e6, cpu_seconds)
