"""Plot the mean over seeds with its 95% confidence interval (Student's t)."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, PercentFormatter

from wayword.common.arrays import Floats
from wayword.common.pages.figures import keep_as_text, short_label
from wayword.common.statistics import UNLIMITED, Interval, half_width, interval

Line = Sequence[Sequence[float]]
"""One seed's curve, as its x values and its y values."""

_AXIS_LABELS = {
    "step": "agent steps",
    "update": "updates",
    "win_rate": "wins, last 100 episodes",
    "environment_reward": "return, last 100 episodes",
}


def band_figure(
    panels: Mapping[str, Mapping[str, Sequence[Line]]],
    x_key: str,
    y_key: str,
    ticks: Sequence[str] = (),
    limits: Interval = UNLIMITED,
) -> Figure:
    """Plot mean curves with their confidence bands, in a grid of panels.

    Args:
        panels: `panels[title][legend_entry]` is a list with one curve for each seed.
        x_key: The name of the metric on the x axis.
        y_key: The name of the metric on the y axis.
        ticks: Labels for the x values 0, 1, 2 and so on. If they are given, error bars are drawn
            instead of bands.
        limits: The range of possible y values, to which the bands are clipped.
    """
    columns = min(len(panels), 2)
    rows = math.ceil(len(panels) / columns)
    figure = Figure(figsize=(2.6 + 4 * columns, 0.4 + 3 * rows), layout="constrained")
    names = list(dict.fromkeys(name for lines in panels.values() for name in lines))
    handles = {}
    for number, (title, lines) in enumerate(panels.items(), start=1):
        axes = figure.add_subplot(rows, columns, number)
        for name, seeds in lines.items():
            x, mean, half = band(seeds)
            colour, marker = f"C{names.index(name)}", "o" if ticks or len(x) == 1 else ""
            (handles[name],) = axes.plot(x, mean, color=colour, marker=marker)
            if half is None:
                continue
            low, high = np.clip([mean - half, mean + half], *limits)
            if marker:
                axes.vlines(x, low, high, color=colour)
            else:
                axes.fill_between(x, low, high, color=colour, alpha=0.15, lw=0)
        _label(axes, title, x_key, y_key, ticks)
    if any(names):
        labels = [short_label(name) for name in handles]
        legend = figure.legend(handles.values(), labels, loc="outside right upper", frameon=False)
        keep_as_text(legend)
    return figure


def band(seeds: Sequence[Line]) -> tuple[Floats, Floats, Floats | None]:
    """Return the x values that all seeds cover, the mean curve, and its interval's half-width.

    The half-width is `None` for a single seed.
    """
    x = np.unique(np.concatenate([xs for xs, _ in seeds]))
    x = x[(x >= max(xs[0] for xs, _ in seeds)) & (x <= min(xs[-1] for xs, _ in seeds))]
    y = np.array([np.interp(x, xs, ys) for xs, ys in seeds])
    return x, y.mean(axis=0), half_width(y) if len(y) > 1 else None


def interval_figure(
    samples: Mapping[str, Floats], value: str, limits: Interval = UNLIMITED
) -> Figure:
    """Plot one row for each entry of `samples`: a dot for each seed, the mean and its interval."""
    figure = Figure(figsize=(6.6, 0.9 + 0.3 * len(samples)), layout="constrained")
    axes = figure.subplots()
    for row, seeds in enumerate(samples.values()):
        axes.plot(seeds, [row] * len(seeds), ".", color="C0", alpha=0.3)
        axes.plot(seeds.mean(), row, "o", color="C0")
        if ends := interval(seeds, limits):
            axes.plot(ends, [row, row], "|-", color="C0")
    axes.set_yticks(range(len(samples)), map(short_label, samples), parse_math=False)
    axes.set_ylim(len(samples) - 0.5, -0.5)
    axes.set_xlabel(short_label(value), parse_math=False)
    axes.grid(alpha=0.3)
    return figure


def _label(axes: Axes, title: str, x_key: str, y_key: str, ticks: Sequence[str]) -> None:
    axes.set_title(short_label(title), parse_math=False)
    axes.set_xlabel(short_label(_AXIS_LABELS.get(x_key, x_key)), parse_math=False)
    axes.set_ylabel(short_label(_AXIS_LABELS.get(y_key, y_key)), parse_math=False)
    axes.grid(alpha=0.3)
    if ticks:
        axes.set_xticks(range(len(ticks)), map(short_label, ticks), parse_math=False)
    else:
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    if y_key == "win_rate":
        axes.set_ylim(-0.02, 1.02)
        axes.yaxis.set_major_formatter(PercentFormatter(1))
