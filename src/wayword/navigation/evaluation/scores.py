"""Score paths, files of predictions and policies.

A protocol is a rule for ending an episode (see `Rules`). Under `self-stop` the agent must choose
STOP. Under `beacon` the episode also ends when the agent comes within a radius of the goal. The
controls are two untrained baselines, `random-walk` and `explorer`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, NotRequired, TypedDict

import numpy as np

from wayword.common.arrays import Bools, Floats, Ints
from wayword.common.errors import require
from wayword.common.storage.outputs import EPISODE_SCORES, check_output, require_no_lost_rows
from wayword.navigation.buildings.episodes import SUCCESS_RADIUS, Episodes
from wayword.navigation.buildings.observation import Policy
from wayword.navigation.buildings.paths import Paths, group_by_length
from wayword.navigation.buildings.policies import CONTROLS
from wayword.navigation.buildings.rollout import ProtocolName, Revisits, Rules, rollout
from wayword.navigation.buildings.views import Views
from wayword.navigation.evaluation.episode_rows import write_rows
from wayword.navigation.evaluation.metrics import episode_metrics
from wayword.navigation.evaluation.predictions import Predictions, read_predictions
from wayword.navigation.evaluation.subsets import Subset, subset_rows

Scores = dict[str, float]
"""The mean metrics of some episodes. `tl` and `ne` are in metres, and the others in percent.

The keys `episodes` and `left_out` count the episodes that were scored and those that were not.
The key `rebuilt_graph` is present if the graph was rebuilt from logged routes. The key
`object_in_sight` is present if success means seeing the target object, as in REVERIE.
"""

PROTOCOLS: tuple[ProtocolName, ...] = ("self-stop", "beacon", "beacon-no-stop")

METRICS = {name.lower(): name for name in ("TL", "NE", "SR", "OSR", "SPL", "nDTW", "SDTW", "CLS")}
"""The table heading of each metric that is shown."""

POLICY_BATCH = 256
"""The number of episodes that a policy is given at a time."""

_METRICS_IN_METRES = ("tl", "ne")
_CONTROL_SEED = 0


class Evaluation(TypedDict):
    """The scores of a policy and of the controls under each protocol, and the rules used."""

    protocols: dict[str, Scores]
    controls: dict[str, dict[str, Scores]]
    revisits: str
    radius: float
    max_moves: int
    trajectories: NotRequired[dict[str, list[dict[str, Any]]]]


def score(episodes: Episodes, paths: Paths, beacon: float | None = None) -> Scores:
    """Return the mean of each metric, given one path for each episode.

    With a `beacon` radius, episodes that start within that radius of the goal are not scored, since
    they would succeed without a move. They are counted in `left_out`. If every episode is left out,
    only the counts are returned.
    """
    require(len(paths) == len(episodes), f"{len(paths)} paths for {len(episodes)} episodes")
    rows = scored_rows(episodes, beacon)
    scores: Scores = {"episodes": len(rows), "left_out": len(episodes) - len(rows)}
    if episodes.is_rebuilt:
        scores["rebuilt_graph"] = True
    if episodes.objects:
        scores["object_in_sight"] = True
    metrics = per_episode_metrics(episodes, paths) if len(rows) else {}
    return scores | {name: float(values[rows].mean()) for name, values in metrics.items()}


def scored_rows(episodes: Episodes, beacon: float | None) -> Ints:
    """Return the indices of the episodes to score.

    With a `beacon` radius, the episodes that start within that radius of the goal are left out.
    """
    episodes.require_goals()
    if beacon is None:
        return np.arange(len(episodes))
    return np.flatnonzero(~episodes.at_goal(episodes.reference.start, radius=beacon))


def per_episode_metrics(episodes: Episodes, paths: Paths) -> dict[str, Floats]:
    """Return each metric as an array `[episodes]`, in the units of `Scores`."""
    metrics: dict[str, Floats] = {}
    for rows in group_by_length(episodes.reference, paths):
        reference, walked = episodes.reference.select(rows), paths.select(rows)
        at_goal = episodes.at_goal(walked.viewpoint, rows[:, None])
        for name, values in episode_metrics(episodes.graph, reference, walked, at_goal).items():
            scale = 1 if name in _METRICS_IN_METRES else 100
            metrics.setdefault(name, np.empty(len(episodes)))[rows] = scale * values
    return metrics


def difference_limits(metric: str) -> tuple[float, float]:
    """Return the lowest and the highest possible difference between two scores of a metric."""
    return (-np.inf, np.inf) if metric in _METRICS_IN_METRES else (-100.0, 100.0)


def score_file(
    path: str | PathLike[str],
    episodes: Episodes,
    beacon: float | None = None,
    subset: Subset = "all",
    *,
    partial: bool = False,
    per_episode: str | PathLike[str] | None = None,
    force: bool = False,
) -> Scores:
    """Score a file in the leaderboard's format.

    Args:
        path: A JSON file of `instr_id` and `trajectory` entries, or a folder of such files.
        episodes: The split that the file is for.
        beacon: Cut each trajectory where it first comes within this many metres of the goal.
        subset: Keep only some episodes, chosen by how often their path moves away from the goal.
        partial: Score the episodes that the file has, and count the others as `missing`.
        per_episode: A CSV or JSON Lines file to write, with a row for each episode.
        force: Overwrite the `per_episode` file even if it is not a table of scores, or if it holds
            episodes that the new table would lack.

    Returns:
        The mean of each metric. `tl` and `ne` are in metres, and the others in percent. `episodes`
        counts the scored episodes, and `left_out` those that start within the `beacon` radius.
    """
    episodes.require_goals()
    if per_episode is not None:
        check_output(per_episode, EPISODE_SCORES, [path, episodes.source], force)
    predictions = read_predictions(Path(path), episodes, subset, partial)
    if beacon is not None:
        radius = Rules(radius=beacon).radius  # `Rules` refuses an invalid radius.
        paths = cut_at_beacon(predictions.episodes, predictions.paths, radius)
        predictions = replace(predictions, paths=paths, success_probability=None)
    scores = score(predictions.episodes, predictions.paths, beacon)
    if partial:
        required_count = episodes.required[subset_rows(episodes, subset)].sum()
        scores["missing"] = int(required_count - predictions.episodes.required.sum())
    if per_episode is not None:
        table_file, rows = Path(per_episode), scored_rows(predictions.episodes, beacon)
        require_no_lost_rows(table_file, "instr_id", predictions.episodes.select(rows).ids, force)
        metrics = per_episode_metrics(predictions.episodes, predictions.paths)
        write_rows(table_file, predictions, metrics, rows)
    return scores


def evaluate(
    policy: Policy,
    episodes: Episodes,
    views: Views | None = None,
    *,
    protocols: Sequence[ProtocolName] = PROTOCOLS,
    revisits: Revisits = "allow",
    radius: float = SUCCESS_RADIUS,
    max_moves: int | None = None,
    trajectories: bool = False,
) -> Evaluation:
    """Score any policy under each protocol, and score the untrained baselines too.

    `revisits` applies only to the policy, since forbidding revisits would turn the `random-walk`
    control into the `explorer` control.

    Args:
        policy: The `Policy` to evaluate.
        episodes: A split, from `Dataset.episodes`.
        views: The views that the policy observes, from `Dataset.views`. The default is none.
        protocols: The ways in which an episode may end: `self-stop`, `beacon`, `beacon-no-stop` or
            `beacon-token`.
        revisits: With `forbid`, the policy revisits a viewpoint only if it has no other move.
        radius: The distance from the goal, in metres, within which the `beacon` protocols count the
            agent as having arrived.
        max_moves: The move limit. The default is the dataset's.
        trajectories: Also return where the policy went, as `trajectories[protocol]`: a list of
            entries in the leaderboard's format.

    Returns:
        The policy's scores as `protocols[protocol][metric]`, and each control's as
        `controls[name][protocol][metric]`.
    """
    rules = [Rules(protocol, revisits, radius, max_moves) for protocol in protocols]
    walks = rollout_protocols(rules, policy, episodes, views)
    result = score_with_controls(walks, episodes, Rules("self-stop", revisits, radius, max_moves))
    if trajectories:
        result["trajectories"] = {
            protocol_rules.protocol: Predictions(episodes, paths).entries()
            for protocol_rules, paths in walks.items()
        }
    return result


def rollout_protocols(
    protocols: Sequence[Rules],
    policy: Policy,
    episodes: Episodes,
    views: Views | None,
    known: Mapping[Rules, Paths] = {},
) -> dict[Rules, Paths]:
    """Roll out a policy under each set of rules, reusing any paths that are already `known`."""
    for rules in protocols:  # Refuse episodes that cannot be scored before running the policy.
        scored_rows(episodes, rules.radius)
    walks = dict(known)
    for rules in protocols:
        if rules in known:
            continue
        self_stop_paths = walks.get(replace(rules, protocol="self-stop"))
        if rules.protocol == "beacon" and self_stop_paths is not None:
            # The policy cannot observe the beacon, so its path is a prefix of the self-stop path.
            walks[rules] = cut_at_beacon(episodes, self_stop_paths, rules.radius)
        else:
            walks[rules] = rollout(policy, episodes, views, rules, POLICY_BATCH).paths
    return walks


def score_with_controls(
    walks: Mapping[Rules, Paths], episodes: Episodes, shared: Rules
) -> Evaluation:
    """Score a policy's paths, and each control, under each set of rules.

    `shared` holds the `revisits`, `radius` and `max_moves` that all those rules have in common.
    """
    result = Evaluation(
        protocols={},
        controls={name: {} for name in CONTROLS},
        revisits=shared.revisits,
        radius=shared.radius,
        max_moves=shared.max_moves or episodes.max_moves,
    )
    for rules, paths in walks.items():
        result["protocols"][rules.protocol] = _score_under(rules, episodes, paths)
        control_rules = replace(rules, revisits="allow")
        for name, make_control in CONTROLS.items():
            scores = score_policy(make_control(_CONTROL_SEED), episodes, None, control_rules)
            result["controls"][name][rules.protocol] = scores
    return result


def successes(rules: Rules, episodes: Episodes, paths: Paths) -> Bools:
    """Return whether each episode that is scored under `rules` was a success."""
    rows = scored_rows(episodes, None if rules.protocol == "self-stop" else rules.radius)
    return episodes.at_goal(paths.end[rows], rows)


def score_policy(policy: Policy, episodes: Episodes, views: Views | None, rules: Rules) -> Scores:
    """Roll out a policy under one set of rules, and score its paths."""
    paths = rollout(policy, episodes, views, rules, POLICY_BATCH).paths
    return _score_under(rules, episodes, paths)


def _score_under(rules: Rules, episodes: Episodes, paths: Paths) -> Scores:
    return score(episodes, paths, None if rules.protocol == "self-stop" else rules.radius)


def cut_at_beacon(episodes: Episodes, paths: Paths, radius: float) -> Paths:
    """Cut each path where it first comes within `radius` of its goal."""
    return paths.cut_at(episodes.at_goal(paths.flat, paths.owner, radius))
