from dataclasses import replace

import numpy as np
import pytest
from support import entry, names, write_data_folder

from wayword import Dataset, InputError, make_log
from wayword.navigation.buildings.paths import Paths
from wayword.navigation.logs.log import Log
from wayword.navigation.stitch.stitch import stitch_log


def log_of(folder, *walks):
    """A log in the building of `support`, from pairs of a reference path and the walk made."""
    entries = [entry(number, path) for number, (path, _) in enumerate(walks)]
    episodes = Dataset(write_data_folder(folder, entries)).episodes("val")
    paths = Paths.from_lists([[episodes.graph.number["s", v] for v in walk] for _, walk in walks])
    return Log.of("test", episodes, paths, np.zeros(len(walks), dtype=bool))


def routes(episodes):
    return [names(episodes.graph, episodes.reference.row(row)) for row in range(len(episodes))]


def test_routes_join_pieces_of_walks_that_never_reached_their_goals(tmp_path):
    # Nobody walked from b to c, but both were stood on and each was the other's candidate.
    log = log_of(tmp_path, ("abcf", "abde"), ("fcbde", "fcf"))
    assert routes(stitch_log(log)) == ["abcf", "fcbde"]


def test_a_viewpoint_seen_only_from_afar_is_neither_a_goal_nor_a_candidate(tmp_path):
    episodes = stitch_log(log_of(tmp_path, ("abd", "abc"), ("ab", "ab"), ("cba", "cb")))
    assert (episodes.ids, routes(episodes)) == (("1_0", "2_0"), ["ab", "cba"])
    assert names(episodes.graph, np.unique(episodes.graph.edges)) == "abc"


def test_a_goal_may_lie_a_little_way_from_its_viewpoint(tmp_path):
    log = log_of(tmp_path, *[("abc", "abc")] * 3)
    moved = replace(log, goal=log.goal + np.array([[0, 0, 0], [0, 0.9, 0], [0, 1.1, 0]]))
    assert stitch_log(moved).ids == ("0_0", "1_0")


def test_a_sparse_log_gives_its_share_and_suggests_sparse(tmp_path):
    # Both ends of the first two were stood on, but b, which joins them, was not.
    log = log_of(tmp_path, ("edbc", "ed"), ("cbd", "cf"), ("fc", "fc"))
    with pytest.raises(
        InputError, match=r"only 33\.3% .*\(1 of 3\).* of 0 of the goals.*--method sparse"
    ):
        stitch_log(log)


def test_random_walks_give_the_shortest_routes_in_buildings_that_share_coordinates(houses):
    true = Dataset(houses).episodes("train")
    found = stitch_log(make_log(true, "random"))
    assert len(found) > 0.9 * len(true)
    true = true.select(np.array([true.find(name) for name in found.ids]))
    goals = [[episodes.graph.places[v] for v in episodes.goal] for episodes in (found, true)]
    assert goals[0] == goals[1]
    extra = found.reference.metres(found.graph) - true.reference.metres(true.graph)
    assert extra.min() > -1e-6
    assert (extra < 1e-6).mean() > 0.95


def test_goals_that_no_walk_stood_near_are_counted(tmp_path):
    log = log_of(tmp_path, ("fc", "fc"), ("cb", "cb"))
    with pytest.raises(InputError, match="within 1 m of 2 of the goals"):
        stitch_log(replace(log, goal=log.goal + np.array([0, 0, 1.5])))
