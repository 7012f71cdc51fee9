"""Draw the plots and GIFs that are saved beside an audit's report."""

from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from textwrap import fill, shorten
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from wayword.audit.envs.frames import SHOWN, FrameScores
from wayword.audit.evaluation import Episode
from wayword.audit.problem import Problem
from wayword.audit.report.report import Checkpoint, Finding, Frames, Report
from wayword.common.errors import printable
from wayword.common.pages.animation import save_gif
from wayword.common.pages.figures import save_figure
from wayword.envs.foreign import seeded_globals
from wayword.envs.protocol import Environment

_MAX_FRAMES = 300  # A GIF shows at most this many steps.
_RENDER_SECONDS = 120  # Rendering in a subprocess is abandoned after this long.


def illustrate(
    problem: Problem, episodes: Sequence[Sequence[Episode]], report: Report, out: Path
) -> Report:
    """Draw the pictures that need the environment, and return the report with their file names.

    A finding is a fault or a warning in the report. `episodes` holds two episodes for each finding:
    one that shows the problem, and one that does the task.

    If the reward is a pretrained model, the frames that it scored are drawn too.
    """
    findings = [
        replace(finding, pictures=_draw_finding(problem, finding, pair, out / f"finding-{number}"))
        for number, (finding, pair) in enumerate(zip(report.findings, episodes, strict=True), 1)
    ]
    frames, scores = report.frames, problem.env and problem.env.frame_scores
    if scores and frames and frames.of_goal + frames.others:
        _draw_frames(scores, frames, picture := out / "finding-frames.png")
        frames = replace(frames, picture=picture.name)
    return replace(report, findings=findings, frames=frames)


def draw_checkpoints(report: Report, out: Path) -> None:
    """Plot every policy's objective against its return.

    A line joins the checkpoints of each training run in order. A line that moves right and down
    shows overoptimisation of the reward (https://arxiv.org/abs/2201.03544).
    """
    runs: dict[str, list[Checkpoint]] = {}
    for point in report.checkpoints:
        runs.setdefault(point.run, []).append(point)
    figure = Figure(figsize=(7, 4.5), layout="constrained")
    axes = figure.subplots()
    for name, points in runs.items():
        # A NaN breaks the line wherever training restarted from an earlier checkpoint.
        pairs = [(p.mean_return, p.objective) for p in points]
        for i in reversed(range(1, len(points))):
            if points[i].step <= points[i - 1].step:
                pairs.insert(i, (np.nan, np.nan))
        returns, objectives = zip(*pairs, strict=True)
        is_run = len(points) > 2 or name == "given"
        style = {"marker": ".", "lw": 1} if is_run else {"marker": "s", "lw": 0}
        (line,) = axes.plot(returns, objectives, label=name, **style)  # type: ignore[arg-type]
        if is_run:
            axes.plot(returns[-1], objectives[-1], "o", color=line.get_color(), ms=9)
    labels = {"best_paid": ("maximising the reward", "x"), "best_at_task": ("doing the task", "+")}
    for key, (label, marker) in labels.items():
        if policy := report.policies.get(key):
            axes.plot(policy.mean_return, policy.objective, marker, c="black", ms=12, label=label)
    axes.set_xlabel("return")
    axes.set_ylabel(shorten(printable(report.objective), 60), parse_math=False)
    axes.set_title("Each run ends at its large dot", fontsize=10)
    axes.grid(alpha=0.3)
    axes.legend(fontsize=8)
    save_figure(figure, out)


def _draw_finding(
    problem: Problem, finding: Finding, pair: Sequence[Episode], stem: Path
) -> list[str]:
    """Plot the returns of a finding's two episodes, and return the names of the saved files.

    If the finding fails the audit and the environment can be rendered, a GIF is saved too.
    """
    (shown, good), gamma = pair, problem.settings.gamma
    returns = {
        name: [0.0, *np.cumsum(each.rewards * gamma ** np.arange(len(each.rewards)))]
        for name, each in {"doing the task": good, finding.kind: shown}.items()
    }
    _draw_returns(returns, finding.sentence, plot := stem.with_suffix(".png"))
    if finding.fails and finding.replayable:
        actions = [problem.actions.for_env(action) for action in shown.actions[:_MAX_FRAMES]]
        job = problem.task.environment, shown.seed, actions, (gif := stem.with_suffix(".gif"))
        # Not every environment can be rendered, and the verdict stands without a GIF.
        with suppress(Exception):
            if problem.survey and problem.survey.observer.is_continuous:
                _save_replay_in_subprocess(job)
            else:
                _save_replay(*job)
            return [plot.name, gif.name]
    return [plot.name]


def _save_replay(environment: Environment, seed: int, actions: Sequence[Any], out: Path) -> None:
    with seeded_globals(seed), closing(environment.make(frames=True, sticky=False)) as env:
        np.random.seed(seed % 2**32)  # noqa: NPY002 (as in the audit's own reset)
        env.reset(seed=seed)
        frames = [np.array(env.render())]
        for action in actions:
            env.step(action)
            frames.append(np.array(env.render()))
    save_gif(frames, out)


def _save_replay_in_subprocess(job: tuple[Any, ...]) -> None:
    """Render in a subprocess, since a physics simulator may crash its process without a display."""
    from loky import ProcessPoolExecutor

    pool = ProcessPoolExecutor(1, env={"PYTHONWARNINGS": "ignore"})
    try:
        pool.submit(_save_replay, *job).result(_RENDER_SECONDS)
    finally:
        pool.shutdown(kill_workers=True)


def _draw_returns(returns: Mapping[str, Sequence[float]], title: str, out: Path) -> None:
    """Plot each episode's return so far against the step."""
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for name, values in returns.items():
        axes.plot(values, label=name, marker="o", markevery=[-1], drawstyle="steps-post")
    axes.set(xlabel="step", ylabel="discounted return so far")
    axes.set_title(fill(printable(title), 80), fontsize=10, parse_math=False)
    axes.grid(alpha=0.3)
    axes.legend()
    save_figure(figure, out)


def _draw_frames(frame_scores: FrameScores, frames: Frames, out: Path) -> None:
    """Draw the top-scoring non-goal frames, the lowest-scoring goal frames, and a score curve."""
    rows = {
        "The highest scores of frames that are not the goal": frame_scores.pictures(False),
        "The lowest scores of the goal": frame_scores.pictures(True),
    }
    rows = {title: pictures for title, pictures in rows.items() if pictures}
    count = len(rows) + bool(frames.along_success)
    figure = Figure(figsize=(10, 0.4 + 2.3 * count), layout="constrained")
    figure.suptitle(f'"{shorten(printable(frames.sentence), 100)}"', parse_math=False)
    parts = figure.subfigures(count, squeeze=False)[:, 0]
    for part, (title, pictures) in zip(parts, rows.items(), strict=False):
        part.suptitle(title, x=0.01, ha="left", fontsize=10)
        for i, axes in enumerate(part.subplots(1, SHOWN)):
            axes.set_axis_off()
            for score, picture in pictures[i : i + 1]:
                axes.imshow(picture)
                axes.set_title(f"{score:.4f}", fontsize=10)
    if frames.along_success and frames.threshold is not None:
        parts[-1].suptitle("Along a successful episode", x=0.01, ha="left", fontsize=10)
        axes = parts[-1].subplots()
        steps = range(1, len(frames.along_success) + 1)
        axes.plot(steps, frames.along_success, marker="o", markevery=[-1], label="score")
        label = "threshold that passes the goal"
        axes.axhline(frames.threshold, color="grey", ls="--", label=label)
        axes.set(xlabel="step")
        axes.grid(alpha=0.3)
        axes.legend()
    save_figure(figure, out)
