"""Compare the caches of transitions and of frames with the plain emulator, step by step.

    python benchmarks/lockstep.py [STEPS_IN_EACH_ROOM]

It uses your cache as it stands. Set WAYWORD_CACHE to an empty folder to test a cold one.
"""

import runpy
import sys
from itertools import product
from pathlib import Path

shared = runpy.run_path(str(Path(__file__).parent.parent / "tests/lockstep.py"))

if __name__ == "__main__":
    differences = 0
    steps = int(sys.argv[1]) if sys.argv[1:] else 100_000
    for room, obs in product(shared["WINS"], ("state", "pixels")):
        counts = shared["lockstep"](room, steps, pixels=obs == "pixels")
        differences += counts["differences"]
        print(room, obs, dict(counts), flush=True)
    sys.exit(differences > 0)
