"""An instruction in a user's own environment, as a task file or as a Python object."""

import runpy

import pytest
import worlds
from support import ROOT, read

import wayword
from wayword import Sentence, TaskSpec

FILE = """
env = "worlds:Line"
success = "home"
[[steps]]
sentence = "Wait at the first mark."
when = "at_one"
actions = [0]
[[steps]]
sentence = "Pass the second."
when = "worlds:past_two"
"""
STEPS = [
    Sentence("Wait at the first mark.", "at_one", [0]),
    Sentence("Pass the second.", worlds.past_two),
]


@pytest.fixture
def file(tmp_path):
    (path := tmp_path / "line.toml").write_text(FILE)
    return path


def shaping(task, reward, actions, **settings):
    env = wayword.add_reward(wayword.make_env(task), reward, task=task, **settings)
    env.reset(seed=0)
    return [env.step(action)[4]["shaping"] for action in actions]


@pytest.mark.parametrize(
    ("reward", "settings", "expected"),
    [
        ("rule1", {}, [0, 0, 1, 0, 1, 0]),
        ("rule2", {}, [0.5, 0, 0, 0, 1, 0]),
        ("rule3", {"pay": "repeat"}, [0.5, 0, 0, 0, 1, 1]),
        ("rule1", {"pay": "potential", "gamma": 1.0}, [0, 0, 1, 0, 1, -2]),
        ("rule1", {"shaping_weight": 0.25}, [0, 0, 0.25, 0, 0.25, 0]),
        ("rule1", {"coarse": "drop-actions"}, [0, 1, 0, 0, 1, 0]),
    ],
)
def test_each_rule_gives_the_worked_rewards(file, reward, settings, expected):
    actions = [0, 1, 0, 1, 1, 1]
    assert shaping(file, reward, actions, **settings) == expected
    assert shaping(TaskSpec(worlds.Line, STEPS), reward, actions, **settings) == expected


def test_a_formula_follows_keys_that_come_only_with_their_event():
    events = {"one": Sentence("The first.", "at_one"), "two": Sentence("The second.", "two")}
    task = TaskSpec(worlds.Line, events, formula="eventually (one and eventually two)")
    assert shaping(task, "rule1", [0, 1, 0, 1, 1]) == [0, 1, 0, 1, 0]


def test_a_file_trains_with_its_own_test_of_success_and_is_audited(file, cli, tmp_path):
    flags = "--task", file, "--reward", "rule1", "--see-progress", "--steps", 256, "--no-pictures"
    assert cli("shape", "train", *flags, "--out", tmp_path / "run").code == 0
    summary = read(tmp_path / "run/summary.json")
    assert 0 < summary["wins"] < summary["episodes"]
    assert len(summary["final_reach_rates"]) == 2
    file.write_text(FILE.replace("[0]", "[1]"))
    assert "its task input differs" in cli("shape", "train", *flags, "--out", tmp_path / "run").err
    assert cli("audit", "--task", file, "--reward", "rule1", "--calls", 5000).code == 0
    flags = "--reward", "rule3", "--pay", "repeat", "--calls", 5000
    assert cli("audit", "--task", file, *flags).code == 1


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            '"at_one"',
            '"at_won"',
            "'at_won' never appeared in info in 20,000 random steps; its keys were: at_one",
        ),
        ('"home"', '"hone"', "'hone' never appeared"),
        ('"at_one"', '"label"', "info['label'] holds 'no'; expected true or false"),
        ("past_two", "raising", "worlds:raising raised KeyError: 'absent'; expected a function"),
        ("past_two", "Counting", "worlds:Counting: is a class"),
        ("past_two", "nothing", "the module worlds has no nothing"),
        ("[0]", "[2]", "the action 2, which is not among the discrete actions of Discrete(2)"),
        ("[0]", '["left"]', "entry 1 of 'steps': 'actions' should be a list of indices"),
        ('when = "worlds:past_two"', "", "needs 'when', 'actions' or both"),
        ("when =", "wen =", "did you mean 'when'"),
        ("success =", 'room = "a1"\nsuccess =', "either a 'room' or an 'env'"),
        ("worlds:Line", "line.toml", "has an instruction of its own"),
    ],
)
def test_a_bad_task_is_refused_before_training(file, cli, tmp_path, old, new, message):
    file.write_text(FILE.replace(old, new))
    result = cli("shape", "train", "--task", file, "--reward", "none", "--out", tmp_path / "run")
    assert result.code == 2
    assert message in result.err
    assert not (tmp_path / "run").exists()


@pytest.mark.slow
def test_the_tutorial_learns_faster_with_rule_1_and_its_audit_fails_rule_3(
    tmp_path, monkeypatch, capsys
):
    script = ROOT / "examples/key_door.py"
    assert len(script.read_text("utf-8").splitlines()) < 60
    assert script.read_text("utf-8") in (ROOT / "docs/own-task.md").read_text("utf-8")
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(script), run_name="__main__")
    none, rule1 = (read(tmp_path / f"runs/key-door-{r}/summary.json") for r in ("none", "rule1"))
    assert rule1["auc"] > none["auc"]
    assert "\nFAIL" in capsys.readouterr().out


def test_an_instruction_keeps_the_reward_terms_of_its_environment():
    def reward_on_a_lap(task):
        env = wayword.make_env(task)
        env = wayword.add_reward(env, "none", task=task, weights={"reward_buoy": 3.0})
        env.reset(seed=0)
        env.action_space.seed(0)
        return [env.step(env.action_space.sample())[1] for _ in range(20)]

    rewards = reward_on_a_lap(TaskSpec("gallery/lap-race", [Sentence("Go.", actions=[1])]))
    assert any(rewards)
    assert rewards == reward_on_a_lap("gallery/lap-race")
