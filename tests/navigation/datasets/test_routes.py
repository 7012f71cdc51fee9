import json
import math
import warnings
from itertools import pairwise

import numpy as np
import pytest
from scipy.spatial import KDTree
from support import ROOT, damaged_bytes, names, read, tiny

import wayword
from wayword import Dataset, InputError, InputWarning, read_log
from wayword.navigation.datasets.routes import import_routes
from wayword.navigation.evaluation.runs import evaluate_run
from wayword.navigation.evaluation.settings import EvalSettings
from wayword.navigation.logs.routes.columns import read_poses
from wayword.navigation.logs.routes.poses import routes_of
from wayword.navigation.logs.routes.rebuild import goal_viewpoints, rebuild
from wayword.navigation.logs.routes.settings import ImportSettings

PLACES = """episode,instruction,x,y,place,goal_x,goal_y,caption
1,go east,0,0,a,4,0,a lamp
1,,1,0,,,,
1,,2.1,0,b,,,
1,,2,2,d,,,
1,,1.9,0,b,,,
1,,4,0,c,,,
2,go on,20,0,p,,,
2,go on,24,0,q,,,
3,go far,20,0,p,4,0,
"""
POSES = "episode;instruction;x;y;z;heading;time\n1;i;0;0;1;0;1\n1;i;0,5;0;1;0;2\n1;i;3;3;1;;3\n"


def imported(tmp_path, text, **settings):
    (tmp_path / "t.csv").write_text(text)
    report = import_routes(
        tmp_path / "t.csv", tmp_path / "out", ImportSettings(**{"holdout": 0} | settings)
    )
    return report, read_log(tmp_path / "out/log.parquet")


def test_named_places_become_viewpoints_joined_by_the_logged_moves(tmp_path):
    report, log = imported(tmp_path, PLACES)
    assert [names(log.graph, log.paths.row(row)) for row in range(3)] == ["abdbc", "pq", "p"]
    assert log.stopped.tolist() == [True, True, False]
    assert log.graph.position[1].tolist() == [2, 0, 0]
    counts = [report[key] for key in ("viewpoints", "edges", "components", "without_reference")]
    assert counts == [6, 4, 2, 1]
    data = Dataset(tmp_path / "out")
    episodes = data.episodes("train")
    assert [names(episodes.graph, episodes.reference.row(row)) for row in range(2)] == ["abc", "pq"]
    assert data.views(episodes.graph).captions[0].tolist() == ["", "", "a lamp", *[""] * 5]


def test_held_out_moves_are_not_candidates_in_the_training_log(tmp_path):
    text = "episode,instruction,x,y\n1,i,0,0\n1,i,4,0\n2,i,0,0\n2,i,0,4\n3,i,0,0\n3,i,4,0\n"
    _, log = imported(tmp_path, text, holdout=0.5)
    held = Dataset(tmp_path / "out").episodes("val_seen")
    assert {frozenset(log.ids), frozenset(held.ids)} == {
        frozenset({"1_0", "3_0"}),
        frozenset({"2_0"}),
    }
    assert (len(log.graph.edges), len(held.graph.edges)) == (2, 4)


@pytest.mark.parametrize(
    ("column", "value", "settings"),
    [
        ("heading", np.pi / 2, {}),
        ("Heading", 90, {"angles": "degrees"}),
        ("yaw", 0, {"yaw": "ros"}),
        ("yaw", 360, {"yaw": "ros", "angles": "degrees"}),
    ],
)
def test_units_yaw_and_time_order(tmp_path, column, value, settings):
    text = f"episode,instruction,x,y,time,{column}\nA,i,0,300,10,\nA,i,0,0,9,{value}\n"
    _, log = imported(tmp_path, text, units="cm", **settings)
    assert log.heading == pytest.approx([np.pi / 2])
    assert log.graph.position[log.paths.row(0)].tolist() == [[0, 0, 0], [0, 3, 0]]


def test_a_long_corridor_is_filled_in_and_standing_still_is_one_viewpoint(tmp_path):
    along = np.r_[np.zeros(500), np.arange(0, 20, 0.1)] + np.random.default_rng(0).normal(
        0, 0.1, 700
    )
    _, log = imported(
        tmp_path, "episode,instruction,x,y\n" + "".join(f"1,i,{x},0\n" for x in along)
    )
    moves = np.diff(log.graph.position[log.paths.row(0), 0])
    assert moves.sum() == pytest.approx(20, abs=0.5)
    assert 0.75 < moves.min() <= moves.max() < 4


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("x,y\n1,i,0,0\n1,j,5,0", "line 3: the episode 1 has more than one instruction"),
        ("x,y\n1,,0,0", "line 2: the episode 1 has no instruction"),
        ("x,y\n1,i,0,0\n,,5,0", "line 3: episode is empty"),
        ("x,y\n1,i,0,0\n1,i,5", "line 3: y is empty"),
        ("x,y\n1,i,0,0\n1,i,0.1,0", "no route leaves its first viewpoint"),
        ("x,y,step\n1,i,0,0,0\n1,i,5,0,0", "line 3: this step of the episode is repeated"),
        ("x,y,yaw\n1,i,0,0,1", "two common conventions"),
        ("x,y,heading\n1,i,0,0,270", "line 2: heading is 270, which looks like degrees"),
        ("x,y,goal_x\n1,i,0,0,3", "both goal_x and goal_y"),
        ("x,y,building\n1,i,0,0,../up", "the building '../up' needs a name"),
    ],
)
def test_a_fault_names_the_line_and_writes_nothing(tmp_path, rows, message):
    with pytest.raises(InputError, match=f"t.csv.*{message}"):
        imported(tmp_path, f"episode,instruction,{rows}\n")
    assert [path.name for path in tmp_path.iterdir()] == ["t.csv"]


@pytest.mark.parametrize("text", [PLACES, POSES], ids=["places", "poses"])
def test_random_damage_gives_only_clean_errors(tmp_path, text):
    outcomes = set()
    for content in damaged_bytes(text.encode(), 300):
        (tmp_path / "t.csv").write_bytes(content)
        try:
            with warnings.catch_warnings(action="ignore", category=InputWarning):
                table = read_poses(tmp_path / "t.csv", ImportSettings())
                log = rebuild(routes_of(table, ImportSettings()), 0.75).log
            assert len(goal_viewpoints(log)) == len(log.actions)
            outcomes.add("read")
        except InputError:
            outcomes.add("refused")
    assert outcomes == {"read", "refused"}


def test_dense_noisy_poses_rebuild_the_houses_and_train_as_good_an_agent(
    houses, run, cli, tmp_path, monkeypatch
):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    from routes import write_poses

    clean = wayword.make_log(Dataset(houses).episodes("train"), "expert")
    write_poses(tmp_path / "t.csv", clean, Dataset(houses).views(clean.graph).captions)
    assert cli("data", "import", tmp_path / "t.csv", "--out", tmp_path / "out").code == 0
    rebuilt = read_log(tmp_path / "out/log.parquet").graph
    first = rebuilt.position[rebuilt.building == 0]
    assert np.median(KDTree(clean.graph.position[clean.graph.building == 0]).query(first)[0]) < 0.2
    assert (tmp_path / "out/graph.png").stat().st_size > 10_000

    same = {"method": "bc", "updates": read(run / "summary.json")["updates"], "width": 32}
    wayword.train(
        tiny(tmp_path / "out", logs=tmp_path / "out/log.parquet", **same), tmp_path / "run"
    )
    unseen = EvalSettings(split="val_unseen", data=houses)
    from_poses, from_clean_log = (
        evaluate_run(r, unseen)["protocols"]["self-stop"] for r in (tmp_path / "run", run)
    )
    # These runs are tiny, and so noisy. benchmarks/routes.py makes the close comparison.
    assert from_poses["sr"] > from_clean_log["sr"] - 15
    assert "rebuilt_graph" not in from_poses
    scoring = "nav", "eval", tmp_path / "run", "--split", "val_seen"
    assert "rebuilt from logged routes" in cli(*scoring).out
    assert json.loads(cli(*scoring, "--json").out)["protocols"]["self-stop"]["rebuilt_graph"]


def walking(*corners, episode=1):
    """Rows every 10 cm along straight lines."""
    points = [p for a, b in pairwise(corners) for p in np.linspace(a, b, int(10 * math.dist(a, b)))]
    return "".join(f"{episode},i,{x},{y}\n" for x, y in points)


def test_routes_beside_each_other_get_no_shortcuts(tmp_path):
    lanes = [
        walking((0, y), (30, y), episode=n) for n, y in enumerate([0, 0, 1, 0.4, -0.6, 1.8, 2.6])
    ]
    report, _ = imported(tmp_path, "episode,instruction,x,y\n" + "".join(lanes))
    assert report["longest_edge"] < 4


def test_loops_and_near_duplicates_are_not_held_out(tmp_path):
    loops = [
        walking((9 * n, 9), (9 * n, 14), (9 * n + 4, 14), (9 * n, 9), episode=n) for n in range(3)
    ]
    duplicates = [walking((0, n), (20, n), episode=f"twin{n}") for n in range(3)]
    with pytest.warns(InputWarning, match="no route is held out"):
        report, _ = imported(
            tmp_path, "episode,instruction,x,y\n" + "".join(loops + duplicates), holdout=0.5
        )
    assert (report["routes"], report["held_out"]) == (6, 0)


def test_na_is_an_empty_cell_and_a_caption_between_places_is_kept(tmp_path):
    rows = "1,go,0,0,a,NA\n1.0,NA,3,0,NA,a fern\n1,NA,4,0,b,NA\n"
    _, log = imported(tmp_path, "episode,instruction,x,y,place,caption\n" + rows)
    assert (len(log), names(log.graph, log.paths.row(0))) == (1, "ab")
    assert read(tmp_path / "out/captions/building.json")["b"] == ["", "", "a fern", *[""] * 5]
