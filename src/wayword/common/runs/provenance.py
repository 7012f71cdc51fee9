"""Record how a result was produced: the commit, the processor and the peak memory."""

import platform
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

CHANGED = "-changed"
"""The suffix that is added to the commit hash if wayword's source has uncommitted changes."""


def provenance() -> dict[str, str | None]:
    """Return wayword's commit and the processor's name. The commit is `None` outside a clone."""
    return {"commit": _commit(), "processor": _processor()}


def peak_megabytes() -> float | None:
    """Return this process's peak resident memory in megabytes, or `None` on Windows."""
    if sys.platform == "win32":
        return None
    import resource

    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * bytes_per_unit / 1e6


def _commit() -> str | None:
    def git(*arguments: str) -> str:
        package = Path(__file__).parents[2]
        return subprocess.check_output(
            ["git", *arguments], cwd=package, text=True, stderr=subprocess.DEVNULL, timeout=10
        ).strip()

    with suppress(OSError, subprocess.SubprocessError):
        # This fails if wayword is only installed inside some other project's clone.
        git("ls-files", "--error-unmatch", "py.typed")
        changed = CHANGED if git("status", "--porcelain", ".") else ""
        return git("rev-parse", "--short", "HEAD") + changed
    return None


def _processor() -> str:
    with suppress(OSError):
        if found := re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text("utf-8")):
            return found[1]
    return platform.processor() or platform.machine()
