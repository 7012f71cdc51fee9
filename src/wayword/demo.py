"""`wayword demo`: navigation from random walks, reward shaping, and an audit."""

import math
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

from wayword.audit.api import audit_reward
from wayword.audit.report.report import Report
from wayword.common.pages.page import (
    Block,
    Section,
    Text,
    TitledTable,
    check_page,
    saved_picture,
    write_page,
)
from wayword.common.pages.tables import Table
from wayword.common.runs.folder import RunFolder
from wayword.common.runs.progress import note
from wayword.common.storage.outputs import FIGURE, PAGE, check_output
from wayword.experiments.jobs.shaping import room_pictures
from wayword.experiments.reports.audits import audit_section
from wayword.experiments.runs import train
from wayword.navigation.buildings.rollout import Rules
from wayword.navigation.datasets.houses.generate import make_houses
from wayword.navigation.evaluation.floor_plan import draw_episode
from wayword.navigation.evaluation.page import scores_table, viewer
from wayword.navigation.evaluation.runs import setup_for_run
from wayword.navigation.evaluation.scores import Scores, evaluate
from wayword.navigation.evaluation.settings import EvalSettings
from wayword.navigation.evaluation.subsets import evenly_spaced
from wayword.navigation.training.settings import TrainSettings
from wayword.navigation.training.trained import load_trained
from wayword.ppo.plots import draw_win_rates
from wayword.ppo.settings import ShapeSettings
from wayword.rewards.settings import RewardMode

_METHODS = ("bc", "sparse", "stitch")
_STITCH_LEARNING_RATE = 1e-2
"""A learning rate high enough for the stitch agent to learn within its few updates."""

_VIEWER_EPISODES, _DRAWN_EVERY = 9, 4
"""The report's viewer shows 9 episodes. Every 4th of them is also saved as a picture."""

_ATARI_TASK = "montezuma/a1"
_AUDITED_TASK = "gallery/lap-race"
_REWARDS: tuple[tuple[str, RewardMode], ...] = (("rule1", "once"), ("rule3", "repeat"))
"""Two rewards for following an instruction, as the settings `reward` and `pay`. `pay` says whether
a sentence of the instruction is rewarded only once or repeatedly.

The first cannot be hacked. The second is hacked by repeating the last sentence's action.
"""


@dataclass(frozen=True)
class NavigationDemo:
    """The navigation demo's scores by agent and protocol, its pictures, and its episode viewer."""

    scores: dict[str, dict[str, Scores]]
    pictures: list[Path]
    viewer: list[Block]


@dataclass(frozen=True)
class ShapingDemo:
    """The shaping demo's run summaries by reward, its audit of a lap race, and its pictures."""

    summaries: dict[str, dict[str, Any]]
    audit: Report
    pictures: list[Path]


def run_navigation_demo(out: str | PathLike[str], updates: int) -> NavigationDemo:
    """Generate houses, train agents on logs of random walks, and score them in unseen houses.

    During scoring, an agent may not revisit a viewpoint unless it has no other move.
    """
    out = Path(out)
    check_page(out, None)
    if not PAGE.matches(out / "report.html"):
        for picture in out / "shaping.png", *out.glob("episode-*.png"):
            check_output(picture, FIGURE, force=None)
    note(f"generating houses in {out / 'houses'}")
    make_houses(out / "houses")
    scores: dict[str, dict[str, Scores]] = {}
    walks = {}
    for method in _METHODS:
        settings = TrainSettings(data=out / "houses", logs="random", method=method, updates=updates)
        if method == "stitch":
            # This method relabels every step with the best action, so it needs fewer updates.
            stitch_updates = math.ceil(updates / 3)
            settings = replace(
                settings, updates=stitch_updates, learning_rate=_STITCH_LEARNING_RATE, speaker=False
            )
        train(settings, out / method)
        unseen = EvalSettings(split="val_unseen", data=settings.data)
        setup = setup_for_run(load_trained(out / method), unseen)
        result = evaluate(setup.policy, setup.episodes, setup.views, revisits="forbid")
        scores[method] = result["protocols"]
        shown = evenly_spaced(setup.episodes, _VIEWER_EPISODES)
        walks[method] = setup.with_episodes(shown).walk(Rules("beacon", revisits="forbid"))

    pictures = {
        row: out / f"episode-{shown.ids[row]}.png" for row in range(0, len(shown), _DRAWN_EVERY)
    }
    for row, picture in pictures.items():
        draw_episode(shown, row, {name: walks[name].row(row) for name in _METHODS}, picture)
    viewer_blocks = viewer(
        shown, setup.views, dict(reversed(walks.items())), "Evenly spaced episodes, under beacon"
    )
    return NavigationDemo({**scores, **result["controls"]}, list(pictures.values()), viewer_blocks)


def run_shaping_demo(out: str | PathLike[str], steps: int) -> ShapingDemo:
    """Train one agent on a sound reward and one on a hackable reward, in Montezuma's Revenge.

    Then audit the reward of a lap race from the gallery of example environments.
    """
    out, summaries, series, pictures = Path(out), {}, {}, []
    for reward, pay in _REWARDS:
        name, folder = f"{reward}, {pay}", RunFolder(out / f"{reward}-{pay}")
        settings = ShapeSettings(task=_ATARI_TASK, reward=reward, pay=pay, steps=steps)
        summaries[name] = train(settings, folder.path)
        series[name] = folder.metrics()
        pictures += [folder.path / "heatmap.png", folder.path / "agent.gif"]
    draw_win_rates(series, out / "shaping.png")
    note(f"auditing {_AUDITED_TASK}")
    report = audit_reward(_AUDITED_TASK, out=out / "audit")
    if report.findings:
        pictures += [out / "audit" / name for name in report.findings[0].pictures]
    return ShapingDemo(summaries, report, [out / "shaping.png", *pictures])


def write_demo_report(
    out: str | PathLike[str], navigation: NavigationDemo, shaping: ShapingDemo
) -> Path:
    """Write one page for all three parts of the demo, and return its path."""
    out = Path(out)
    houses_text = Text(
        "The agents learned from random walks. They are scored in unseen generated houses, and may "
        "not revisit. The beacon ends an episode within 3 m of the goal; under self-stop an agent "
        "must stop by itself. random-walk and explorer are untrained controls."
    )
    rows = [
        [name, f"{summary['final_win_rate']:.0%}", f"{summary['final_shaping_reward']:.1f}"]
        for name, summary in shaping.summaries.items()
    ]
    room_blocks: list[Block] = [
        Text(
            "Room A1 of Montezuma's Revenge. Rule 1 rewards each sentence once, in order. Rule 3 "
            "also rewards partial matches, in any order, and here it rewards the last sentence "
            "every time that it matches."
        ),
        TitledTable("Last 100 episodes", Table(["Reward", "Wins", "Language reward"], rows)),
        *saved_picture(out / "shaping.png", "One seed of each reward.", is_narrow=False),
    ]
    for reward, pay in _REWARDS:
        room_blocks += room_pictures(out / f"{reward}-{pay}", f"{reward}, {pay}. ")
    sections = [
        Section(
            "1. Navigation from imperfect logs",
            [houses_text, *navigation.viewer, scores_table(navigation.scores)],
        ),
        Section("2. Language reward shaping", room_blocks),
        audit_section(out / "audit", "3. The audit of a lap race, without training"),
    ]
    return write_page(out, "wayword's demo", sections)
