"""Print pip constraints that pin each direct dependency to the lowest version that we allow."""

import sys
import tomllib
from pathlib import Path

PROJECT = tomllib.loads((Path(__file__).parent.parent / "pyproject.toml").read_text("utf-8"))


def floors():
    """Return the lowest allowed version of each dependency that users install, by its name."""
    extras = PROJECT["project"]["optional-dependencies"]
    wanted = PROJECT["project"]["dependencies"] + [
        line
        for name, lines in extras.items()
        if name not in ("test", "dev", "docs")
        for line in lines
    ]
    return dict(line.split(">=") for line in wanted)


if __name__ == "__main__":
    sys.stdout.writelines(f"{name}=={version}\n" for name, version in floors().items())
