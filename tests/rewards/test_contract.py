"""However an environment is stepped, it and the reward receive the true transitions."""

import generated
import numpy as np
import pytest
from gymnasium.vector import SyncVectorEnv
from gymnasium.vector.utils import iterate
from stable_baselines3.common.vec_env import DummyVecEnv

import wayword

WAYS = "train", "single", "NextStep", "SameStep", "Disabled", "make_env", "VecEnv"
ADDED_BY_SB3 = {"TimeLimit.truncated", "terminal_observation"}


def train(case, out):
    small = {"envs": 3, "rollout": 8, "epochs": 1, "minibatches": 1, "steps": 48}
    settings = wayword.ShapeSettings(task="generated:Env", reward="generated:reward", **small)
    summary = wayword.train(settings, out, pictures=False, device="cpu")
    assert summary["final_environment_reward"] >= 2
    assert case.options == [None] * len(case.options)
    assert case.actions.contains(wayword.load(out).act(case.observations.sample()))


def step_single(case):
    env = wayword.add_reward(generated.Env(), case.reward)
    env.reset(seed=0)
    for _ in range(40):
        _, step_reward, terminated, truncated, info = env.step(case.actions.sample())
        assert (step_reward, type(step_reward)) == (2 + info["id"] / 4, float)
        if terminated or truncated:
            env.reset()


def step_vector(case, way):
    if way == "make_env":
        bare = wayword.make_env("generated:Env", 3, autoreset_mode="SameStep")
    else:
        case.as_reward = float  # Gymnasium's own batch takes nothing else.
        bare = SyncVectorEnv([generated.Env] * 3, autoreset_mode=way)
    env, total = wayword.add_reward(bare, case.reward), 0
    env.reset(seed=0)
    for _ in range(16):
        actions = np.array([case.actions.sample() for _ in range(3)])
        _, step_reward, terminated, truncated, _ = env.step(actions)
        assert all(map(case.actions.contains, iterate(env.action_space, actions)))
        total += step_reward.sum()
        if way == "Disabled" and (ended := terminated | truncated).any():
            env.reset(options={"reset_mask": ended})
    assert total == sum(2 + number / 4 for number in case.steps)


def step_vec_env(case):
    env, total = wayword.add_reward(DummyVecEnv([generated.Env] * 3), case.reward), 0
    env.seed(0)
    env.reset()
    for _ in range(16):
        total += env.step(np.array([case.actions.sample() for _ in range(3)]))[1].sum()
    assert total == sum(2 + number / 4 for number in case.steps)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("seed", range(12))
def test_the_environment_and_the_reward_are_handed_the_truth(seed, way, tmp_path, monkeypatch):
    case = generated.Variant(seed)
    case.actions.seed(seed)
    monkeypatch.setattr(generated, "CURRENT", [case])
    if way == "train":
        train(case, tmp_path)
    elif way == "single":
        step_single(case)
    elif way == "VecEnv":
        step_vec_env(case)
    else:
        step_vector(case, way)
    assert len(case.steps) > 24
    assert case.shown.keys() == case.steps.keys()
    for number, truth in case.steps.items():
        *shown, info = case.shown[number]
        info = {key: value for key, value in info.items() if key not in ADDED_BY_SB3}
        np.testing.assert_equal((*shown, info), truth)
        for action in truth[1], shown[1]:
            assert case.actions.contains(action)
            assert action.dtype == case.actions.dtype
