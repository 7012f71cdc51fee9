"""Measure the MatterSim stand-in's discretised steps at batch 64, with every field read.

python benchmarks/simulator.py R2R_FOLDER
"""

import math
import random
import sys
import time
from pathlib import Path

from wayword import mattersim

BATCH, ACTIONS = 64, 2000


def steps_per_second(maps, restricted):
    sim, rng = mattersim.Simulator(), random.Random(0)
    sim.setNavGraphPath(maps)
    sim.setCameraResolution(640, 480)
    sim.setCameraVFOV(math.radians(60))
    sim.setDiscretizedViewingAngles(True)
    sim.setRestrictedNavigation(restricted)
    sim.setBatchSize(BATCH)
    sim.initialize()
    scans = sorted(file.name.partition("_")[0] for file in maps.glob("*.json"))
    sim.newRandomEpisode(rng.choices(scans, k=BATCH))
    began = time.perf_counter()
    for _ in range(ACTIONS):
        choices = []
        for state in sim.getState():
            _ = (
                state.scanId,
                state.step,
                state.heading,
                state.elevation,
                state.viewIndex,
                state.location.viewpointId,
            )
            for p in state.navigableLocations:
                _ = (
                    p.viewpointId,
                    p.ix,
                    p.x,
                    p.y,
                    p.z,
                    p.rel_heading,
                    p.rel_elevation,
                    p.rel_distance,
                )
            choices.append(int(rng.random() * len(state.navigableLocations)))
        sim.makeAction(choices, rng.choices((-1, 0, 1), k=BATCH), rng.choices((-1, 0, 1), k=BATCH))
    return BATCH * ACTIONS / (time.perf_counter() - began)


if __name__ == "__main__":
    for restricted in True, False:
        cold, warm = (
            steps_per_second(Path(sys.argv[1]) / "connectivity", restricted) for _ in range(2)
        )
        print(f"restricted {restricted}: {warm:,.0f} steps a second warm, {cold:,.0f} cold")
