"""A task whose environment has a normaliser of its own."""

import gymnasium as gym
import numpy as np
import pytest
from batches import Count

import wayword
from wayword.envs.normalisers import wrappers_of


class Watched(gym.ObservationWrapper):
    def observation(self, observation):
        SHOWN.append(observation[0])
        return observation


SHOWN = []


def normalised():
    return Watched(gym.wrappers.NormalizeObservation(Count()))


def counted(observation, action, next_observation, info):
    return float(10 * observation[0] + next_observation[0])


def all_counted(*columns):
    return list(map(counted, *columns))


def at_three(observation, action, next_observation, info):
    return next_observation[0] == 3


all_counted.batched = True


@pytest.mark.parametrize("reward", [counted, all_counted])
def test_functions_see_beneath_it_and_playing_starts_from_its_statistics(tmp_path, reward):
    given = {"task": normalised, "reward": reward, "success": at_three, "envs": 2, "rollout": 30}
    summary = wayword.train(wayword.ShapeSettings(steps=120, **given), tmp_path, pictures=False)
    assert (summary["final_shaping_reward"], summary["final_win_rate"]) == (1 + 12 + 23, 1)
    SHOWN.clear()
    assert wayword.load(tmp_path).play().success
    counts = np.arange(4)
    assert pytest.approx((counts - counts.mean()) / counts.std(), abs=0.07) == SHOWN


def test_the_audit_sees_beneath_it_and_leaves_the_environment_as_it_was():
    def checked(observation, action, next_observation, info):
        assert next_observation[0] == observation[0] + 1
        return 0.0

    env = normalised()
    before = wrappers_of(env)
    wayword.audit_reward(env, checked, at_three, calls=300)
    assert wrappers_of(env) == before
