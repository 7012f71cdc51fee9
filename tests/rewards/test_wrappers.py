import gymnasium as gym
import numpy as np
import pytest
import toys
from gymnasium.vector import SyncVectorEnv
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv

import wayword
from wayword import InputError, add_reward

KINDS = "single", "NextStep", "SameStep", "Disabled", "VecEnv"
LEVEL = "babyai/BabyAI-OpenDoorsOrderN2Debug-v1"


def batch(kind, make):
    if kind == "single":
        return make()
    return (
        DummyVecEnv([make] * 2)
        if kind == "VecEnv"
        else SyncVectorEnv([make] * 2, autoreset_mode=kind)
    )


def rewards(kind, reward, steps=9, make=toys.Counter, **settings):
    """The first environment's rewards, without the steps that are only a reset."""
    env, found, ended = add_reward(batch(kind, make), reward, **settings), [], False
    env.reset()
    while len(found) < steps:
        _, step_reward, *flags, _ = env.step(0 if kind == "single" else np.zeros(2, dtype=int))
        if ended and kind == "NextStep":
            assert not step_reward.any()
        else:
            found.append(float(np.ravel(step_reward)[0]))
        ended = np.any(flags)
        if ended and kind in ("single", "Disabled"):
            env.reset(options={"reset_mask": np.ones(2, dtype=bool)})
    return found


def series(*values):
    """A reward that gives these values in turn."""
    return lambda observation, action, after, info: values[info["count"] - 1]


@pytest.mark.parametrize("kind", KINDS)
def test_no_reward_crosses_a_reset(kind):
    def code(observation, action, after, info):
        return 100 * observation[0] + 10 * after[0] + info["count"]

    assert rewards(kind, code) == [11, 122, 233] * 3
    assert rewards(kind, series(1, 3, 2), repair=["once"]) == [1, 2, 0] * 3
    assert rewards(kind, series(2, 4, 8), repair=["potential"], gamma=0.5) == [1, 0, -4] * 3
    timed_out = {"make": lambda: toys.Counter("truncated"), "repair": ["potential"], "gamma": 0.5}
    assert rewards(kind, series(2, 4, 8), **timed_out) == [1, 0, 0] * 3


@pytest.mark.parametrize("kind", KINDS)
def test_each_environment_has_its_own_reward_and_frames(kind):
    class Tally:
        needs_frames = True

        def reset(self):
            self.calls = 0

        def __call__(self, observation, action, after, info):
            self.calls += 1
            return 10 * self.calls + info["frame"][0, 0, 0]

    for reward in Tally, Tally():
        drawn = rewards(kind, reward, 6, lambda: toys.Counter(render_mode="rgb_array"))
        assert drawn == [11, 22, 33] * 2
    with pytest.raises(InputError, match="needs frames"):
        rewards(kind, Tally)


@pytest.mark.parametrize("kind", KINDS)
def test_a_batched_reward_is_called_once_a_step(kind):
    sizes = []

    def together(observations, actions, afters, infos):
        sizes.append(len(infos))
        return [info["count"] for info in infos]

    together.batched = True
    assert rewards(kind, together, 6) == [1, 2, 3] * 2
    assert sizes == [1 if kind == "single" else 2] * 6


@pytest.mark.parametrize("kind", KINDS)
def test_a_seed_goes_through(kind):
    env = add_reward(batch(kind, lambda: gym.make("CartPole-v1")), "env")

    def first(seed):
        if isinstance(env, VecEnv):
            env.seed(seed)
            return env.reset().tolist()
        return env.reset(seed=seed)[0].tolist()

    assert first(42) == first(42) == first(42) != first(43)


def test_repairs_on_a_plain_number_and_on_steps():
    assert rewards("single", series(-5, -3, -4), 3, repair=["once"]) == [0, 2, 0]
    scores = series(0.2, 0.9, 0.5)
    assert rewards("single", scores, 3, repair=["threshold"], threshold=0.5) == [0, 0.9, 0.5]
    with pytest.raises(InputError, match="order needs to know the instruction's steps"):
        rewards("single", series(1, 1, 1), repair=["order"])
    by_step = series([0, 5], [1, 5], [1, 5])
    by_step.steps = 2
    assert rewards("single", by_step, 3) == [5, 6, 6]
    assert rewards("single", by_step, 3, repair=["once"]) == [5, 1, 0]
    assert rewards("single", by_step, 3, repair=["once", "order"]) == [0, 1, 5]


def test_the_reward_is_added_to_the_environments_or_replaces_it():
    cartpole = {"make": lambda: gym.make("CartPole-v1"), "steps": 2}
    assert rewards("single", lambda *_: 0.5, **cartpole) == [1.5, 1.5]
    assert rewards("VecEnv", lambda *_: 0.5, replace=True, **cartpole) == [0.5, 0.5]
    assert rewards("NextStep", "env", repair=["once"], **cartpole) == [1, 0]


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (float("nan"), "NaN"),
        (np.float32("inf"), "NaN or infinity"),
        ([1.0, 2.0], r"the shape \(2,\); expected one number"),
        (None, "None; expected one number"),
        ("1", "'1'; expected one number"),
    ],
)
@pytest.mark.parametrize("kind", KINDS[::2])
def test_a_bad_value_is_named_with_its_step(kind, value, cause):
    with pytest.raises(InputError, match=f"at step 2 of an episode, returned {cause}"):
        rewards(kind, series(0.0, value))


def test_other_mistakes_are_named():
    for env, reward, settings, words in (
        (toys.Counter(), "rule1", {}, "give task="),
        (toys.Counter(), toys.staying, {"gama": 1}, "did you mean 'gamma'"),
        ("CartPole-v1", toys.staying, {}, "not a str"),
    ):
        with pytest.raises(InputError, match=words):
            add_reward(env, reward, **settings)


@pytest.mark.parametrize("kind", KINDS[:3] + KINDS[4:])
def test_rules_give_the_same_reward_through_every_wrapper(kind):
    def make():
        return wayword.make_env(LEVEL)

    actions = np.random.default_rng(0).choice([0, 1, 2, 2, 5], 150)
    found = []
    for env in make(), batch(kind, make):
        env, is_single, shaping = add_reward(env, "rule2", task=LEVEL), isinstance(env, gym.Env), []
        (env.seed(4), env.reset()) if isinstance(env, VecEnv) else env.reset(seed=4)
        for action in actions:
            _, step_reward, *flags, _ = env.step(action if is_single else np.full(2, action))
            shaping.append(float(np.ravel(step_reward)[0]))
            if any(np.ravel(flag)[0] for flag in flags):
                break
        found.append(shaping)
    assert found[1] == pytest.approx(found[0])
    assert sum(found[0]) >= 0.5


def test_stock_stable_baselines3_gets_other_advantages_and_learns_from_them():
    def trained(reward, steps):
        env = DummyVecEnv([toys.Corridor] * 4)
        env = add_reward(env, reward) if reward else env
        options = {"n_steps": 32, "batch_size": 128, "n_epochs": 4, "learning_rate": 0.01}
        return PPO("MlpPolicy", env, seed=0, device="cpu", **options).learn(steps)

    plain, shaped = (trained(reward, 1).rollout_buffer for reward in (None, toys.staying))
    assert (plain.actions == shaped.actions).all()
    assert (shaped.advantages - plain.advantages).mean() > 0.05
    assert trained(toys.staying, 1500).predict(1, deterministic=True)[0] == toys.STAY
