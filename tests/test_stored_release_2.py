"""What release 0.2.0 wrote still opens, acts and resumes. Never regenerate those files."""

import importlib
import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, read

import wayword
from wayword import InputError
from wayword.experiments.plan import plan
from wayword.experiments.study import read_study

STORED = ROOT / "tests/stored/0.2.0"
SHAPING = {"reward": "none", "envs": 2, "rollout": 8, "epochs": 1, "minibatches": 1, "steps": 32}
ENDLESS = "released_worlds:Endless"

pytestmark = pytest.mark.filterwarnings("ignore:.*not finished")


@pytest.fixture
def worlds(tmp_path, monkeypatch):
    """The runs' own module, in a copy of their folder which is the current one."""
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "stored"))
    monkeypatch.syspath_prepend(tmp_path / "stored")
    yield importlib.import_module("released_worlds")
    sys.modules.pop("released_worlds", None)


def shape(out, **settings):
    chosen = wayword.ShapeSettings(**SHAPING | settings, hidden=[4])
    return wayword.train(chosen, out, pictures=False, device="cpu")


def test_a_shaping_run_acts_as_it_did():
    expected = read(STORED / "expected.json")
    played = wayword.load(STORED / "room-half").play(3, greedy=True)
    assert np.array(played.actions[:16]).tolist() == expected["room-half"]


@pytest.mark.parametrize(
    ("run", "settings"),
    [
        (
            "room-half",
            {"task": "montezuma/a1", "reward": "rule1", "explore": "none", "init": "room"},
        ),
        ("cameras-half", {"task": "released_worlds:Cameras", "max_steps": 5}),
        (
            "instructed-half",
            {"task": "released_worlds:INSTRUCTED", "reward": "rule1", "max_steps": 5},
        ),
        ("uncut-half", {"task": ENDLESS}),
        ("uncut-half", {"task": ENDLESS, "max_steps": 10_000}),
    ],
)
def test_the_first_command_resumes_a_shaping_run(worlds, capsys, run, settings):
    assert shape(run, **settings)["steps"] == 32
    assert "resuming at step 16" in capsys.readouterr().err
    policy = wayword.load(run)
    assert policy.settings.max_steps == settings.get("max_steps")
    if settings.get("max_steps") == 5:
        assert len(policy.play().actions) == 5


def test_a_run_that_was_cut_has_that_as_its_time_limit(worlds):
    first = {"task": ENDLESS, "envs": 1, "rollout": 5001}
    assert wayword.load("cut").settings.max_steps == 10_000
    assert shape("cut", **first, steps=10_002) == read(STORED / "cut/summary.json")
    assert shape("cut", **first, steps=10_004, max_steps=10_000)["steps"] == 10_004
    with pytest.raises(InputError, match="max_steps is 10000 there and 50 here"):
        shape("cut", **first, steps=10_004, max_steps=50)


def test_a_run_of_objects_resumes_and_then_notices_a_change(worlds):
    given = {"task": lambda: worlds.Endless(), "max_steps": 5}
    with pytest.raises(InputError, match="different config"):
        shape("objects-half", **given, reward="none")
    summary = shape("objects-half", **given, reward=worlds.scaled(2))
    assert shape("objects-half", **given, reward=worlds.scaled(2)) == summary
    with pytest.raises(InputError, match="reward is '__python__:lambda_"):
        shape("objects-half", **given, reward=worlds.scaled(3))


def test_an_edit_of_a_stored_runs_module_is_noticed(worlds):
    assert "changed" not in wayword.evaluate_shaping("instructed-half", episodes=1)
    with Path("released_worlds.py").open("a") as file:
        file.write("EDITED = True\n")
    with pytest.raises(InputError, match="has been edited since: released_worlds"):
        shape("uncut-half", task=ENDLESS)
    with pytest.warns(wayword.InputWarning, match="released_worlds"):
        assert wayword.evaluate_shaping("instructed-half", episodes=1)["changed"]


def test_navigation_runs_keep_their_lengths_and_resume(worlds, capsys):
    first = {"data": "data", "logs": "expert", "method": "dense", "updates": 4, "width": 4}
    first["batch_size"] = 2
    assert wayword.TrainSettings(**first).completed().lengths is False
    assert wayword.load("navigation").policy.spec.lengths
    summary = wayword.train(wayword.TrainSettings(**first), "navigation")
    assert summary == read(STORED / "navigation/summary.json")
    second = wayword.TrainSettings(**first, init="navigation", select_on="train", select_every=2)
    assert wayword.train(second, "navigation-half")["updates"] == 4
    assert "resuming at update 1" in capsys.readouterr().err


def test_a_study_finds_its_finished_and_its_stopped_runs(worlds, tmp_path):
    out = tmp_path / "stored/results"
    finished, stopped = plan(read_study("study.toml"), out)
    assert (finished.is_finished, stopped.is_finished) == (True, False)
    assert (stopped.summary.folder.is_dir(), stopped.former_defaults) == (True, {"lengths": True})
    assert not plan(read_study("study.toml"), tmp_path / "new")[0].summary.settings["lengths"]
    assert [run.is_finished for run in plan(read_study("lambdas.toml"), out)] == [True]


def test_a_study_keeps_its_values_once_its_manifest_is_rewritten(worlds, tmp_path):
    study = tmp_path / "stored/study.toml"
    study.write_text(study.read_text().replace("[0, 1]", "[0]"))
    for _ in range(2):
        assert len(wayword.run_study(study, "results").runs) == 1
        assert read(study.parent / "results/studies/study/manifest.json")["kept"] == {
            "lengths": True
        }


def test_an_audit_is_shown_and_replayed(worlds, tmp_path):
    wayword.write_report("audit", out=tmp_path / "page")
    assert "It pays to stop and stay put" in (tmp_path / "page/report.html").read_text("utf-8")
    given = {"success": "right", "max_steps": 4, "calls": 5000, "replay": "audit/audit.json"}
    assert wayword.audit_reward(ENDLESS, lambda *step: 1 - step[1], **given).verdict == "fail"


def test_a_run_from_pixels_keeps_the_weight_that_rnd_had_by_default(tmp_path):
    given = {"task": "montezuma/a1", "reward": "none", "obs": "pixels", "envs": 2, "rollout": 4}
    wayword.train(
        wayword.ShapeSettings(**given, intrinsic=1 / 3, steps=8), tmp_path, pictures=False
    )
    longer = wayword.ShapeSettings(**given, steps=16)
    with pytest.raises(wayword.InputError, match="intrinsic"):
        wayword.train(longer, tmp_path, pictures=False)

    # A real checkpoint from pixels is too large to store, so this config is made to look released.
    config = read(tmp_path / "config.json")
    del config["settings"]["critic"], config["settings"]["anneal_steps"]
    (tmp_path / "config.json").write_text(json.dumps(config | {"format": 1}))
    assert wayword.train(longer, tmp_path, pictures=False)["steps"] == 16
    assert wayword.load(tmp_path).settings.intrinsic == 1 / 3
