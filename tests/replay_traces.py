"""Replay the C++ simulator's traces on the MatterSim.py in the current folder, on any Python.

Prints the number of states compared.
"""

import gzip
import json
import math
import sys

sys.path.insert(0, ".")
import MatterSim


def check(state, expected):
    found = state.location.viewpointId, state.viewIndex, state.step
    assert found == (expected["viewpointId"], expected["viewIndex"], expected["step"])
    assert abs(state.heading - expected["heading"]) < 1e-5
    assert abs(state.elevation - expected["elevation"]) < 1e-5
    assert len(state.navigableLocations) == len(expected["navigableLocations"])
    for ours, theirs in zip(state.navigableLocations, expected["navigableLocations"]):
        for field, value in theirs.items():
            found = getattr(ours, field)
            assert found == value or math.isclose(found, value, abs_tol=1e-5), (field, ours, theirs)


def replay(episode, maps, as_lists):
    settings, start, sim = episode["settings"], episode["newEpisode"], MatterSim.Simulator()
    sim.setNavGraphPath(maps)
    sim.setRenderingEnabled(False)
    sim.setCameraResolution(settings["width"], settings["height"])
    sim.setCameraVFOV(settings["vfov"])
    sim.setDiscretizedViewingAngles(settings["discretizedViewingAngles"])
    sim.setRestrictedNavigation(settings["restrictedNavigation"])
    assert sim.setElevationLimits(*settings["elevationLimits"])
    (sim.initialize if as_lists else sim.init)()

    def call(method, fields, keys):
        method(*([fields[key]] if as_lists else fields[key] for key in keys.split()))
        return sim.getState()[0] if as_lists else sim.getState()

    check(call(sim.newEpisode, start, "scanId viewpointId heading elevation"), episode["initial"])
    for step in episode["steps"]:
        check(call(sim.makeAction, step["action"], "index heading elevation"), step["state"])
    return 1 + len(episode["steps"])


with gzip.open(sys.argv[1]) as file:
    episodes = json.loads(file.read())["episodes"]
print(sum(replay(episode, sys.argv[2], api) for episode in episodes for api in (True, False)))
