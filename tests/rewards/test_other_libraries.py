"""`add_reward` among the wrappers, buffers and batches of other libraries."""

import gymnasium as gym
import numpy as np
import pytest
import toys
from ale_py.vector_env import AtariVectorEnv
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from stable_baselines3 import DQN, HerReplayBuffer
from stable_baselines3.common.envs import BitFlippingEnv
from stable_baselines3.common.vec_env import DummyVecEnv, VecCheckNan, VecNormalize

import wayword
from wayword import InputError, add_reward

NOTHING = np.zeros(2, dtype=int)


def arrival(observation, action, after, info):
    return after[0]


def nearness(observation, action, after, info):
    return (after["achieved_goal"] == after["desired_goal"]).sum() / 8


def filled(env, policy="MlpPolicy", **options):
    small = {"buffer_size": 100, "learning_starts": 100, "policy_kwargs": {"net_arch": [4]}}
    return DQN(policy, env, seed=0, device="cpu", **small, **options).learn(24).replay_buffer


@pytest.mark.parametrize("outside", [lambda env: env, VecCheckNan])
def test_an_off_policy_learner_stores_the_reward_from_outside_vec_normalize(outside):
    env = add_reward(outside(VecNormalize(DummyVecEnv([toys.Counter]))), arrival)
    assert filled(env).rewards[:6, 0].tolist() == [1, 2, 3] * 2


@pytest.mark.parametrize("is_batch", [False, True])
def test_hindsight_replay_rewards_the_new_goal(is_batch):
    def buffer(copies_info, **settings):
        env = BitFlippingEnv(3, max_steps=3)
        env = add_reward(DummyVecEnv([lambda: env]) if is_batch else env, nearness, **settings)
        her = {"copy_info_dict": copies_info}
        options = {"replay_buffer_class": HerReplayBuffer, "replay_buffer_kwargs": her}
        return filled(env, "MultiInputPolicy", **options)

    with pytest.raises(InputError, match="'copy_info_dict': True"):
        buffer(False).sample(8)
    with pytest.raises(InputError, match="use a plain function with no repair"):
        buffer(True, repair=["once"]).sample(8)
    sample = buffer(True).sample(64)
    after = sample.next_observations
    same = (after["achieved_goal"] == after["desired_goal"]).sum(dim=1).numpy()
    assert sample.rewards[:, 0].tolist() == (same / 8 - (same < 3)).tolist()


def test_a_worker_that_writes_over_the_last_observation_is_refused_with_a_remedy():
    def rewards_of(env):
        try:
            env.reset()
            return [env.step(NOTHING)[1][0] for _ in range(6)]
        finally:
            env.close()

    def workers(make):
        return AsyncVectorEnv([make] * 2, autoreset_mode="SameStep")

    with pytest.raises(InputError, match="call add_reward on each environment"):
        rewards_of(add_reward(workers(toys.InPlace), arrival))
    assert rewards_of(workers(lambda: add_reward(toys.InPlace(), arrival))) == [1, 2, 3] * 2
    assert rewards_of(add_reward(workers(toys.Counter), arrival)) == [1, 2, 3] * 2

    def brightness(observation, action, after, info):
        return info["frame"][0, 0, 0]

    def drawn():
        return toys.Counter(render_mode="rgb_array")

    brightness.needs_frames = True
    with pytest.raises(InputError, match="call add_reward on each environment"):
        add_reward(bare := workers(drawn), brightness)
    bare.close()
    assert rewards_of(workers(lambda: add_reward(drawn(), brightness))) == [1, 2, 3] * 2


def test_rooms_that_reset_within_the_step_show_the_last_frame(monkeypatch):
    def last_frame(mode):
        def encode(observation, action, after, info):
            frames.append(info["frame"])
            return 0

        frames, encode.needs_frames = [], True
        env = wayword.make_env("montezuma/a1", 1, render=True, sticky=False, autoreset_mode=mode)
        env = add_reward(env, encode)
        env.reset(seed=0)
        assert [env.step(np.array([4]))[3][0] for _ in range(3)] == [False, False, True]
        return frames[-1]

    monkeypatch.setattr("wayword.envs.montezuma.episode.MAX_STEPS", 3)
    assert (last_frame("SameStep") == last_frame("NextStep")).all()


def test_a_batch_keeps_its_mode_when_its_metadata_is_shared():
    first = SyncVectorEnv([toys.Counter] * 2, autoreset_mode="SameStep")
    first.metadata["autoreset_mode"] = AutoresetMode.NEXT_STEP  # As a second batch may do.
    env = add_reward(first, arrival)
    env.reset()
    assert [env.step(NOTHING)[1][0] for _ in range(6)] == [1, 2, 3] * 2
    assert env.metadata["autoreset_mode"] is AutoresetMode.SAME_STEP


def test_every_step_of_ales_own_batch_is_rewarded():
    def pong(mode, **options):
        short = {"max_num_frames_per_episode": 12, "noop_max": 0, "use_fire_reset": False}
        return AtariVectorEnv("pong", 2, autoreset_mode=mode, **short, **options)

    def rewards_of(bare):
        env = add_reward(bare, lambda before, action, after, info: info["lives"] + after.mean())
        env.reset(seed=0)
        steps = [env.step(NOTHING) for _ in range(8)]
        assert sum(step[3][0] for step in steps) >= 2
        return [step[1][0] for step in steps]

    same, other = pong("SameStep"), pong("NextStep")
    same, other = rewards_of(same), [reward for reward in rewards_of(other) if reward]
    assert all(same)
    assert same[: len(other)] == other
    with pytest.raises(InputError, match="leave out batch_size"):
        add_reward(pong("NextStep", batch_size=1), arrival)


def seven(*transition):
    return 7


class Steps:
    def reset(self):
        self.count = 0

    def __call__(self, *transition):
        self.count += 1
        return self.count


def test_the_spec_makes_the_reward_again():
    def first_reward(env):
        env.reset(seed=0)
        return env.step(0)[1]

    for bare in gym.make("CartPole-v1"), wayword.make_env("gym:CartPole-v1"):
        named = add_reward(bare, seven)
        assert first_reward(gym.make(named.spec)) == 8
        assert first_reward(gym.make(EnvSpec.from_json(named.spec.to_json()))) == 8
    assert first_reward(gym.make(add_reward(bare, lambda *_: 7, replace=True).spec)) == 7
    counting = add_reward(bare, Steps())
    assert first_reward(counting) == first_reward(gym.make(counting.spec)) == 2
    assert (first_reward(gym.make(counting.spec)), counting.step(0)[1]) == (2, 3)


@pytest.mark.filterwarnings("ignore:.*different from the unwrapped")
def test_gymnasiums_checker_passes_a_level_with_a_rule():
    level = "babyai/BabyAI-GoToObjS4-v0"
    env = add_reward(wayword.make_env(level), "rule3", task=level)
    check_env(env, skip_render_check=True)
    again = gym.make(env.spec)
    again.reset(seed=0)
    assert again.step(0)[4]["shaping"] >= 0.5


def test_a_reward_may_return_its_number_in_an_array():
    env = add_reward(toys.Counter(), lambda before, action, after, info: after - before)
    env.reset()
    assert env.step(0)[1] == 1
