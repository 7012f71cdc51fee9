"""Step a trained agent yourself, as you would in your own simulator or on a robot.

Here the simulator is a few lines that read one building's files.

python step_by_hand.py RUN DATA
"""

import json
import math
import sys
from pathlib import Path

import wayword


class Building:
    """Where one can go from each viewpoint, and the captions there."""

    def __init__(self, data: Path, scan: str) -> None:
        self.nodes = json.loads((data / f"connectivity/{scan}_connectivity.json").read_bytes())
        self.captions = json.loads((data / f"captions/{scan}.json").read_bytes())

    def candidates(self, viewpoint: str) -> list[wayword.Candidate]:
        here = next(node for node in self.nodes if node["image_id"] == viewpoint)
        found = []
        for node, is_open in zip(self.nodes, here["unobstructed"], strict=True):
            if is_open and node["included"]:
                x, y, z = (node["pose"][i] - here["pose"][i] for i in (3, 7, 11))
                heading, elevation = math.atan2(x, y), math.atan2(z, math.hypot(x, y))
                distance = math.hypot(x, y, z)
                found.append(wayword.Candidate(node["image_id"], heading, elevation, distance))
        return found


def follow(agent, building: Building, instruction: str, start: str, heading: float) -> list[str]:
    """The viewpoints that the agent walks through, in at most 15 moves."""
    journey, path = agent.start(instruction, start, heading), [start]
    for _ in range(15):
        here = path[-1]
        decision = journey.step(building.candidates(here), captions=building.captions[here])
        if decision.stop:
            break
        path.append(decision.candidate.viewpoint)
    return path


def main(run: str, data: str) -> None:
    episode = json.loads((Path(data) / "R2R_val_unseen.json").read_bytes())[0]
    building, instruction = Building(Path(data), episode["scan"]), episode["instructions"][0]
    path = follow(wayword.load(run), building, instruction, episode["path"][0], episode["heading"])
    print(instruction, f"walked:    {path}", f"reference: {episode['path']}", sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
