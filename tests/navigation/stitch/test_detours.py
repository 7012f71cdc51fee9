"""Routes that are not shortest ways, in the building of `support`."""

from dataclasses import replace
from math import inf

import numpy as np
import pytest
from support import entry, names, read, tiny, write_data_folder

from wayword import Dataset, train
from wayword.navigation.buildings.paths import Paths
from wayword.navigation.evaluation.runs import predict
from wayword.navigation.evaluation.settings import EvalSettings
from wayword.navigation.logs.log import Log
from wayword.navigation.stitch.augmentation import sample_routes
from wayword.navigation.stitch.stitch import extra_metres, stitch_log
from wayword.navigation.stitch.waypoints import is_detour, next_waypoints, waypoints


def paths_of(graph, *walks):
    return Paths.from_lists([[graph.number["s", name] for name in walk] for walk in walks])


def as_letters(graph, paths):
    return [names(graph, paths.row(row)) for row in range(len(paths))]


def test_worked_waypoints(episodes):
    graph = episodes.graph
    walks = paths_of(graph, "abcf", "abdbcf", "abdedbcf", "abcfcbdba", "a")
    assert as_letters(graph, waypoints(graph, walks)) == ["af", "adf", "aef", "afda", "a"]
    # Going by d adds 4 m, and by e 8 m.
    assert as_letters(graph, waypoints(graph, walks, 5)) == ["af", "af", "aef", "afa", "a"]


def test_the_teacher_passes_the_goal_until_the_waypoint_is_done(episodes):
    graph = episodes.graph
    routes = paths_of(graph, "abdedb", "abdedb", "abcf")
    here = paths_of(graph, "abdedb", "abcbdb", "abdedb").viewpoint
    aim, beyond = next_waypoints(graph, routes, here)
    # The second turns away 2 m from e, which is near enough.
    assert [names(graph, row) for row in aim] == ["eeebbb", "eeeeeb", "ffffff"]
    assert beyond[0].tolist() == [4, 4, 4, 0, 0, 0]
    extra = extra_metres(graph, here, routes)[0]
    assert extra[[1, 3, 5]].tolist() == [[8, 4, 4, 0], [4, 0, inf, inf], [0, 4, 4, 4]]


@pytest.mark.parametrize(
    ("walks", "routes", "kind", "taught"),
    [
        (["abdedbcf", "abdedbcf", "abdbcf"], "auto", "noisy", ["abdedbcf", "abdedbcf", "abcf"]),
        (["abdedbcf", "abdedbcf", "abdbcf"], "auto", "expert", ["abdedbcf", "abdedbcf", "abdbcf"]),
        (["abdedbcf", "abdedbcf"], "shortest", "noisy", ["abcf", "abcf"]),
        (["abdedbcf", "abcf"], "auto", "noisy", ["abcf", "abcf"]),
        (["abdedbcf", "abcf", "abdedb"], "logged", "noisy", ["abdedbcf", "abcf", "abcf"]),
    ],
)
def test_which_logged_routes_are_taught(tmp_path, walks, routes, kind, taught):
    told = Dataset(write_data_folder(tmp_path, [entry(0, "abcf", ["Go."] * len(walks))])).episodes(
        "val"
    )
    log = Log.of(kind, told, paths_of(told.graph, *walks), np.ones(len(walks), dtype=bool))
    found = stitch_log(log, routes)
    assert as_letters(found.graph, found.reference) == taught
    passing = stitch_log(replace(log, stopped=~log.stopped), routes)
    assert set(as_letters(passing.graph, passing.reference)) == {"abcf"}


def test_a_speaker_is_given_detours_if_the_log_has_them(episodes):
    graph, rng = episodes.graph, np.random.default_rng(0)
    assert not is_detour(graph, sample_routes(graph, paths_of(graph, "abcf"), 50, rng)).any()
    drawn = sample_routes(graph, paths_of(graph, "abdedbcf"), 50, rng)
    assert is_detour(graph, drawn).mean() > 0.5
    assert (graph.joins(drawn.previous, drawn.flat) | (drawn.previous == drawn.flat)).all()


def test_scout_learns_to_go_out_and_come_back(tmp_path):
    told = {"abdedb": "Left.", "abcfcb": "On."}
    entries = [entry(n, path, [text] * 6) for n, (path, text) in enumerate(told.items())]
    data = write_data_folder(tmp_path / "data", entries, split="train")
    plain = {"speaker": False, "dropout": 0.0, "mirror": False, "learning_rate": 1e-2}
    train(tiny(data, logs="expert", method="stitch", updates=128, **plain), tmp_path / "run")
    predict(tmp_path / "run", EvalSettings(split="train"), tmp_path / "p.json")
    walked = ["".join(v for v, *_ in row["trajectory"]) for row in read(tmp_path / "p.json")]
    assert walked == [path for path in told for _ in range(6)]
