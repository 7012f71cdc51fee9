"""The learner in memory, with no run folder."""

import random

import gymnasium as gym
import numpy as np
import pytest
import torch

import wayword
from wayword.common.torch.checkpoint import digest
from wayword.ppo.learner import Learner
from wayword.rewards.task import load_task


class Slider(gym.Env):
    """Four steps, each rewarded by the action itself."""

    observation_space = action_space = gym.spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return np.float32([0]), {}

    def step(self, action):
        self.steps += 1
        return np.float32([self.steps / 4]), action[0], self.steps == 4, False, {}


class Opposite:
    def begin(self, rows, info):
        pass

    def __call__(self, transitions):
        return -1000 * transitions.reward


def new(**given):
    given = {"envs": 8, "rollout": 15, "epochs": 4, "minibatches": 2, "learning_rate": 0.01} | given
    settings = wayword.ShapeSettings(task=Slider, reward="none", **given).completed()
    return Learner(load_task(settings), settings, signals={"objective": Opposite()})


def action(policy):
    return policy.act([0.5], greedy=True)[0]


def test_it_trains_on_a_chosen_signal_and_goes_on_with_another(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    learner, states = new(), (torch.get_rng_state(), random.getstate())
    early = list(learner.learn(960, on="objective", every=240))
    later = list(learner.learn(2400, on="reward"))
    assert (len(early), len(later), learner.records.steps) == (4, 1, 3360)
    assert action(early[-1]) < -0.7 < 0.7 < action(later[0])
    assert not torch.equal(early[0].network.head.weight, early[1].network.head.weight)
    # The critic has learned the reward all along. The two signals are scaled alike.
    reward, objective = early[-1].network.predict({"vector": np.float32([[0]])})[0, -2:]
    assert reward == pytest.approx(-objective, rel=0.2)
    assert reward < -1
    assert torch.equal(states[0], torch.get_rng_state())
    assert (random.getstate(), list(tmp_path.iterdir())) == (states[1], [])
    with pytest.raises(wayword.InputError, match="unknown signal"):
        next(learner.learn(8, on="speed"))


def test_a_checkpoint_can_be_gone_on_from_many_times():
    def after(learner, on):
        return digest(next(learner.learn(240, on=on)).network.state_dict())

    learner = new(explore="rnd")
    after(learner, "objective")
    checkpoint, expected = learner.checkpoint(), after(learner, "reward")
    for other in learner, new(explore="rnd"), learner:
        other.restore(checkpoint)
        assert after(other, "reward") == expected
    learner.restore(checkpoint)
    assert after(learner, "objective") != expected


def test_the_defaults_follow_the_spaces():
    def completed(task, **given):
        return wayword.ShapeSettings(task=task, reward="none", **given).completed()

    continuous, discrete = completed("gym:Pendulum-v1"), completed("gym:CartPole-v1")
    assert (continuous.critic, discrete.critic) == ("separate", "shared")
    assert discrete.rate_at(10**6) == discrete.learning_rate
    annealed = completed("gym:Pendulum-v1", learning_rate=1.0, anneal_steps=100)
    assert [annealed.rate_at(step) for step in (0, 50, 900)] == pytest.approx([1, 0.55, 0.1])
