"""Tables of poses that would give a wrong graph if they were imported without checks."""

import json

import numpy as np
import pytest
from support import read, tiny

import wayword
from wayword import Dataset, mattersim, read_log
from wayword.navigation.datasets import routes
from wayword.navigation.evaluation.runs import evaluate_run
from wayword.navigation.evaluation.settings import EvalSettings
from wayword.navigation.logs.routes import rebuild


@pytest.fixture
def import_rows(cli, tmp_path, monkeypatch):
    """Import rows of an episode's id and then the given columns."""
    monkeypatch.setattr(routes, "draw_graph", lambda *_: None)

    def call(columns, rows, *flags, out="out", instruction="go", encoding="utf-8"):
        lines = [f"instruction,episode,{columns}"]
        lines += [",".join(map(str, [instruction, *row])) for row in rows]
        (tmp_path / "t.csv").write_text("\n".join(lines), encoding=encoding)
        where = tmp_path / "t.csv", "--out", tmp_path / out
        result = cli("data", "import", *where, "--json", "--holdout", 0, *flags)
        if result.code == 0:
            result.report, result.log = json.loads(result.out), read_log(where[2] / "log.parquet")
        return result

    return call


def corridor(episode, y, *rest, step=0.25):
    return [(episode, x, y, *rest) for x in np.arange(0, 10.1, step)]


def bend(episode=1, length=8):
    """East, and then to the left."""
    along = np.arange(0, length, 0.25)
    return [(episode, x, 0.0) for x in along] + [(episode, length, y) for y in along]


def walked(log):
    return log.graph.position[log.paths.row(0)]


@pytest.mark.parametrize(
    ("step", "at"), [(0.25, [20]), (0.25, [0]), (0.25, [40]), (0.25, [9, 10]), (2, [3])]
)
def test_a_glitched_pose_is_dropped_and_joins_no_corridors(import_rows, step, at):
    rows = corridor(1, 0, step=step) + corridor(2, 20, step=step)
    for row in at:
        rows[row] = (*rows[row][:2], 20)
    result = import_rows("x,y", rows)
    assert (result.report["components"], result.report["dropped_poses"]) == (2, len(at))
    assert f"line {at[0] + 2}" in result.err


def test_a_jump_that_lasts_is_refused_until_it_is_allowed(import_rows):
    rows = corridor(1, 0) + corridor(1, 20)[::-1]
    assert "line 43: the pose jumps 20.0 m" in import_rows("x,y", rows).err
    assert import_rows("x,y", rows, "--max-jump", 21).report["longest_edge"] == pytest.approx(
        20, abs=1
    )


def test_a_sparse_route_beside_dense_ones_has_no_jumps(import_rows):
    rows = corridor(1, 0) + [(2, 5 * n, 9) for n in range(7)]
    assert import_rows("x,y", rows).report["poses"] == len(rows)


@pytest.mark.parametrize("step", [3, 25, 400])
def test_centimetres_are_refused_until_the_unit_is_given(import_rows, step):
    rows = [(1, x, 0) for x in range(0, 1201, step)]
    result = import_rows("x,y", rows)
    assert (result.code, "--units" in result.err) == (2, True)
    assert walked(import_rows("x,y", rows, "--units", "cm").log)[-1, 0] == pytest.approx(
        12, abs=0.3
    )


def test_goals_in_another_frame_are_refused(import_rows):
    rows = corridor(1, 0, 510, 0) + corridor(2, 5, "", "") + corridor(3, 9, "", "")
    result = import_rows("x,y,goal_x,goal_y", rows)
    assert (result.code, "1 of 1 goals are 3 m or more" in result.err) == (2, True)
    assert import_rows("x,y,goal_x,goal_y", rows, "--far-goals").report["without_reference"] == 1


@pytest.mark.parametrize(
    ("columns", "other", "message"),
    [
        ("z", (50, 0, 0, "lift"), "is over 10 m from 'lift' on line 2"),
        ("z", (0, 0, 3, "lift"), "is on another floor"),
        ("floor", (0, 0, 1, "lift"), "is on another floor"),
        ("z", (0, 0, 0, "Lift"), "is written 'lift' on line 2"),
    ],
)
def test_a_place_has_one_spot_and_one_spelling(import_rows, columns, other, message):
    rows = [(1, 0, 0, 0, "lift"), (1, 4, 0, 0, "a"), (2, *other), (2, other[0], 4, other[2], "b")]
    result = import_rows(f"x,y,{columns},place", rows)
    assert result.code == 2
    assert f"line 4: the place {other[3]!r} {message}" in result.err


@pytest.mark.parametrize(("z", "height"), [("", 4), (0, 4), (2.8, 2.8)])
def test_floors_stay_apart_with_their_goals(import_rows, z, height):
    rows = corridor(1, 0, z and 0, 0, 10, 0) + corridor(2, 0, z, 1, 10, 0)
    result = import_rows("x,y,z,Floor,goalx,goalY", rows)
    assert (result.report["components"], result.report["without_reference"]) == (2, 0)
    assert result.log.goal.tolist() == [[10, 0, 0], [10, 0, pytest.approx(height)]]


def test_a_lift_joins_floors_and_a_goal_may_be_on_another(import_rows):
    rows = corridor(1, 0, 0, "", "", "") + corridor(1, 0, 2, "", "", "")[::-1]
    log = import_rows("x,y,floor,goal_x,goal_y,goal_floor", rows + corridor(2, 0, 0, 10, 0, 2)).log
    assert log.graph.component.max() == 0
    assert (log.goal[1].tolist(), log.stopped.tolist()) == ([10, 0, 8], [True, False])


@pytest.mark.parametrize(
    ("heading", "meant"),
    [("pos_z", "z"), ("Level", "floor"), ("heading (deg)", "heading"), ("captoin", "caption")],
)
def test_a_near_miss_is_refused_until_it_is_ignored(import_rows, heading, meant):
    rows = corridor(1, 0, 1)
    result = import_rows(f"x,y,{heading}", rows)
    assert (result.code, f"looks like {meant}," in result.err) == (2, True)
    assert import_rows(f"x,y,{heading}", rows, "--ignore", heading).err == ""


def test_unrelated_columns_are_ignored_with_a_warning(import_rows):
    others = "speed,qx,gx,vz,battery_level,frame_id,weight,goal_name,id,elevation"
    result = import_rows(f"x,y,goal_x,goal_y,{others}", corridor(1, 0, 10, 0, *[1] * 10))
    assert (result.code, "ignoring the columns speed, qx" in result.err) == (0, True)


@pytest.mark.parametrize(("up", "sign"), [("y", -1), ("-y", 1)])
def test_a_cameras_axes_are_refused_until_up_is_given(import_rows, up, sign):
    goal = 8, 7.75
    truth = import_rows(
        "x,y,z,goal_x,goal_y", [(*row, 1.5, *goal) for row in bend()], out="truth"
    ).log
    rows = [(n, x, -sign * 1.5, sign * y, goal[0], sign * goal[1]) for n, x, y in bend()]
    result = import_rows("x,y,z", [row[:4] for row in rows])
    assert (result.code, "--up y" in result.err) == (2, True)
    log = import_rows("x,y,z,goal_x,goal_z", rows, "--up", up).log
    assert walked(log) == pytest.approx(walked(truth))
    assert log.goal == pytest.approx(truth.goal)


def test_a_staircase_is_not_taken_for_a_cameras_axes(import_rows):
    rows = [(1, x, 0, 0.6 * x) for x in np.arange(0, 5.1, 0.25)]
    assert walked(import_rows("x,y,z", rows).log)[-1, 2] == pytest.approx(3, abs=0.3)


def test_map_coordinates_give_the_same_moves_weights_and_scores(import_rows, tmp_path):
    noise = np.random.default_rng(0).normal(0, 0.05, (999, 2)).round(3)
    poses = [row for n in range(4) for row in bend(n, 4 + 4 * n)]
    results = []
    for name, origin in ("near", (0, 0)), ("far", (691_234.3, 9_336_543.7)):
        rows = [(n, *(xy + e + origin)) for (n, *xy), e in zip(poses, noise, strict=False)]
        log = import_rows("x,y", rows, out=name).log
        settings = tiny(tmp_path / name, logs=tmp_path / name / "log.parquet", views="none")
        wayword.train(settings, tmp_path / f"{name}-run")
        scores = evaluate_run(tmp_path / f"{name}-run", EvalSettings(split="train"))["protocols"]
        loss = read(tmp_path / f"{name}-run/summary.json")["loss"]
        moves = log.graph.candidates
        figures = [loss, *(scores["self-stop"][key] for key in ("sr", "spl", "ne"))]
        results.append(np.r_[moves.distance.ravel(), moves.heading.ravel(), figures])
    assert results[1] == pytest.approx(results[0], abs=1e-3)


def test_a_list_of_instructions_is_refused(import_rows):
    result = import_rows("x,y", bend(), instruction="\"['go left', 'go west']\"")
    assert (result.code, "line 2: the episode 1 has a list" in result.err) == (2, True)


def test_the_encoding_can_be_overruled(import_rows):
    how = {"instruction": "Иди", "encoding": "koi8-r"}
    result = import_rows("x,y", bend(), "--encoding", "koi8-r", **how)
    assert (result.log.instructions, result.err) == (("Иди",), "")
    assert "unknown --encoding 'hex'" in import_rows("x,y", bend(), "--encoding", "hex").err


def grid(side):
    return [(y, 2 * x, 2 * y, f"p{x}_{y}") for y in range(side) for x in range(side)]


def test_the_folder_grows_with_the_edges_and_the_simulator_reads_it(import_rows, tmp_path):
    import_rows("x,y,place", grid(20))
    maps = tmp_path / "out/connectivity"
    assert (maps / "building_connectivity.json").stat().st_size < 200 * 20**2
    graph = Dataset(tmp_path / "out").episodes("train").graph
    assert (len(graph.edges), set(graph.straight_distance(*graph.edges.T))) == (2 * 19 * 20, {2})
    simulator = mattersim.Simulator()
    simulator.setNavGraphPath(str(maps))
    simulator.setRestrictedNavigation(False)
    simulator.newEpisode("building", "p3_7")
    near = {place.viewpointId for place in simulator.getState().navigableLocations}
    assert near == {"p2_7", "p3_7", "p4_7"}


def test_too_many_named_places_are_not_blamed_on_the_radius(import_rows, monkeypatch):
    monkeypatch.setattr(rebuild, "MAX_VIEWPOINTS", 8)
    error = import_rows("x,y,place", grid(3)).err
    assert ("each named place" in error, "--radius" in error) == (True, False)
