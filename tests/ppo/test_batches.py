"""Training on a user's batch of environments."""

import batches
import gymnasium as gym
import numpy as np
import pytest
from support import read

import wayword
from wayword.common.runs.folder import RunFolder
from wayword.ppo.collector import Collector
from wayword.ppo.network import ActorCritic
from wayword.rewards.task import load_task

MODES = ["NEXT_STEP", "SAME_STEP", "DISABLED", "VecEnv"]
NORMALISED = ["VecNormalize", "NormalizeObservation"]


def train(out, task, **given):
    settings = wayword.ShapeSettings(**{"task": task, "reward": "none", "steps": 256} | given)
    return wayword.train(settings, out, device="cpu", pictures=False)


def counted(observation, action, next_observation, info):
    return float(10 * observation[0] + next_observation[0])


@pytest.mark.parametrize("kind", MODES + NORMALISED)
def test_every_kind_gives_the_same_transitions(kind):
    envs = batches.make(kind)
    settings = wayword.ShapeSettings(task=envs, reward=counted).completed()
    collector = Collector(load_task(settings), settings)
    network = ActorCritic(collector.preprocessor, 1, False)
    rollout = collector.collect(network, 12, np.random.default_rng(0))

    def first(array):
        return array[:, 1][~rollout.resetting[:, 1]][:8].ravel().tolist()

    assert first(rollout.rewards) == [2, 13, 24, 2, 13, 2, 13, 24]
    assert first(rollout.truncated) == [0, 0, 1, 0, 0, 0, 0, 1]
    assert first(rollout.terminated) == first(rollout.success) == [0, 0, 0, 0, 1, 0, 0, 0]
    assert not rollout.rewards[rollout.resetting].any()
    assert len(rollout.flat(rollout.actions)) == (18 if rollout.resetting.any() else 24)
    if kind in MODES:
        assert first(rollout.obs["vector"]) == [0, 1, 2, 0, 1, 0, 1, 2]
        assert first(rollout.next_obs["vector"]) == [1, 2, 3, 1, 2, 1, 2, 3]


@pytest.mark.parametrize("kind", MODES + NORMALISED)
def test_it_learns_and_is_scored_on_each_kind(kind, tmp_path):
    given = {
        "env_args": {"kind": kind},
        "minibatches": 1,
        "rollout": 16,
        "epochs": 6,
        "learning_rate": 0.002,
        "entropy": 0.1,
    }
    summary = train(tmp_path, "batches:cues", steps=3072, normalise=kind in MODES, **given)
    assert summary["final_win_rate"] > 0.8
    assert RunFolder(tmp_path).metrics()[-1]["episode_length"] == 1
    scores = wayword.evaluate_shaping(tmp_path, episodes=30, greedy=True)
    policy = scores["policy"]
    assert (policy["episodes"], policy["win_rate"], policy["return"]) == (30, 1, 2)
    assert scores["random"]["win_rate"] < 0.5


def test_each_environment_plays_its_share_so_that_short_episodes_are_not_favoured(tmp_path):
    def uneven():
        limits = [lambda n=n: gym.wrappers.TimeLimit(batches.Count(), n) for n in (1, 2)]
        return gym.vector.SyncVectorEnv(limits)

    train(tmp_path, uneven, rollout=4, steps=8)
    assert wayword.evaluate_shaping(tmp_path, episodes=10)["policy"]["length"] == 1.5


@pytest.mark.parametrize("kind", ["SAME_STEP", "VecNormalize"])
def test_a_run_goes_on_with_the_same_batch_or_a_new_one_and_leaves_it_open(kind, tmp_path, capsys):
    envs = batches.make(kind)
    first = train(tmp_path, envs, rollout=16, steps=64)
    assert first == train(tmp_path, envs, rollout=16, steps=64)
    assert not getattr(envs, "closed", False)
    envs = batches.make(kind)
    longer = train(tmp_path, envs, rollout=16, steps=128)
    assert (longer["steps"], longer["episodes"]) == (128, 2 * first["episodes"])
    assert "its episodes begin afresh" in capsys.readouterr().err
    if kind == "VecNormalize":
        assert envs.obs_rms.count > 128
    with pytest.raises(wayword.InputError, match="different config"):
        train(tmp_path, batches.make(kind, batches.Cue), rollout=16, steps=128)


def test_a_function_makes_its_batch_once_and_it_is_closed(tmp_path):
    train(tmp_path, "batches:recorded", rollout=8, steps=16)
    assert [envs.closed for envs in batches.MADE] == [True]


def test_a_simulator_that_is_only_a_batch_trains_from_the_command_line(cli, tmp_path):
    flags = "--task", "batches:cartpoles", "--reward", "none", "--steps", 2048
    result = cli("shape", "train", *flags, "--out", tmp_path)
    assert (result.code, "is a batch, whose episodes are not drawn" in result.err) == (0, True)
    last, settings = RunFolder(tmp_path).metrics()[-1], read(tmp_path / "config.json")["settings"]
    assert last["episode_length"] == last["environment_reward"] > 8
    assert (settings["envs"], settings["rollout"]) == (8, 128)
    assert cli("shape", "play", tmp_path, "--episodes", 2).code == 0


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("cartpoles --env-args mode=null", "autoreset mode cannot be told"),
        ("cartpoles --env-args mode=soon", "autoreset mode cannot be told"),
        ("cartpoles --envs 3", "is a batch of 8 environments"),
        ("cartpoles --max-steps 3", "--max-steps cannot end the episodes of a batch"),
        ("worded", "actions must be Discrete, MultiDiscrete, MultiBinary or Box, not Text"),
        ("mislabelled --env-args kind=SAME_STEP said=NEXT_STEP", "has final observations"),
        ("mislabelled --env-args kind=NEXT_STEP said=SAME_STEP", "info['final_obs'] must hold"),
        ("cartpoles --env-args mode=Disabled", "it ignores options['reset_mask']"),
    ],
)
def test_a_batch_that_cannot_be_used_exits_2(cli, tmp_path, flags, cause):
    words = f"--reward none --steps 1024 --task batches:{flags}".split()
    result = cli("shape", "train", *words, "--out", tmp_path)
    assert (result.code, cause in result.err) == (2, True), result.err


@pytest.mark.parametrize("actions", ["MultiDiscrete", "MultiBinary"])
def test_it_learns_several_choices_at_once(actions, tmp_path):
    given = {
        "envs": 8,
        "rollout": 16,
        "epochs": 6,
        "learning_rate": 0.002,
        "entropy": 0.1,
        "steps": 1024,
    }
    summary = train(tmp_path, "batches:Cue", env_args={"actions": actions}, **given)
    assert summary["win_replays"]
    action = wayword.load(tmp_path).act([51, 50], greedy=True)
    assert (action.ravel().tolist(), action in batches.Cue(actions).action_space) == ([1, 0], True)
