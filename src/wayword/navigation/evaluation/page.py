"""The navigation parts of a report page: tables of scores, outcomes, and the episode viewer."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from wayword.common.arrays import Bools, Floats, Ints
from wayword.common.errors import InputError, printable
from wayword.common.pages.figures import png_bytes
from wayword.common.pages.page import Block, Picture, Text, TitledTable, Viewer
from wayword.common.pages.tables import Table
from wayword.navigation.buildings.episodes import SUCCESS_RADIUS, Episodes
from wayword.navigation.buildings.paths import Paths
from wayword.navigation.buildings.rollout import Rules
from wayword.navigation.buildings.views import Views
from wayword.navigation.datasets.dataset import Dataset
from wayword.navigation.evaluation.calibration import auc, calibration_error
from wayword.navigation.evaluation.episode_rows import OUTCOMES, outcomes
from wayword.navigation.evaluation.floor_plan import floor_edges
from wayword.navigation.evaluation.predictions import Predictions, read_predictions
from wayword.navigation.evaluation.scores import METRICS, Scores, score_with_controls
from wayword.navigation.evaluation.subsets import evenly_spaced

SCORES_GUIDE = (
    "TL and NE are in metres, and the rest in percent. random-walk and explorer are untrained "
    "controls."
)
OUTCOME_GUIDE = (
    "An agent passed the goal if it stood where a stop would have succeeded, and went on. Of the "
    "other failures, it stopped short if it ended on the reference path, and otherwise it "
    "never came near."
)


def scores_table(agents: Mapping[str, Mapping[str, Scores]], title: str = "Scores") -> TitledTable:
    """Return a table with a row for each agent and protocol (a rule for ending an episode)."""
    rows = []
    for protocol in next(iter(agents.values())):
        for name, by_protocol in agents.items():
            scores = by_protocol[protocol]
            cells = [f"{scores[key]:.1f}" if key in scores else "" for key in METRICS]
            rows.append([protocol, name, str(scores["episodes"]), *cells])
    return TitledTable(title, Table(["Protocol", "Agent", "Episodes", *METRICS.values()], rows))


def captions_for(source: Dataset, episodes: Episodes) -> Views:
    """Return the captions for the viewer, or empty `Views` if any caption is missing."""
    with suppress(InputError):
        return source.views(episodes.graph, "captions")
    return Views()


def outcome_blocks(predictions: Predictions, title: str = "Outcomes") -> list[Block]:
    """Return a table of outcomes, with calibration plots if the agent predicted its success."""
    kinds = outcomes(predictions)
    masks = {kind: kinds == kind for kind in OUTCOMES}
    rows = [[kind, str(mask.sum()), f"{mask.mean():.1%}"] for kind, mask in masks.items()]
    blocks: list[Block] = [
        TitledTable(title, Table(["Outcome", "Episodes", "Share"], rows)),
        Text(OUTCOME_GUIDE),
    ]
    if predictions.success_probability is not None:
        blocks.append(_calibration_plots(predictions.success_probability, masks["succeeded"]))
    return blocks


def _calibration_plots(probability: Floats, succeeded: Bools) -> Picture:
    """Plot the success rate (SR) of the most confident episodes, and a reliability diagram."""
    figure = Figure(figsize=(9, 3.4), dpi=110, layout="constrained")
    coverage, reliability = figure.subplots(1, 2)
    order, count = np.argsort(-probability, kind="stable"), np.arange(1, len(succeeded) + 1)
    # SR over the first 2% of the episodes is too noisy to show.
    shown = count >= len(succeeded) // 50
    percent_kept, success_rate = 100 * count / len(order), 100 * succeeded[order].cumsum() / count
    coverage.plot(percent_kept[shown], success_rate[shown])
    coverage.set(xlabel="Episodes kept, most confident first, %", ylabel="SR, %")
    coverage.set(xlim=(0, 100), ylim=(0, 101))
    deciles = np.array_split(order, min(10, len(order)))
    reliability.plot([0, 100], [0, 100], ":", color="#57606a")
    predicted = [100 * probability[rows].mean() for rows in deciles]
    reliability.plot(predicted, [100 * succeeded[rows].mean() for rows in deciles], "o-")
    reliability.set(xlabel="Predicted chance of success, by decile, %", ylabel="SR, %")
    area = auc(probability, succeeded)
    area_text = "n/a" if area is None else f"{area:.3f}"
    return Picture(
        png_bytes(figure),
        f"The agent's predicted chance of success has an AUC of {area_text}, and a calibration "
        f"error of {calibration_error(probability, succeeded):.3f}.",
    )


def file_blocks(path: Path, source: Dataset, split: str) -> list[Block]:
    """Return a leaderboard file's scores, baseline scores, outcomes and example episodes."""
    split_episodes = source.episodes(split)
    predictions = read_predictions(path, split_episodes, partial=True)
    result = score_with_controls({Rules(): predictions.paths}, predictions.episodes, Rules())
    examples = predictions.of(evenly_spaced(predictions.episodes).ids)
    blocks: list[Block] = [Text(f"On {Path(split).name}. {SCORES_GUIDE}")]
    if missing_count := split_episodes.required.sum() - predictions.episodes.required.sum():
        blocks.append(Text(f"The file lacks {missing_count} of the split's episodes.", "warning"))
    blocks.append(scores_table({path.name: result["protocols"], **result["controls"]}))
    blocks += outcome_blocks(predictions)
    captions = captions_for(source, split_episodes)
    return blocks + viewer(examples.episodes, captions, {path.name: examples.paths})


def viewer(
    episodes: Episodes,
    views: Views,
    walks: Mapping[str, Paths],
    selection: str = "Evenly spaced episodes, under self-stop",
    labels: Sequence[str] = (),
) -> list[Block]:
    """Return an interactive viewer of each named agent's path in each episode.

    `selection` says how the episodes were chosen, and `labels` are shown after their ids.
    """
    goal = "marks its end" if episodes.objects else f"is {SUCCESS_RADIUS:g} m around its goal"
    guide = (
        f"{selection}. The green line is the described path, and the disc {goal}. The highlighted "
        "caption is that of the next move."
    )
    if len(walks) > 1:
        guide += " The other walk is orange."
    graph, plans = episodes.graph, dict[bytes, Ints]()
    episode_data = [_episode_data(episodes, row, walks, plans) for row in range(len(episodes))]
    for episode, label in zip(episode_data, labels, strict=False):
        episode["id"] += f": {label}"
    visited = np.unique(np.concatenate([paths.flat for paths in walks.values()]))
    drawn = np.unique(
        np.concatenate([visited, episodes.reference.flat, *plans.values()], axis=None)
    )
    drawn_positions = graph.position[drawn, :2].round(2)
    captions = {} if views.captions is None else {v: views.captions[v] for v in visited.tolist()}
    content = {
        "episodes": episode_data,
        "radius": 0.5 if episodes.objects else SUCCESS_RADIUS,
        "places": dict(zip(drawn.tolist(), drawn_positions.tolist(), strict=True)),
        "plans": [edges.tolist() for edges in plans.values()],
        "captions": {v: [*map(printable, texts)] for v, texts in captions.items()},
    }
    return [Text(guide), Viewer(content)]


def _episode_data(
    episodes: Episodes, row: int, walks: Mapping[str, Paths], plans: dict[bytes, Ints]
) -> dict[str, Any]:
    """Return one episode's data for `viewer.js`, adding its floor plan to the shared `plans`."""
    graph, reference = episodes.graph, episodes.reference.row(row)
    routes = {name: paths.row(row) for name, paths in walks.items()}
    edges = floor_edges(graph, np.concatenate([reference, *routes.values()]))
    edges = np.unique(np.sort(edges, axis=1), axis=0)
    plans.setdefault(edges.tobytes(), edges)

    def walk_data(name: str, route: Ints) -> dict[str, Any]:
        metres_left = graph.distance(route, reference[-1])
        headings = Paths(route[None]).headings(graph, episodes.heading[row, None])
        numbers = {"route": route, "headings": headings.round(3), "left": metres_left.round(2)}
        succeeded = bool(episodes.at_goal(route[-1:], np.array([row]))[0])
        outcome = {"agent": printable(name), "succeeded": succeeded}
        return outcome | {key: array.tolist() for key, array in numbers.items()}

    return {
        "id": printable(episodes.ids[row]),
        "instruction": printable(episodes.instructions[row]),
        "plan": list(plans).index(edges.tobytes()),
        "reference": reference.tolist(),
        "walks": [walk_data(name, route) for name, route in routes.items()],
    }
