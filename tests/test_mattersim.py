import ast
import math
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import RESAVED, ROOT, damaged_values, read, save

from wayword import mattersim


def python_3_8():
    for path in filter(
        None, [shutil.which("python3.8"), *Path.home().glob(".pyenv/versions/3.8*/bin/python")]
    ):
        if subprocess.run([path, "-V"], capture_output=True).returncode == 0:
            return path
    pytest.skip("no python3.8 on PATH or in pyenv")


def simulator(world, batch=None, discrete=True):
    sim = mattersim.Simulator()
    sim.setNavGraphPath(str(world / "connectivity"))
    sim.setDiscretizedViewingAngles(discrete)
    sim.setBatchSize(batch or 1)
    (sim.initialize if batch else sim.init)()
    return sim


@pytest.mark.parametrize("python", [lambda: sys.executable, python_3_8], ids=["current", "3.8"])
def test_the_written_file_replays_every_official_trace_in_both_apis(cli, real, tmp_path, python):
    assert cli("mattersim", "--out", tmp_path).code == 0
    data = (real / "oracle/traces.json.gz").resolve(), (real / "r2r/connectivity").resolve()
    # -I and -S leave it nothing but the standard library.
    command = [python(), "-I", "-S", ROOT / "tests/replay_traces.py", *data]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.stdout.split() == [str(152 * 21 * 2)], result.stderr


def test_the_file_has_no_syntax_newer_than_python_3_6():
    assert ast.parse(Path(mattersim.__file__).read_text("utf-8"), feature_version=(3, 6)).body


def test_another_file_is_replaced_only_when_asked(cli, tmp_path):
    (tmp_path / "MatterSim.py").write_text("mine")
    assert cli("mattersim", "--out", tmp_path).code == 2
    assert (tmp_path / "MatterSim.py").read_text() == "mine"
    assert cli("mattersim", "--out", tmp_path, "--force").code == 0
    assert cli("mattersim", "--out", tmp_path).code == 0


def test_agents_in_a_batch_move_and_then_turn_apart(world):
    sim = simulator(world, batch=2)
    sim.newEpisode(["s", "s"], ["a", "b"], [math.pi / 2, math.radians(15)], [0, 0.3])
    states = sim.getState()
    assert [state.viewIndex for state in states] == [15, 25]
    sim.makeAction([1, 0], [-0.001, -9], [0, 1])
    assert [(s.location.viewpointId, s.viewIndex, s.step) for s in states] == [
        ("b", 14, 1),
        ("b", 24, 1),
    ]
    assert [place.viewpointId for place in states[1].navigableLocations] == ["b", "d"]


def test_the_scalar_api_gives_copies_points_and_random_starts(world):
    sim = simulator(world, discrete=False)
    sim.newEpisode("s", "b", 0, 5)
    before = sim.getState()
    sim.makeAction(1, -0.5, 0)
    assert (before.location.point, before.elevation, before.viewIndex) == ([2, 0, 0], 0.94, 0)
    assert (sim.getState().location.point, sim.getState().heading) == ([2, 2, 0], 2 * math.pi - 0.5)
    starts = {sim.newEpisode("s") or sim.getState().location.viewpointId for _ in range(99)}
    assert starts == set("abcdefg")


@pytest.mark.parametrize(
    ("misuse", "error", "message"),
    [
        (lambda sim: sim.setRenderingEnabled(True), RuntimeError, "needs rendering"),
        (lambda sim: sim.setDepthEnabled(True), RuntimeError, "needs rendering"),
        (lambda sim: sim.getState()[0].rgb, RuntimeError, "state.rgb needs rendering"),
        (lambda sim: sim.makeAction([1, 5], [0, 0], [0, 0]), ValueError, "index 5 for agent 1"),
        (lambda sim: sim.makeAction([1, -1], [0, 0], [0, 0]), ValueError, "index -1"),
        (lambda sim: sim.makeAction([1], [0], [0]), ValueError, "1 values for a batch of 2"),
        (lambda sim: sim.makeAction(1, 0, 0), TypeError, "give lists"),
        (lambda sim: sim.makeAction([1, 1], [0, math.nan], [0, 0]), ValueError, "finite"),
        (
            lambda sim: sim.newEpisode(["s"] * 2, ["a", "z"], [0, 0], [0, 0]),
            ValueError,
            "z is unknown",
        ),
        (lambda sim: sim.newEpisode(["s", "t"], ["a"] * 2, [0, 0], [0, 0]), ValueError, "no file"),
    ],
)
def test_misuse_raises_a_clear_error_and_moves_no_agent(world, misuse, error, message):
    sim = simulator(world, batch=2)
    sim.newEpisode(["s", "s"], ["b", "b"], [0, 0], [0, 0])
    with pytest.raises(error, match=message):
        misuse(sim)
    assert [(s.location.viewpointId, s.step) for s in sim.getState()] == [("b", 0)] * 2


def test_an_excluded_viewpoint_is_refused_and_still_counted(world):
    file = world / "connectivity/s_connectivity.json"
    save(file, [node | {"included": node["image_id"] != "a"} for node in read(file)])
    sim = simulator(world)
    with pytest.raises(ValueError, match="unknown or excluded"):
        sim.newEpisode("s", "a")
    sim.newEpisode("s", "b", -math.pi / 2)
    assert [place.ix for place in sim.getState().navigableLocations] == [1]


@pytest.mark.parametrize("way", RESAVED)
def test_a_resaved_map_reads_like_a_clean_one(world, way):
    file = world / "connectivity/s_connectivity.json"
    file.write_bytes(RESAVED[way](file.read_text()))
    sim = simulator(world)
    sim.newEpisode("s", "b")
    assert sim.getState().navigableLocations[1] == ("d", 3, 2, 2, 0, 0, 0, 2)


def test_random_faults_in_a_map_give_only_value_errors(world):
    refused = 0
    for number, value in enumerate(
        damaged_values(read(world / "connectivity/s_connectivity.json"), 300)
    ):
        save(world / f"connectivity/{number}_connectivity.json", value)
        try:
            simulator(world).newEpisode(str(number), "b")
        except ValueError:
            refused += 1
    assert refused > 100
