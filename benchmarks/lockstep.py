"""Compare the transition cache with the plain emulator, step by step, in each room.

    python benchmarks/lockstep.py [STEPS_IN_EACH_ROOM]

It uses your cache as it stands. Set WAYWORD_CACHE to an empty folder to test a cold one.
"""

import runpy
import sys
from pathlib import Path

shared = runpy.run_path(str(Path(__file__).parent.parent / "tests/lockstep.py"))

if __name__ == "__main__":
    differences = 0
    for room in shared["WINS"]:
        counts = shared["lockstep"](room, int(sys.argv[1]) if sys.argv[1:] else 100_000)
        differences += counts["differences"]
        print(room, dict(counts), flush=True)
    sys.exit(differences > 0)
