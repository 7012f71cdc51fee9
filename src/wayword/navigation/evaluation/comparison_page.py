"""The report page of `nav compare`: two agents' score differences, and an episode viewer."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

from wayword.common.arrays import Bools
from wayword.common.pages.figures import png_bytes, short_label
from wayword.common.pages.page import Block, Picture, Section, Text, TitledTable
from wayword.common.pages.tables import Table
from wayword.common.statistics import TOO_FEW, episode_interval, format_interval
from wayword.navigation.datasets.dataset import Dataset
from wayword.navigation.evaluation.episode_rows import OUTCOMES, outcomes
from wayword.navigation.evaluation.page import OUTCOME_GUIDE, captions_for, viewer
from wayword.navigation.evaluation.pair import Pair
from wayword.navigation.evaluation.scores import METRICS, difference_limits

_MAX_EPISODES = 2500
"""The maximum number of episodes in the viewer. It can be large, because episodes share their floor
plans and captions."""

_MAX_PLOTTED_BUILDINGS = 40
"""With more buildings than this, the plot by building is unreadable and is left out."""


def comparison_sections(pair: Pair, source: Dataset) -> list[Section]:
    """Return the page's sections: the differences, their breakdowns, and the episode viewer."""
    scans = pair.sides[0].episodes.graph.scans
    buildings = {scans[number]: pair.building == number for number in np.unique(pair.building)}
    by_building: list[Block] = [_breakdown(pair, "Building", buildings)]
    if 1 < len(buildings) <= _MAX_PLOTTED_BUILDINGS:
        by_building.insert(0, _plot_by_building(pair, buildings))
    return [
        Section("Differences", _overall(pair)),
        Section("By building", by_building),
        Section("By path length", [_breakdown(pair, "Reference path", _by_length(pair))]),
        Section("By kind of failure", _failures(pair)),
        Section("Episodes on which they differ", _differing_episodes(pair, source)),
    ]


def _overall(pair: Pair) -> list[Block]:
    result = pair.summary()
    rows = []
    for key, heading in METRICS.items():
        metric = result[key]
        means = f"{metric['a']:.1f}", f"{metric['b']:.1f}", f"{metric['difference']:+.1f}"
        intervals = metric["over_instructions"], metric["over_buildings"]
        rows.append([heading, *means, *map(format_interval, intervals)])
    headings = ["Metric", "A", "B", "A - B", "95% over instructions", "95% over buildings"]
    return [
        Text(
            f"A is {pair.names[0]}, and B is {pair.names[1]}, on the same {result['episodes']} "
            f"episodes in {result['buildings']} buildings. TL and NE are in metres, and the rest "
            "in percent. The interval over instructions generalises to new instructions in these "
            "buildings, and the interval over buildings to new buildings. Neither includes the "
            f"variation between training seeds. {TOO_FEW}"
        ),
        TitledTable("Paired differences", Table(headings, rows)),
    ]


def _by_length(pair: Pair) -> dict[str, Bools]:
    """Split the episodes at the quartiles of reference length, rounded to whole metres."""
    episodes = pair.sides[0].episodes
    metres = episodes.reference.metres(episodes.graph)
    cuts = np.percentile(metres, [25, 50, 75]).round()
    edges = np.unique([np.floor(metres.min()), *cuts, np.floor(metres.max()) + 1])
    group = np.searchsorted(edges, metres, side="right") - 1
    return {f"{edges[g]:.0f} to {edges[g + 1]:.0f} m": group == g for g in np.unique(group)}


def _breakdown(pair: Pair, heading: str, groups: Mapping[str, Bools]) -> TitledTable:
    rows = []
    for name, in_group in groups.items():
        rows.append([name, str(in_group.sum())])
        for key in "sr", "spl":
            a, b = (side[key][in_group] for side in pair.metrics)
            rows[-1] += [f"{a.mean():.1f}", f"{b.mean():.1f}", f"{(a - b).mean():+.1f}"]
            rows[-1].append(format_interval(episode_interval(a - b, difference_limits(key))))
    suffixes = "A", "B", "A - B", "95%"
    columns = [f"{metric}, {suffix}" for metric in ("SR", "SPL") for suffix in suffixes]
    return TitledTable("SR and SPL", Table([heading, "Episodes", *columns], rows))


def _plot_by_building(pair: Pair, buildings: Mapping[str, Bools]) -> Picture:
    differences = pair.metrics[0]["sr"] - pair.metrics[1]["sr"]
    names = sorted(buildings, key=lambda name: differences[buildings[name]].mean())
    figure = Figure(figsize=(7, 1.2 + 0.25 * len(names)), dpi=110, layout="constrained")
    axes = figure.add_subplot(xlabel="SR of A minus SR of B, in points")
    axes.axvline(0, color="#57606a", linewidth=1)
    axes.axvline(differences.mean(), color="#0072b2", linewidth=1, linestyle=":")
    for height, in_building in enumerate(differences[buildings[name]] for name in names):
        if interval := episode_interval(in_building, difference_limits("sr")):
            axes.plot(interval, [height] * 2, color="#0072b2")
        axes.plot(in_building.mean(), height, "o", color="#0072b2")
    axes.set_yticks(range(len(names)), [*map(short_label, names)], parse_math=False)
    axes.spines[["top", "right"]].set_visible(False)
    caption = (
        "The difference in each building, with its 95% interval if it has enough episodes. The "
        "dotted line is the difference over the whole split."
    )
    return Picture(png_bytes(figure), caption)


def _failures(pair: Pair) -> list[Block]:
    a, b = map(outcomes, pair.sides)
    shares = [
        [kind, *(f"{(side == kind).sum()} ({(side == kind).mean():.1%})" for side in (a, b))]
        for kind in OUTCOMES
    ]
    cross_headings = ["", *(f"B {outcome}" for outcome in OUTCOMES)]
    cross_table = [
        [f"A {first}", *(str(((a == first) & (b == second)).sum()) for second in OUTCOMES)]
        for first in OUTCOMES
    ]
    return [
        Text(OUTCOME_GUIDE),
        TitledTable("Outcomes", Table(["Outcome", "A", "B"], shares)),
        TitledTable("Episodes by both outcomes", Table(cross_headings, cross_table)),
    ]


def _differing_episodes(pair: Pair, source: Dataset) -> list[Block]:
    differences = pair.metrics[0]["sr"] - pair.metrics[1]["sr"]
    rows = np.flatnonzero(differences)
    if not len(rows):
        return [Text("They succeed in the same episodes.")]
    only_a, only_b = (differences > 0).sum(), (differences < 0).sum()
    description = f"A alone succeeds in {only_a} episodes, and B alone in {only_b}"
    if len(rows) > _MAX_EPISODES:
        rows = rows[np.linspace(0, len(rows) - 1, _MAX_EPISODES, dtype=int)]
        description += f"; {_MAX_EPISODES} of them are here, evenly spaced"
    rows = rows[np.argsort(-differences[rows], kind="stable")]
    a, b = (side.select(rows) for side in pair.sides)
    walks = {f"A: {pair.names[0]}": a.paths, f"B: {pair.names[1]}": b.paths}
    labels = [f"only {'A' if difference > 0 else 'B'} succeeds" for difference in differences[rows]]
    return viewer(a.episodes, captions_for(source, a.episodes), walks, description, labels)
