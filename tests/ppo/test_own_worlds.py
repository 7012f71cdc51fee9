"""Text, arguments, Python objects, longer runs and `shape eval`."""

import csv
import json
import subprocess
import sys

import pytest
import torch
import worlds
from safetensors.torch import load_file
from support import ROOT, read
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import wayword
from wayword.common.objects import name_of

SMALL = {
    "task": "worlds:Line",
    "reward": "none",
    "steps": 128,
    "envs": 4,
    "rollout": 16,
    "epochs": 2,
}


def train(out, options=None, **changes):
    settings = wayword.ShapeSettings(**SMALL | changes)
    return wayword.train(settings, out, pictures=False, **options or {})


@pytest.fixture(scope="module")
def line(tmp_path_factory):
    train(out := tmp_path_factory.mktemp("line"), success="home", steps=1024, learning_rate=0.01)
    return out


@pytest.mark.parametrize("bare", [False, True])
def test_an_agent_learns_what_only_the_text_says(tmp_path, bare):
    explore = {"explore": "rnd"} if bare else {}
    train(
        tmp_path,
        task="worlds:Told",
        env_args={"bare": bare},
        steps=768,
        learning_rate=0.002,
        **explore,
    )
    scores = wayword.evaluate_shaping(tmp_path, episodes=30, greedy=True)
    assert scores["policy"]["win_rate"] == 1
    assert scores["random"]["win_rate"] < 0.6, "the control must not repeat the episode's draws"


def test_a_minigrid_mission_reaches_the_policy(tmp_path):
    train(tmp_path, task=(task := "gym:MiniGrid-Fetch-5x5-N2-v0"), steps=64)
    network, (seen, _) = wayword.load(tmp_path).network, wayword.make_env(task).reset(seed=0)
    fetch, get, again = (
        network.predict(network.preprocessor.encode(seen | {"mission": f"{verb} a red key"}))
        for verb in ("fetch", "grab", "fetch")
    )
    assert (fetch == again).all()
    assert (fetch != get).any()


def test_arguments_reach_the_environment_the_reward_and_the_network(cli, tmp_path):
    flags = ["--task", "worlds:Line", "--reward", "worlds:bonus", "--steps", 256, "--no-pictures"]
    flags += ["--env-args", "size=99", "--reward-args", "amount=3", "--shaping-weight", 0.5]
    summary = json.loads(
        cli("shape", "train", *flags, "--hidden", 5, "--out", tmp_path, "--json").out
    )
    assert summary["final_shaping_reward"] == 8 * 3 * 0.5
    assert summary["parameters"] == (1 + 1) * 5 + (5 + 1) * 3
    flags[flags.index("size=99")] = "size=98"
    assert "env_args is {'size': 99} there" in cli("shape", "train", *flags, "--out", tmp_path).err


def test_each_environment_makes_its_own_reward_with_the_arguments():
    envs = wayword.make_env(worlds.Line, 2, env_args={"prize": 0})
    envs = wayword.add_reward(envs, worlds.Counting, reward_args={"start": 10})
    envs.reset(seed=0)
    assert envs.step(envs.action_space.sample())[1].tolist() == [11, 11]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("worlds:Line none --env-args sise=3", "unknown argument 'sise'; it takes size, prize"),
        ("gym:CartPole-v1 none --env-args sise=3", "'sise'"),
        (
            "worlds:Line worlds:bonus --reward-args amont=3",
            "unknown argument 'amont'; it takes amount",
        ),
        ("worlds:Line env --reward-args amount=3", "--reward-args would have no effect"),
        ("worlds:Line none --shaping-weight 2", "--shaping-weight would have no effect"),
        ("montezuma/a1 none --env-args size=3", "--env-args does not apply"),
        ("worlds:Line none --env-args size", "KEY=VALUE"),
        ("worlds:Line none --hidden 0", "hidden must be"),
    ],
)
def test_a_bad_argument_is_refused_before_training(cli, tmp_path, flags, message):
    task, reward, *rest = flags.split()
    result = cli(
        "shape", "train", "--task", task, "--reward", reward, *rest, "--out", tmp_path / "run"
    )
    assert result.code == 2
    assert message in result.err
    assert not (tmp_path / "run").exists()


def test_objects_train_as_their_names_do_and_a_changed_one_is_noticed(tmp_path):
    def scaled(amount):
        return lambda observation, action, next_observation, info: amount

    named = train(tmp_path / "named", reward="worlds:bonus")
    assert train(tmp_path / "named", task=worlds.Line, reward=worlds.bonus) == named
    given = train(tmp_path / "given", task=lambda: worlds.Line(), reward=scaled(1.0))
    assert given["weights_sha256"] == named["weights_sha256"]
    assert train(tmp_path / "given", task=lambda: worlds.Line(), reward=scaled(1.0)) == given
    with pytest.raises(wayword.InputError, match="different config"):
        train(tmp_path / "given", task=lambda: worlds.Line(), reward=scaled(2.0))


def test_an_object_has_the_same_name_in_every_process():
    code = "import worlds; from wayword.common.objects import name_of\n"
    code += "print(name_of(worlds.Counting({'a', 'b'})))"
    other = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT / "tests", text=True)
    assert other.strip() == name_of(worlds.Counting({"b", "a"})) != name_of(worlds.Counting({"a"}))


def test_more_steps_go_on_to_the_weights_of_one_long_run(tmp_path):
    train(tmp_path / "twice")
    longer, once = (train(tmp_path / name, steps=256) for name in ("twice", "once"))
    assert (longer["steps"], longer["weights_sha256"]) == (256, once["weights_sha256"])
    for changes in {"steps": 128}, {"steps": 512, "seed": 1}:
        with pytest.raises(wayword.InputError, match="different config"):
            train(tmp_path / "twice", **changes)
    assert read(tmp_path / "twice/summary.json") == longer


def test_init_starts_from_the_other_network(line, tmp_path):
    train(
        tmp_path / "a", init=line, steps=4, minibatches=1, learning_rate=1e-9, explore="rnd", seed=5
    )
    theirs, own = (load_file(run / "checkpoint.safetensors") for run in (line, tmp_path / "a"))
    for name in "model/trunk.0.weight", "model/head.weight":
        assert torch.allclose(theirs[name][:2], own[name][:2], atol=1e-6)
    with pytest.raises(wayword.InputError, match=r"cannot be started from: its observations are"):
        train(tmp_path / "b", init=line, task="gym:CartPole-v1")
    with pytest.raises(wayword.InputError, match="its hidden is the default"):
        train(tmp_path / "b", init=line, hidden=[8])


def test_eval_gives_worked_scores_beside_a_random_control(line, cli, tmp_path):
    flags = "--episodes", 200, "--greedy", "--per-episode", tmp_path / "rows.csv", "--json"
    scores = json.loads(cli("shape", "eval", line, *flags).out)
    policy, random = scores["policy"], scores["random"]
    assert (policy["episodes"], policy["win_rate"], policy["return"], policy["length"]) == (
        200,
        1,
        1,
        4,
    )
    assert policy["win_rate_interval"] == pytest.approx([200 / (200 + 1.96**2), 1], abs=1e-4)
    low, high = random["win_rate_interval"]
    assert low < 163 / 256 < high  # Four heads or more, in eight tosses.
    rows = list(csv.DictReader((tmp_path / "rows.csv").read_text().splitlines()))
    assert sum(int(row["win"]) for row in rows[200:]) / 200 == random["win_rate"]
    assert [row["seed"] for row in rows[:200]] == [row["seed"] for row in rows[200:]]
    assert (policy["return_interval"], len(random["return_interval"])) == (None, 2)
    fewer = cli("shape", "eval", line, "--episodes", 2, "--per-episode", tmp_path / "rows.csv")
    assert (fewer.code, "198 would be lost" in fewer.err) == (2, True)

    longer = wayword.evaluate_shaping(line, episodes=2, greedy=True, env_args={"size": 9})
    assert longer["policy"]["win_rate"] == 0
    other = cli("shape", "eval", line, "--task", "gym:CartPole-v1")
    assert other.code == 2
    assert "cannot act in gym:CartPole-v1: its observations are" in other.err


def test_eval_does_not_import_the_reward(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "gone.py").write_text("def reward(*transition):\n    return 0.0\n")
    train(tmp_path / "run", reward="gone:reward")
    (tmp_path / "gone.py").unlink()
    del sys.modules["gone"]
    assert wayword.evaluate_shaping(tmp_path / "run", episodes=2)["policy"]["win_rate"] is None


def test_loggers_get_each_row_without_the_metrics_that_have_no_value(tmp_path):
    rows = []
    options = {"callback": rows.append, "tensorboard": True}
    train(tmp_path, options, success="home", env_args={"size": 99}, rollout=4, steps=48)
    assert [(row["step"], "win_rate" in row) for row in rows] == [
        (16, False),
        (32, True),
        (48, True),
    ]
    assert "intrinsic_reward" not in rows[-1]
    assert [
        json.loads(line) for line in (tmp_path / "metrics.jsonl").read_text().splitlines()
    ] == rows
    events = EventAccumulator(str(tmp_path / "tensorboard")).Reload()
    assert [(e.step, e.value) for e in events.Scalars("episode_length")] == [(32, 8), (48, 8)]
