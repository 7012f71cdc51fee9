"""Subsets of episodes, by how their reference path moves away from the goal.

The subsets are those of Bundele et al. 2024 (section 5.6, https://arxiv.org/abs/2403.18454).
"""

from typing import Literal, get_args

import numpy as np

from wayword.common.arrays import Ints
from wayword.common.errors import require, require_choice
from wayword.navigation.buildings.episodes import Episodes

Subset = Literal["all", "easy", "tough", "t2", "t3", "t4", "t5"]
"""An `easy` path never moves away from the goal, and a `tough` path does at least once. A path in
`t2` moves away at least twice in a row, a path in `t3` three times, and so on."""


def evenly_spaced(episodes: Episodes, count: int = 12) -> Episodes:
    """Return at most `count` episodes, evenly spaced through the list."""
    return episodes.select(np.unique(np.linspace(0, len(episodes) - 1, count, dtype=int)))


def most_moves_away(episodes: Episodes) -> Ints:
    """Return the longest streak of moves away from the goal in each reference path.

    A move counts if it increases the straight-line distance to the goal.
    """
    paths, graph = episodes.reference, episodes.graph
    goal, index = episodes.goal[paths.owner], np.arange(len(paths.flat))
    distance_before = graph.straight_distance(paths.previous, goal)
    is_away = graph.straight_distance(paths.flat, goal) > distance_before
    streak_start = np.maximum.accumulate(np.where(is_away, 0, index))
    return np.maximum.reduceat(index - streak_start, paths.first)


def subset_rows(episodes: Episodes, subset: Subset) -> Ints:
    """Return the indices of the episodes in a subset."""
    require_choice("subset", subset, get_args(Subset))
    if subset == "all":
        return np.arange(len(episodes))
    longest_streak = most_moves_away(episodes)
    if subset == "easy":
        rows = np.flatnonzero(longest_streak == 0)
    else:
        rows = np.flatnonzero(longest_streak >= (1 if subset == "tough" else int(subset[1:])))
    require(len(rows), f"{episodes.source}: no episode is in the subset {subset}")
    return rows
