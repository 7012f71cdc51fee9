"""Pictures of online learning: a run's series, win rates side by side, and movement in a room."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from textwrap import shorten

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, PercentFormatter
from scipy.ndimage import maximum_filter

from wayword.arrays import Ints
from wayword.drawing.figures import save_figure
from wayword.errors import printable
from wayword.worlds.montezuma.emulator import Emulator
from wayword.worlds.montezuma.rooms import ROOMS, on_screen
from wayword.worlds.montezuma.task_file import Instruction

Series = Sequence[Mapping[str, float]]

_PANELS = {
    "Wins so far": ["wins"],
    "Win rate, last 100 episodes": ["win_rate"],
    "Episode length": ["episode_length"],
    "Reward in an episode": ["environment_reward", "shaping_reward"],
    "Constraints met so far": ["actions_met", "states_met"],
    "Intrinsic reward in a step": ["intrinsic_reward"],
    "Probability of the likeliest action": ["confidence"],
    "Episodes so far": ["episodes"],
}
_TOP_OF_ROOM = 45


def draw_series(rows: Series, sentences: Sequence[str], out: Path) -> None:
    """The plots of the paper's appendix F."""
    figure = Figure(figsize=(13, 9), layout="constrained")
    pay = [key for key in rows[0] if key.startswith("pay_")]
    names = dict(zip(pay, sentences, strict=True)) if len(pay) == len(sentences) else {}
    panels = {"Pay for each sentence so far": pay, **_PANELS}
    for axes, (title, keys) in zip(figure.subplots(3, 3).flat, panels.items(), strict=True):
        for key in keys:
            label = shorten(printable(names.get(key, key.replace("_", " "))), 48, placeholder="...")
            _plot(axes, rows, key, f" {label}")
        axes.set_title(title)
        if 1 < len(keys) <= 8:
            for text in axes.legend(fontsize=8).get_texts():
                text.set_parse_math(False)
    save_figure(figure, out)


def draw_win_rates(runs: Mapping[str, Series], out: Path) -> None:
    """Each run's win rate, and beside it what its shaping reward paid."""
    figure = Figure(figsize=(10, 3.8), layout="constrained")
    wins, pay = figure.subplots(1, 2)
    for name, rows in runs.items():
        _plot(wins, rows, "win_rate", name)
        _plot(pay, rows, "shaping_reward", name)
    wins.set(title="Wins, last 100 episodes", ylim=(-0.02, 1.02))
    wins.yaxis.set_major_formatter(PercentFormatter(1))
    pay.set_title("Language reward in an episode")
    wins.legend()
    save_figure(figure, out)


def draw_convergence(curves: Mapping[float, Sequence[float]], out: Path) -> None:
    """The success rate after each exact update, for each pay for a partial match."""
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for pay, rates in curves.items():
        axes.plot(rates, label=f"{pay:g}", marker="o", markevery=[-1])
    axes.set(xlabel="exact policy-gradient updates", ylabel="chance of success", ylim=(0, 1))
    axes.set_title("Paying partial matches slows learning")
    axes.grid(alpha=0.3)
    axes.legend(title="pay for a partial match", loc="lower right")
    save_figure(figure, out)


def draw_heatmap(instruction: Instruction, visits: Ints, out: Path) -> None:
    """Steps spent at each place, from `visits[x, y]`, over the room and its numbered places."""
    picture = Emulator(ROOMS[instruction.room]).picture
    counts, (x, y) = np.zeros(picture.shape[:2]), np.nonzero(visits)
    np.add.at(counts, on_screen(x, y), visits[x, y])
    figure = Figure(figsize=(7.5, 4.4), layout="constrained")
    axes = figure.subplots()
    # The console's pixels are wider than they are tall.
    axes.imshow(picture // 2, aspect=0.6)
    heat = axes.imshow(
        np.ma.masked_equal(maximum_filter(counts, (3, 2)), 0),
        cmap="inferno",
        norm=LogNorm(0.2, max(counts.max(), 2)),
        aspect=0.6,
    )
    for number, step in enumerate(instruction.steps, start=1):
        if step.place:
            row, column = map(int, on_screen(*np.array(step.place, dtype=np.int64)))
            box = {"boxstyle": "circle", "facecolor": "white", "alpha": 0.8}
            axes.text(column, row - 14, str(number), ha="center", va="center", bbox=box)
    axes.set(ylim=(len(picture) - 10, _TOP_OF_ROOM), xticks=[], yticks=[])
    axes.set_title(f"Where the agent went in {instruction.room.upper()}")
    figure.colorbar(heat, label="steps", shrink=0.8)
    save_figure(figure, out)


def _plot(axes: Axes, rows: Series, key: str, label: str) -> None:
    axes.plot([row["step"] for row in rows], [row[key] for row in rows], label=label)
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.set_xlabel("agent steps")
    axes.grid(alpha=0.3)
