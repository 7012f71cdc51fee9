"""The tour that `wayword demo` runs: learn from random walks, with and without a reward token."""

from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path

import numpy as np

from wayword.drawing.floor_plan import draw_episode
from wayword.offline.evaluation import set_trial
from wayword.offline.settings import EvalSettings, TrainSettings
from wayword.offline.tokens import Method
from wayword.offline.train import train
from wayword.offline.trained import load_trained
from wayword.runs.progress import note
from wayword.scoring.navigation import Scores, evaluate
from wayword.worlds.buildings.houses.generate import make_houses
from wayword.worlds.buildings.rollout import Rules

_METHODS: tuple[Method, ...] = ("bc", "sparse")
_PICTURES = 3


@dataclass(frozen=True)
class Tour:
    """The scores of each agent and control under each protocol, and the pictures saved."""

    scores: dict[str, dict[str, Scores]]
    pictures: list[Path]


def run_demo(out: str | PathLike[str], updates: int) -> Tour:
    """Generate houses, train on random logs, and score in unseen houses with revisits forbidden."""
    out = Path(out)
    note(f"generating houses in {out / 'houses'}")
    make_houses(out / "houses")
    scores: dict[str, dict[str, Scores]] = {}
    walks = {}
    for method in _METHODS:
        settings = TrainSettings(data=out / "houses", logs="random", method=method, updates=updates)
        train(settings, out / method)
        unseen = EvalSettings(split="val_unseen", data=settings.data)
        trial = set_trial(load_trained(out / method), unseen)
        result = evaluate(trial.policy, trial.episodes, trial.views, revisits="forbid")
        scores[method] = result["protocols"]
        # Evenly spaced episodes, not chosen for how they turned out.
        shown = trial.episodes.select(np.linspace(0, len(trial.episodes) - 1, _PICTURES, dtype=int))
        walks[method] = replace(trial, episodes=shown).walk(Rules("beacon", "forbid"))

    pictures = [out / f"episode-{name}.png" for name in shown.ids]
    for row, picture in enumerate(pictures):
        draw_episode(shown, row, {m: walks[m].row(row) for m in _METHODS}, picture)
    return Tour({**scores, **result["controls"]}, pictures)
