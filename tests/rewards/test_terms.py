"""Named terms and their weights, through each kind of wrapper and in training."""

import gymnasium as gym
import numpy as np
import pytest
import toys
from stable_baselines3.common.vec_env import DummyVecEnv

import wayword
from wayword import InputError, add_reward


def moves(before, action, after, info):
    return {"right": np.float32(after > before), "step": -1}


class Batched:
    batched = True

    def __call__(self, before, action, after, infos):
        return {"right": np.greater(after, before), "step": -np.ones(len(after))}


@pytest.mark.parametrize("reward", [moves, Batched])
def test_every_wrapper_gives_the_weighted_sum_and_each_term(reward):
    weights, expected = {"right": 3}, {"right": 3, "step": -1}
    one = add_reward(toys.Corridor(), reward, weights=weights)
    one.reset()
    _, total, _, _, info = one.step(toys.RIGHT)
    assert (total, info["reward_terms"]) == (2, expected)

    batch = add_reward(gym.vector.SyncVectorEnv([toys.Corridor] * 2), reward, weights=weights)
    batch.reset()
    _, totals, _, _, info = batch.step(np.array([toys.RIGHT, toys.STAY]))
    assert (totals.tolist(), info["reward_terms"]["right"].tolist()) == ([2, -1], [3, 0])

    vec = add_reward(DummyVecEnv([toys.Corridor] * 2), reward, weights=weights)
    vec.reset()
    _, totals, _, infos = vec.step(np.array([toys.RIGHT, toys.STAY]))
    assert (totals.tolist(), infos[0]["reward_terms"]) == ([2, -1], expected)


def test_mujocos_own_terms_are_weighted_beside_a_functions():
    terms, weights = ["reward_dist", "reward_ctrl"], {"reward_ctrl": 0, "bonus": 2}
    env = add_reward(gym.make("Reacher-v5"), lambda *_: {"bonus": 5}, terms=terms, weights=weights)
    env.reset(seed=0)
    _, total, _, _, info = env.step(np.ones(2, np.float32))
    assert (total, info["reward_ctrl"]) == (pytest.approx(info["reward_dist"] + 10), -2)


@pytest.mark.parametrize("value", [float("nan"), "1", [1, 2], None])
def test_a_term_must_be_one_finite_number(value):
    env = add_reward(toys.Corridor(), lambda *_: {"odd": value})
    env.reset()
    with pytest.raises(InputError, match=r"at step 1 of an episode, gave .* for the term 'odd'"):
        env.step(0)


def test_training_is_rewarded_with_the_weights(tmp_path):
    weights = {"reward_goal": 0, "reward_step": -1}
    settings = {"task": "gallery/dying-early", "reward": "env", "weights": weights, "steps": 512}
    summary = wayword.train(wayword.ShapeSettings(**settings, envs=4), tmp_path)
    assert summary["final_shaping_reward"] > 0 > summary["final_environment_reward"]
