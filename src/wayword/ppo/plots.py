"""Plots of online learning: a run's metrics, and several runs' success rates side by side."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, PercentFormatter

from wayword.common.pages.figures import keep_as_text, save_figure, short_label

Series = Sequence[Mapping[str, float]]

_RETURN = "Reward in an episode"
_WIN_PANELS = {"Wins so far": ["wins"], "Win rate, last 100 episodes": ["win_rate"]}
_PANELS = {
    **_WIN_PANELS,
    "Episode length": ["episode_length"],
    _RETURN: ["environment_reward", "shaping_reward"],
    "Constraints met so far": ["actions_met", "states_met"],
    "Intrinsic reward in a step": ["intrinsic_reward"],
    "Probability of the likeliest action": ["confidence"],
    "Episodes so far": ["episodes"],
}


def draw_series(rows: Series, sentences: Sequence[str], out: Path) -> None:
    """Plot each of a run's metrics against the steps, as in appendix F of Huang et al. (2023)."""
    figure = Figure(figsize=(13, 9), layout="constrained")
    # The metric `pay_N` is the total shaping reward for sentence N of the instruction.
    sentence_keys = [key for key in rows[0] if key.startswith("pay_")]
    names = {}
    if len(sentence_keys) == len(sentences):
        names = dict(zip(sentence_keys, sentences, strict=True))
    panels = {"Reward for each sentence so far": sentence_keys, **_PANELS}
    if rows[-1]["wins"] is None:  # The task does not report success, so the return comes first.
        panels = {title: panels[title] for title in (_RETURN, *panels) if title not in _WIN_PANELS}
    panels = {title: keys for title, keys in panels.items() if rows[-1].keys() & set(keys)}
    for number, (title, keys) in enumerate(panels.items(), start=1):
        axes = figure.add_subplot(3, 3, number)
        for key in keys:
            _plot(axes, rows, key, short_label(names.get(key, key.replace("_", " "))))
        axes.set_title(title)
        if 1 < len(keys) <= 8:
            keep_as_text(axes.legend(fontsize=8))
    save_figure(figure, out)


def draw_win_rates(runs: Mapping[str, Series], out: Path) -> None:
    """Plot each run's win rate, and beside it its shaping reward."""
    figure = Figure(figsize=(10, 3.8), layout="constrained")
    wins, shaping = figure.subplots(1, 2)
    for name, rows in runs.items():
        _plot(wins, rows, "win_rate", name)
        _plot(shaping, rows, "shaping_reward", name)
    wins.set(title="Wins, last 100 episodes", ylim=(-0.02, 1.02))
    wins.yaxis.set_major_formatter(PercentFormatter(1))
    shaping.set_title("Language reward in an episode")
    wins.legend()
    save_figure(figure, out)


def draw_convergence(curves: Mapping[float, Sequence[float]], out: Path) -> None:
    """Plot the success rate against the number of exact policy-gradient updates.

    `curves` maps the reward for following only part of an instruction to the success rates that
    result from that reward.
    """
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for reward, rates in curves.items():
        axes.plot(rates, label=f"{reward:g}", marker="o", markevery=[-1])
    axes.set(xlabel="exact policy-gradient updates", ylabel="probability of success", ylim=(0, 1))
    axes.set_title("Rewarding partial matches slows learning")
    axes.grid(alpha=0.3)
    axes.legend(title="reward for a partial match", loc="lower right")
    save_figure(figure, out)


def _plot(axes: Axes, rows: Series, key: str, label: str) -> None:
    rows = [row for row in rows if key in row]
    axes.plot([row["step"] for row in rows], [row[key] for row in rows], label=label)
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.set_xlabel("agent steps")
    axes.grid(alpha=0.3)
