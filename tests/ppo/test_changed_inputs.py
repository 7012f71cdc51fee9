"""A shaping run whose task or parent has changed since it began."""

import json
import shutil

import pytest
from support import read

import wayword
from wayword import InputError, InputWarning

SMALL = {"reward": "none", "envs": 2, "rollout": 8, "epochs": 1, "minibatches": 1, "steps": 32}

ENVIRONMENT = """
import edited_rules
import gymnasium

def make():
    return gymnasium.make("CartPole-v1", max_episode_steps=edited_rules.LENGTH)
"""


def train(out, callback=None, **settings):
    chosen = wayword.ShapeSettings(**{"task": "worlds:Line"} | SMALL | settings)
    return wayword.train(chosen, out, pictures=False, callback=callback)


def stop(*_):
    raise KeyboardInterrupt


@pytest.mark.parametrize("fate", ["trained longer", "being trained", "removed", "moved"])
def test_a_run_resumes_whatever_became_of_its_parent(tmp_path, fate):
    train(parent := tmp_path / "parent", hidden=[8])
    whole = train(tmp_path / "whole", init=parent)
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path / "broken", stop, init=parent)
    train(parent, hidden=[8], steps=48)
    if fate == "being trained":
        (parent / "summary.json").unlink()
    elif fate == "removed":
        shutil.rmtree(parent)
    elif fate == "moved":
        parent = shutil.move(parent, tmp_path / "archive/parent")
    assert train(tmp_path / "broken", init=parent)["weights_sha256"] == whole["weights_sha256"]
    assert train(tmp_path / "broken", init=parent, steps=48)["steps"] == 48
    with pytest.raises(InputError, match="its init input differs"):
        train(tmp_path / "broken", init=tmp_path / "whole", steps=48)


def test_eval_and_play_name_the_module_that_was_edited(tmp_path, cli, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "edited_env.py").write_text(ENVIRONMENT)
    (tmp_path / "edited_rules.py").write_text("LENGTH = 1\n")
    (tmp_path / "edited_reward.py").write_text("def pay(*step):\n    return 0.0\n")
    train(run := tmp_path / "run", task="edited_env:make", reward="edited_reward:pay")
    (tmp_path / "edited_reward.py").unlink()  # It plays no part in a score.
    assert "of its own task\n" in cli("shape", "eval", run, "--episodes", 1).out
    (tmp_path / "edited_rules.py").write_text("LENGTH = 22\n")
    result = cli("shape", "eval", run, "--episodes", 1)
    assert "a changed task (its module has been edited since: edited_rules)" in result.out
    assert "edited_rules" in cli("shape", "play", run, "--episodes", 1).err
    with pytest.warns(InputWarning, match="edited_rules"):
        wayword.load(run).play()


def test_eval_says_that_the_task_file_was_edited(tmp_path, cli):
    text = 'env = "worlds:Line"\nsuccess = "{}"\n[[steps]]\nsentence = "Go home."\nwhen = "home"\n'
    (file := tmp_path / "task.toml").write_text(text.format("home"))
    train(run := tmp_path / "run", task=file)
    before = read(run / "config.json")
    file.write_text(text.format("truncated"))
    scores = json.loads(cli("shape", "eval", run, "--episodes", 1, "--json").out)
    assert scores["changed"] == [f"the task {file} has been edited since"]
    assert read(run / "config.json") == before
