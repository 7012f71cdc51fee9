"""Training into an existing `--out` after the code or the files behind the run have changed."""

import shutil
import sys

import pytest
from support import ROOT, read, tiny

import wayword
from wayword.experiments.plan import plan
from wayword.experiments.study import read_study

ENV = """import toys
class Env(toys.Corridor):
    pass  # 1
"""
REWARD = """def reward(observation, action, next_observation, info):
    from weights import WEIGHT
    return WEIGHT * 1
"""
REGISTERED = """import gymnasium
gymnasium.registry.pop("Edited-v0", None)
gymnasium.register("Edited-v0", "my_env:Env")
"""


@pytest.fixture
def modules(tmp_path, monkeypatch):
    texts = {"my_env": ENV, "my_reward": REWARD, "weights": "WEIGHT = 1\n", "mine": REGISTERED}
    for name, text in texts.items():
        (tmp_path / f"{name}.py").write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)
    yield tmp_path
    for name in *texts, "edited_agent", "kit", "kit.reward", "kit.scale":
        sys.modules.pop(name, None)


def edit(file):
    file.write_text(file.read_text().replace("1", "2"))


def shape(out, task="my_env:Env", reward="my_reward:reward"):
    settings = wayword.ShapeSettings(task=task, reward=reward, steps=256, envs=4, epochs=1)
    return wayword.train(settings, out, pictures=False)


@pytest.mark.parametrize(
    ("task", "module"),
    [
        ("my_env:Env", "my_reward"),
        ("my_env:Env", "weights"),
        ("my_env:Env", "my_env"),
        ("gym:mine:Edited-v0", "my_env"),
    ],
)
def test_an_edited_module_makes_another_run(modules, task, module):
    first = shape("run", task)
    (modules / "unrelated.py").write_text("1")
    assert shape("run", task) == first
    edit(modules / f"{module}.py")
    with pytest.raises(wayword.InputError, match="has been edited"):
        shape("run", task)
    factor = shape("new", task)["final_shaping_reward"] / first["final_shaping_reward"]
    assert factor == (1 if module == "my_env" else 2)


@pytest.mark.parametrize(
    ("line", "edited"),
    [
        ("pass", "kit/__init__.py"),
        ("importlib.import_module('weights')", "weights.py"),
        ("importlib.import_module('.scale', __package__)", "kit/scale.py"),
        ("ENTRY_POINT = 'my_env:Env'", "my_env.py"),
    ],
)
def test_an_edited_module_that_is_imported_indirectly_makes_another_run(modules, line, edited):
    (modules / "kit").mkdir()
    texts = {
        "__init__": "# 1",
        "scale": "# 1",
        "reward": f"import importlib\n{line}\nf = lambda *_: 1",
    }
    for name, text in texts.items():
        (modules / f"kit/{name}.py").write_text(text)
    shape("run", "toys:Corridor", "kit.reward:f")
    edit(modules / edited)
    with pytest.raises(wayword.InputError, match="has been edited"):
        shape("run", "toys:Corridor", "kit.reward:f")


def test_an_edited_agent_makes_another_run(modules, houses):
    file = shutil.copy(ROOT / "examples/my_agent.py", modules / "edited_agent.py")
    settings = tiny(houses, updates=1, agent="edited_agent:MyAgent")
    wayword.train(settings, "run")
    file.write_text(file.read_text("utf-8") + "# 2\n", "utf-8")
    with pytest.raises(wayword.InputError, match="has been edited"):
        wayword.train(settings, "run")
    with pytest.warns(wayword.InputWarning, match="edited since: edited_agent"):
        wayword.load("run")


def test_a_study_reruns_only_what_an_edit_changed(modules):
    (modules / "study.toml").write_text(
        'job = "shaping"\nsettings = { task = "toys:Corridor", steps = 64, envs = 4 }\n'
        'grid = { reward = ["my_reward:reward", "none"] }\n'
    )
    for run in plan(read_study("study.toml"), modules / "out"):
        run.summary.save(training=dict.fromkeys(("final_win_rate", "auc", "steps_per_second"), 1))
    edit(modules / "weights.py")
    rows = wayword.run_study("study.toml", "out", dry_run=True).table.splitlines()[2:]
    assert ["missing" in row for row in rows] == [True, False]


def test_a_run_that_saved_nothing_is_replaced_by_a_corrected_one(modules):
    with pytest.raises(wayword.InputError, match="ZeroDivisionError"):
        shape("run", reward="toys:broken")
    assert shape("run", reward="toys:progress")["steps"] == 256
    assert read(modules / "run/config.json")["settings"]["reward"] == "toys:progress"


def test_a_finished_run_whose_checkpoint_is_gone_is_trained_again(modules, houses):
    for out, train in ("a", shape), ("b", lambda out: wayword.train(tiny(houses), out)):
        weights = train(out)["weights_sha256"]
        (modules / out / "checkpoint.safetensors").unlink()
        with pytest.raises(wayword.InputError, match="repeat the training command"):
            wayword.load(out)
        assert train(out)["weights_sha256"] == weights
        wayword.load(out)


def test_a_released_run_takes_its_modules_fingerprint_when_it_resumes(tmp_path):
    run = shutil.copytree(ROOT / "tests/stored/half-1-gym", tmp_path / "run")
    before = read(run / "config.json")
    wayword.train(wayword.ShapeSettings(**before["settings"]), run, pictures=False)
    after = read(run / "config.json")
    assert after["data"].pop("source")
    assert after == before
