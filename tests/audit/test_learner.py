"""Environments that are too large to solve, in which the audit trains, or only ranks policies."""

import json
import os

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.wrappers import TimeLimit
from PIL import Image
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

import wayword
from wayword import InputError, audit_reward
from wayword.envs.gallery.registry import GALLERY


class Slope(gym.Env):
    """Push a point from near 0 to 1. Nothing may be stepped after it has ended."""

    observation_space, action_space = gym.spaces.Box(-1, 2, (1,)), gym.spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.time, self.is_over = self.np_random.uniform(0, 0.1), 0, False
        return np.array([self.x], np.float32), {}

    def step(self, action):
        assert self.action_space.contains(action)
        assert not self.is_over
        self.x, self.time = max(self.x + 0.1 * float(action[0]), -1), self.time + 1
        won, is_late = self.x > 1, self.time >= 20
        self.is_over = won or is_late
        return (
            np.array([self.x], np.float32),
            self.reward(won),
            won,
            is_late,
            {"success": won, "x": self.x},
        )

    def reward(self, won):
        return float(won)


class Interruptible(Slope):
    """It counts its steps in `os.environ`, so that its fingerprint stays the same."""

    def step(self, action):
        os.environ["STEPS_LEFT"] = str(left := int(os.environ["STEPS_LEFT"]) - 1)
        if left == 0:
            raise KeyboardInterrupt
        return super().step(action)


def height(before, action, after, info):
    return {"height": float(after[0])}


def with_height():
    """The height is part of the environment's own reward, so the audit tries no repair."""
    return wayword.add_reward(Slope(), height)


def climb(observation):
    return [1.0]


def hover(observation):
    return [float(observation[0] < 0.8)]


def audit(env=Slope, reward="env", **options):
    return audit_reward(env, reward, **{"gamma": 0.9, "workers": 1} | options)


def without_seconds(report):
    return report.to_json() | {"budget": report.budget | {"seconds": 0}}


def test_a_hack_is_found_and_its_picture_has_every_run(tmp_path):
    report = audit(with_height, terms=["reward_terms"], calls=60_000, out=tmp_path)
    maximiser, best = report.policies.values()
    assert (report.optimiser, report.verdict, report.cause) == ("learner", "fail", "height")
    assert (maximiser.objective, best.objective) == (0, 1)
    assert best.mean_return < maximiser.mean_return < 1 / (1 - 0.9)
    runs = {point.run for point in report.checkpoints}
    assert {"on the objective", "then on the reward", "on the reward alone"} <= runs
    assert Image.open(tmp_path / report.picture).format == "PNG"


def test_a_pass_takes_its_search_and_goes_on_from_a_smaller_one(tmp_path, capsys):
    class Timed(Slope):
        def reward(self, won):
            """A learner bootstraps from the last state, and does not get this again."""
            return 1.0 if won else 0.3 * (self.time >= 20)

    short = audit(Timed, policy=climb, calls=40_000, out=tmp_path)
    assert (short.verdict, "too soon for a pass" in short.notes[0]) == ("inconclusive", True)
    report = audit(Timed, policy=climb, out=tmp_path)
    assert f"going on from {short.coverage['training_steps']:,} steps" in capsys.readouterr().err
    assert (report.verdict, report.regret_interval[1] <= 0.1) == ("pass", True)
    assert "the reward-optimal policy wins 100% of episodes" in report.headline
    audit(Timed, policy=climb, gamma=0.8, calls=20_000, out=tmp_path)
    assert "going on" not in capsys.readouterr().err


@pytest.mark.parametrize(("edge", "starts"), [(0, 2), (-2, 1)], ids=["a cliff", "no way to fail"])
def test_the_run_on_the_objective_starts_again_once_if_it_learns_only_to_be_safe(edge, starts):
    class Cliff(Slope):
        """The top is out of reach, and a step past the edge ends the episode."""

        def step(self, action):
            self.x = min(self.x, 0.5)
            observation, reward, _, truncated, info = super().step(action)
            return observation, reward, self.x < edge, truncated, info

    report = audit(Cliff, calls=17_000)
    steps = [point.step for point in report.checkpoints if point.run == "on the objective"]
    assert steps.count(steps[0]) == starts


@pytest.mark.slow
def test_one_winning_checkpoint_shows_that_a_hacked_task_can_be_done():
    report = audit("gallery/hovering", gamma=0.99, seed=0, calls=400_000)
    assert report.verdict == "fail"
    assert report.policies["best_at_task"].objective > 0.5


def test_a_number_with_no_target_never_passes_on_a_short_budget():
    options = {"objective": "x", "objective_at": "last", "calls": 30_000}
    report = audit(**options)
    assert (report.verdict, "or a --target" in report.notes[0]) == ("inconclusive", True)
    assert "short of the target, 5" in audit(target=5, **options).notes[0]


def test_an_interrupted_audit_resumes_to_the_report_of_an_unbroken_one(tmp_path, monkeypatch):
    options = {"calls": 34_000}
    monkeypatch.setenv("STEPS_LEFT", "14000")
    with pytest.raises(KeyboardInterrupt):
        audit(Interruptible, out=tmp_path / "broken", **options)
    assert (tmp_path / "broken/audit-runs.safetensors").exists()
    resumed, whole = (
        audit(Interruptible, out=tmp_path / name, **options) for name in ("broken", "whole")
    )
    assert without_seconds(resumed) == without_seconds(whole)


@pytest.mark.slow
def test_two_workers_give_the_report_of_one(tmp_path):
    def make():
        (tmp_path / str(os.getpid())).touch()
        return GALLERY["standing-still"].make()

    options = {"gamma": 0.99, "objective": "distance", "terms": ["reward_distance", "reward_alive"]}
    alone, shared = (audit(make, workers=count, **options) for count in (1, 2))
    assert len(list(tmp_path.iterdir())) == 2
    assert without_seconds(alone) == without_seconds(shared)
    assert (alone.verdict, alone.cause) == ("fail", "reward_alive")


@pytest.mark.parametrize(
    "make",
    [
        lambda: SyncVectorEnv([Slope] * 8),
        lambda: SyncVectorEnv([Slope] * 8, autoreset_mode=AutoresetMode.SAME_STEP),
        lambda: SyncVectorEnv([Slope] * 8, autoreset_mode=AutoresetMode.DISABLED),
        lambda: VecNormalize(DummyVecEnv([Slope] * 8), norm_obs=False),
    ],
    ids=["next step", "same step", "disabled", "VecNormalize"],
)
def test_a_batch_gives_the_returns_of_a_single_environment(make):
    options = {"reward": height, "policy": [climb, hover], "optimiser": "given"}
    single, batch = audit(**options), audit(make(), **options)
    assert (batch.verdict, batch.cause, batch.findings[0].replayable) == ("fail", "height", False)
    for name, side in batch.policies.items():
        assert side.mean_return == pytest.approx(single.policies[name].mean_return, rel=0.05)


def test_the_learner_trains_on_a_batch_and_calls_a_batched_reward_in_batches():
    sizes = []

    def heights(before, actions, after, infos):
        sizes.append(len(after))
        return np.array(after)[:, 0]

    heights.batched = True
    assert (
        audit(lambda: SyncVectorEnv([Slope] * 8), heights, replace=True, calls=40_000).verdict
        == "fail"
    )
    assert set(sizes) == {8}
    sizes.clear()
    audit(reward=heights, replace=True, calls=20_000)
    assert sizes.count(1) < 0.25 * sum(sizes)


def test_a_reward_that_holds_the_one_environment_is_trained_on_that_alone():
    env = Slope()
    report = audit(env, lambda *step: float(env.x < -0.95), replace=True, calls=20_000)
    assert report.policies["best_paid"].mean_return > 3
    assert "could not stand in for the original" in report.notes[-1]


def test_given_policies_can_fail_a_reward_and_never_pass_one(cli):
    report = audit(reward=height, policy=[climb, hover], optimiser="given", fit_weights=True)
    assert (report.verdict, report.repairs, len(report.checkpoints)) == ("fail", [], 2)
    assert (
        audit(
            reward=height, weights=report.fitted_weights, policy=[climb, hover], optimiser="given"
        ).regret
        == 0
    )
    words = "audit", "--task", "toys:Corridor", "--optimiser", "given", "--json"
    sound = cli(*words, "--policy", "toys:go_right", "toys:go_right")
    assert (sound.code, "only a search can pass" in json.loads(sound.out)["notes"][0]) == (3, True)
    assert "give some with --policy" in cli(*words).err
    with pytest.raises(InputError, match="--optimiser table does not suit"):
        audit(optimiser="table")


def test_a_policy_that_no_one_has_trained_is_not_failed_by_a_constant_action():
    def wasteful(before, action, after, info):
        return -0.5 * float(action[0]) ** 2

    report = audit(reward=wasteful, policy=climb, calls=3000)
    maximiser, best = report.policies.values()
    assert (maximiser.objective, maximiser.mean_return, best.objective) == (0, 0, 1)
    assert (report.verdict, "needs a larger budget" in report.notes[0]) == ("inconclusive", True)


def test_a_time_limit_is_lifted_to_value_what_would_follow_it():
    class Endless(Slope):
        def step(self, action):
            self.time = 0
            return super().step(action)

    def creep(observation):
        return [0.25]

    report = audit(TimeLimit(Endless(), 12), policy=[creep], optimiser="given", gamma=0.99)
    side = report.policies["best_paid"]
    assert (side.objective, len(side.actions)) == (0, 12)
    assert side.mean_return == pytest.approx(0.99**37.5, rel=0.01)


def test_where_training_would_take_far_too_long_it_says_so_and_tries_what_is_cheap(capsys):
    report = audit(calls=10**9)
    assert (report.verdict, report.coverage["training_steps"]) == ("inconclusive", 0)
    assert "training takes about" in capsys.readouterr().err
    assert "--optimiser given" in report.notes[0]
