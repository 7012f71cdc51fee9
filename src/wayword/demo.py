"""The tour that `wayword demo` runs: navigation from random walks, shaping, and an audit."""

from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from wayword.audit.report import Report
from wayword.audit.verdict import audit_reward
from wayword.drawing.floor_plan import draw_episode
from wayword.drawing.learning import draw_win_rates
from wayword.jobs import train
from wayword.offline.evaluation import set_trial
from wayword.offline.settings import EvalSettings, TrainSettings
from wayword.offline.tokens import Method
from wayword.offline.trained import load_trained
from wayword.online.settings import ShapeSettings
from wayword.runs.folder import RunFolder
from wayword.runs.progress import note
from wayword.scoring.navigation import Scores, evaluate
from wayword.tasks.settings import Pay
from wayword.worlds.buildings.houses.generate import make_houses
from wayword.worlds.buildings.rollout import Rules

_METHODS: tuple[Method, ...] = ("bc", "sparse", "stitch")
_STITCH_RATE = 1e-2
_PICTURES = 3
_ROOM = "montezuma/a1"
_REWARDS: tuple[tuple[str, Pay], ...] = (("rule1", "once"), ("rule3", "repeat"))


@dataclass(frozen=True)
class Tour:
    """The scores of each agent and control under each protocol, and the pictures saved."""

    scores: dict[str, dict[str, Scores]]
    pictures: list[Path]


@dataclass(frozen=True)
class ShapingTour:
    """Each run's summary by its reward, the audit of the second reward, and the pictures saved."""

    summaries: dict[str, dict[str, Any]]
    audit: Report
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
        if method == "stitch":
            # It is taught the way at every step, so it needs fewer updates.
            settings = replace(settings, updates=-(-updates // 3), learning_rate=_STITCH_RATE)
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


def run_shaping_demo(out: str | PathLike[str], steps: int) -> ShapingTour:
    """Train in room A1 on a sound reward and on one that can be farmed, and audit the second."""
    out, summaries, series, pictures = Path(out), {}, {}, []
    for reward, pay in _REWARDS:
        name, folder = f"{reward}, {pay}", RunFolder(out / f"{reward}-{pay}")
        settings = ShapeSettings(task=_ROOM, reward=reward, pay=pay, steps=steps)
        summaries[name] = train(settings, folder.path)
        series[name] = folder.metrics()
        pictures += [folder.path / "heatmap.png", folder.path / "agent.gif"]
    draw_win_rates(series, out / "shaping.png")
    note(f"auditing {name}")
    report = audit_reward(_ROOM, reward, pay=pay, calls=100_000, out=out / "audit")
    pictures += [out / "audit" / name for f in report.findings[:1] for name in f.pictures]
    return ShapingTour(summaries, report, [out / "shaping.png", *pictures])
