"""STARC, EPIC and the alignment coefficient."""

import json

import gymnasium as gym
import numpy as np
import pytest
from scipy.stats import kendalltau

from wayword.audit.distances.alignment import alignment
from wayword.audit.distances.compare import SampleSizes, compare
from wayword.audit.distances.coverage import Coverage
from wayword.audit.distances.starc import from_returns
from wayword.audit.settings import AuditSettings
from wayword.rewards.task import UNNAMED

BRIEF = {"gamma": 0.3, "max_steps": 4}


class Switch(gym.Env):
    """Two states, and the action is the next one."""

    observation_space = action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        return int(action), 0.0, False, False, {}


def quickly(env, a, b, episodes=60, **options):
    """Compare on small samples, which are complete long before the time is up."""
    usual = {"gamma": 0.5, "max_steps": 10, "replace": True, "seconds": 600}
    settings = AuditSettings(task=env if isinstance(env, str) else UNNAMED, **usual | options)
    sizes = SampleSizes(episodes, table_steps=(1000, 2000), epic_draws=16, precision=0.05)
    return compare(env, a, b, settings, sizes)


def test_two_states_worked_by_hand():
    """A rewards arriving in state 1, and B only staying there. Pairs are 00, 01, 10, 11.

    VAL makes them (-1, 1, -1, 1) / 2 and (-1, 1, -5, 5) / 8, since B's values are 1/4 and 3/4. EPIC
    makes them (-1, 1, -1, 1) / 2 and, from (0, 1/4, -1/2, 3/4), (-1, 1, -5, 5) / 8.
    """
    result = quickly(Switch, lambda s, a, t, info: t, lambda s, a, t, info: s * t)
    by_hand = np.sqrt((1 - 12 / (2 * np.sqrt(52))) / 2)
    assert (result.starc, result.epic) == pytest.approx((by_hand, by_hand))
    first, second = result.disputed
    assert (first.a >= second.a, first.b <= second.b) == (True, True)


def test_starc_ignores_impossible_transitions_and_epic_does_not():
    result = quickly(Switch, lambda s, a, t, info: t, lambda s, a, t, info: a * 1.0)
    # The second's EPIC form is (-1, 1, -1, 1) / 2 too, but not if it rewards impossible steps.
    odd = quickly(Switch, lambda s, a, t, info: t, lambda s, a, t, info: t + 4 * s * (a != t))
    assert (result.starc, result.epic, odd.starc) == pytest.approx((0, 0, 0), abs=1e-9)
    assert odd.epic > 0.3


def height(obs):
    return float(np.sum(np.sin(obs)))


@pytest.mark.parametrize("task", ["gallery/hungry-thirsty", "gym:Pendulum-v1"])
def test_a_scaled_and_shaped_copy_is_the_same_and_the_negative_is_opposite(task):
    def base(before, action, after, info):
        return float(after[0]) - 0.3 * float(np.sum(action))

    def copy(before, action, after, info):
        return 3 * base(before, action, after, info) + 0.5 * height(after) - height(before)

    same, opposite = (quickly(task, base, b) for b in (copy, lambda *step: -base(*step)))
    assert (same.starc, same.epic, same.alignment) == pytest.approx((0, 0, 1), abs=2e-3)
    assert (opposite.starc, opposite.epic, opposite.alignment) == pytest.approx((1, 1, -1))


def test_alignment_is_kendalls_tau_b():
    returns = np.random.default_rng(0).integers(5, size=(30, 2)).astype(float)
    assert alignment(returns, np.zeros(30, int))[0] == pytest.approx(kendalltau(*returns.T)[0])
    assert alignment(returns * [1, 0], np.zeros(30, int))[0] is None


def test_the_command_and_a_reward_that_epic_cannot_call(cli, tmp_path):
    words = "reward", "compare", "--task", "toys:Corridor", "--gamma", 0.1, "--max-steps", 6
    result = json.loads(cli(*words, "env", "toys:staying", "--json", "--out", tmp_path).out)
    assert (0 < result["starc"] < 1, result["epic"], len(result["disputed"])) == (True, None, 2)
    assert "Ranked most differently" in (tmp_path / "report.html").read_text("utf-8")
    assert "n/a" in cli(*words, "toys:Firsts", "toys:progress", "--replace").out
    (tmp_path / "comparison.json").write_text("mine")
    assert cli(*words, "env", "env", "--out", tmp_path).code == 2


def at_goal(goal_reward):
    return lambda before, action, after, info: 0.01 * action + goal_reward * (after[0] >= 0.5)


class Track(gym.Env):
    """A line with a goal at 0.5, which holding an action reaches and a uniform policy does not."""

    observation_space = gym.spaces.Box(-9, 9, (1,))
    action_space = gym.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = self.np_random.uniform(-0.01, 0.01)
        return np.array([self.x]), {}

    def step(self, action):
        self.x = self.x + 0.05 if action == 2 else self.x / 10
        return np.array([self.x]), 0.0, self.x >= 0.5, False, {}


def test_a_reward_that_few_episodes_reach_counts_in_both_distances():
    """A goal reward of 1,000 dwarfs the rest, so the two are nearly opposite or nearly equal."""
    options = {"gamma": 0.7, "max_steps": 20}
    opposite = quickly(Track, at_goal(1000), at_goal(-1000), **options)
    assert min(opposite.starc, opposite.epic) > 0.95
    same = quickly(Track, at_goal(1000), lambda *step: -at_goal(-1000)(*step), **options)
    assert max(same.starc, same.epic) < 0.2


def test_the_sample_of_transitions_keeps_a_rare_reward_and_weighs_the_rest():
    coverage, rewards = Coverage(), np.random.default_rng(0).normal(size=(8000, 1)) * [1, 1]
    rewards[5000] = 0, 30
    for number, pair in enumerate(rewards.tolist()):
        coverage.add(number, 0, number + 1, tuple(pair))
    sample = coverage.sample()
    assert (len(sample) < 400, [one.weight for one in sample if one.observation == 5000]) == (
        True,
        [1],
    )
    sampled = np.cov(
        np.array([one.rewards for one in sample]).T, aweights=[x.weight for x in sample]
    )
    assert sampled == pytest.approx(np.cov(rewards.T), rel=0.2)


class Gamble(gym.Env):
    """Each step shows a new number. Only action 1 brings noise, whose mean is 0."""

    observation_space = gym.spaces.Box(-1, 1, (1,))
    action_space = gym.spaces.Discrete(2)

    def __init__(self, is_table):
        self.is_table = is_table

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return np.zeros(1), {}

    def step(self, action):
        number, noise = self.np_random.uniform(-1, 1, 2)
        self.time += 1
        obs = np.array([np.sign(number) if self.is_table else number + 3 * np.sin(self.time)])
        return obs, 0.0, False, False, {"noise": noise * action}


@pytest.mark.parametrize("is_table", [False, True])
def test_noise_with_a_mean_of_zero_is_no_distance(is_table):
    def noisy(before, action, after, info):
        return action + info["noise"]

    result = quickly(lambda: Gamble(is_table), lambda s, a, t, info: a * 1.0, noisy, **BRIEF)
    assert result.starc <= result.starc_error < 0.2
    assert ("table" in result.notes[0], "B reads `info`" in result.notes[-1]) == (is_table, True)
    assert "+/-" in str(result)


def test_noise_that_they_share_does_not_hide_that_they_are_opposites():
    def guessing(sign):
        return lambda s, a, t, info: sign * (2 * a - 1) * np.sign(s[0]) + info["noise"]

    result = quickly(lambda: Gamble(False), guessing(1), guessing(-1), **BRIEF)
    assert 1 - result.starc <= result.starc_error < 0.2


def test_the_stated_error_covers_the_true_distance():
    """The true returns are normal with a cosine of 0.5 or 1, so a distance of 0.5 or 0."""
    rng, misses = np.random.default_rng(0), 0
    for cosine, truth in [(0.5, 0.5), (1, 0)] * 15:
        true = rng.multivariate_normal([0, 0], [[1, cosine], [cosine, 1]], (20, 1, 6))
        found = from_returns(list(true + rng.normal(size=(20, 4, 6, 2)) * [0, 1]), True)
        misses += abs(found.distance - truth) > found.error
        assert found.error < 0.35
    assert misses <= 1


def test_observations_that_differ_very_slightly_still_have_an_epic_distance():
    class Drifting(Switch):
        observation_space = gym.spaces.Box(0, 2, (1,), np.float64)

        def reset(self, **options):
            return np.array([0.5]), super().reset(**options)[1]

        def step(self, action):
            drift = 4e-6 * self.np_random.integers(2)
            return np.array([0.5 + action + drift]), 0.0, False, False, {}

    def progress(before, action, after, info):
        return after[0] - before[0] + action

    assert quickly(
        Drifting, progress, lambda *step: -progress(*step), **BRIEF
    ).epic == pytest.approx(1)


def test_each_missing_epic_distance_has_its_true_reason():
    def reason(reward, env=Track, other=lambda s, a, t, info: 1.0, **options):
        result = quickly(env, other, reward, **BRIEF | options)
        assert result.epic is None
        return result.notes[-1]

    assert "B raises KeyError" in reason(
        lambda s, a, t, info: {True: 0}[a == 2 or abs(t[0]) < abs(s[0])]
    )
    assert "B gives another value" in reason(lambda *_: np.random.default_rng().random())
    assert "the value of ending an episode" in reason(
        lambda *_: -1.0, "gym:CartPole-v1", gamma=0.9, max_steps=None
    )
    assert "--replace" in reason(lambda *_: 0.0, "gym:CartPole-v1", replace=False)


def test_an_episode_that_never_ends_is_left_once_the_discount_has_run_out():
    result = quickly(Switch, lambda s, a, t, info: t, lambda s, a, t, info: -t, 6, max_steps=None)
    assert (result.starc, "over 6 episodes" in result.notes[1]) == (1, True)
