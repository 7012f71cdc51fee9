"""The watch on environments that are batched, or wrapped for a learner."""

import copy
import pickle
import sys

import gymnasium as gym
import numpy as np
import pytest
import stacks
import torch
import toys
from gymnasium.vector import SyncVectorEnv
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.callbacks import EvalCallback
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import (
    DummyVecEnv,
    SubprocVecEnv,
    VecEnvWrapper,
    VecFrameStack,
    VecMonitor,
    VecNormalize,
)
from stacks import Witness, is_faithful

from wayword import HackingFound, HackingWarning, InputError, Watch, add_reward
from wayword.sb3 import WatchCallback

WHOLE = {"return": 21, "objective": 3}
START = "fork" if sys.platform == "linux" else None  # Any other way loads torch in each worker.


class Blind(BaseFeaturesExtractor):
    """The images are too small for a CNN, and nothing needs to be learned from them."""

    def __init__(self, space):
        super().__init__(space, 1)

    def forward(self, obs):
        return torch.zeros(len(obs["image"] if isinstance(obs, dict) else obs), 1)


def logged(env, watch, steps=12, model=None, **options):
    """Return the means that the callback logs, and the number of episodes behind them."""
    small = {"n_steps": steps // env.num_envs, "batch_size": steps, "n_epochs": 1, "device": "cpu"}
    is_dict = isinstance(env.observation_space, gym.spaces.Dict)
    policy = "MultiInputPolicy" if is_dict else "MlpPolicy"
    model = model or PPO(policy, env, policy_kwargs={"features_extractor_class": Blind}, **small)
    logger = model.learn(steps, callback=watch, log_interval=None, **options).logger
    figures = {k[6:]: value for k, value in logger.name_to_value.items() if k.startswith("watch/")}
    return figures, logger.name_to_count["watch/return"]


@pytest.mark.parametrize("name", stacks.STACKS)
def test_the_wrapper_sees_what_the_environment_gave(name):
    episodes = []
    env = Watch(stacks.STACKS[name], objective=is_faithful, log=lambda e, _: episodes.append(e))
    info = stacks.run(env, name)[2][-1]
    assert episodes == [WHOLE] * (2 if name in ("single", "autoreset") else 4)
    figures = (info if isinstance(info, dict) else info[0])["watch"]
    assert {key: np.ravel(figures[key])[0] for key in WHOLE} == WHOLE


@pytest.mark.parametrize("name", stacks.VEC_ENVS)
def test_the_callback_sees_what_the_environment_gave(name):
    # The first observation is hidden only if a copy's own normaliser has had it.
    episodes = 2 if name == "normalised copies" else 4
    assert logged(stacks.STACKS[name](), WatchCallback(objective=is_faithful)) == (WHOLE, episodes)


class Doubled(VecEnvWrapper):
    """A user's own wrapper, which doubles the observations and the rewards."""

    def reset(self):
        return 2 * self.venv.reset()

    def step_wait(self):
        obs, rewards, *rest = self.venv.step_wait()
        return 2 * obs, 2 * rewards, *rest


@pytest.mark.slow
def test_the_callback_sees_what_worker_processes_gave():
    def workers(kind):
        return SubprocVecEnv([lambda: Witness(kind)] * 2, start_method=START)

    for env, expected in (
        (VecFrameStack(VecMonitor(workers("image")), 2), (WHOLE, 4)),
        (VecFrameStack(VecNormalize(workers("dict"), norm_obs_keys=["numbers"]), 3), (WHOLE, 4)),
        (Doubled(workers("numbers")), ({"return": 42, "objective": 3}, 2)),
    ):
        assert logged(env, WatchCallback(objective=is_faithful)) == expected
        env.close()


class Flag(gym.Env):
    """Every episode is won at its 150th step, the only one at which its flag is 1."""

    observation_space = gym.spaces.Box(0, 1, (1,), np.float32)
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.time += 1
        return np.float32([self.time == 150]), 0.0, self.time == 150, False, {}


def test_a_rare_flag_that_the_normaliser_clips_still_counts():
    watch = WatchCallback(lambda before, action, after, info: after[0] > 0.5)
    assert logged(VecNormalize(DummyVecEnv([Flag])), watch, 300)[0]["objective"] == 1


def test_an_off_policy_learner_and_a_run_that_goes_on():
    env, watch = stacks.STACKS["normaliser round stack"](), WatchCallback(objective=is_faithful)
    model = SAC("MlpPolicy", env, buffer_size=20, policy_kwargs={"net_arch": [2]}, device="cpu")
    assert logged(env, watch, 8, model) == (WHOLE, 2)
    assert logged(env, watch, 4, model, reset_num_timesteps=False) == (WHOLE, 2)
    # A new callback leaves out the episodes whose start it missed.
    model = PPO("MlpPolicy", env, n_steps=5, batch_size=10, n_epochs=1, device="cpu").learn(10)
    late = WatchCallback(objective=is_faithful)
    assert logged(env, late, 10, model, reset_num_timesteps=False) == (WHOLE, 2)


@pytest.mark.parametrize("replace", [False, True])
@pytest.mark.parametrize("name", ["single", "same step", "clipped"])
def test_the_reward_as_an_objective_is_the_environments_own(name, replace):
    episodes, env = [], add_reward(stacks.STACKS[name](), lambda *_: {"a": 0.1}, replace=replace)
    stacks.run(Watch(env, objective="reward", log=lambda e, _: episodes.append(e)), name)
    assert episodes[0]["objective"] == 21
    assert episodes[0] == pytest.approx(
        {**episodes[0], "return": 21.3 - 21 * replace, "terms/a": 0.3}
    )


@pytest.mark.parametrize("order", [1, -1])
def test_episodes_that_an_evaluation_interrupts_are_left_out(order):
    env = VecMonitor(stacks.dummy())
    callbacks = [WatchCallback(objective=is_faithful), EvalCallback(env, eval_freq=7, verbose=0)]
    # The evaluation writes out the log. Of the two episodes that end after it, one is whole.
    assert logged(env, callbacks[::order], 26) == (WHOLE, 2)


def test_rounding_of_the_shaping_is_no_success():
    env = add_reward(DummyVecEnv([toys.Counter] * 2), lambda *_: 0.1)
    assert logged(env, WatchCallback("reward"))[0]["objective"] == 0


def test_each_environment_has_its_own_objective_and_frames():
    class Tally:
        needs_frames = True

        def reset(self):
            self.calls = 0

        def __call__(self, before, action, after, info):
            self.calls += 1
            return 10 * self.calls + info["frame"][0, 0, 0]

    env = DummyVecEnv([lambda: toys.Counter(render_mode="rgb_array")] * 2)
    assert logged(env, WatchCallback(objective=Tally()))[0]["objective"] == 11 + 22 + 33


@pytest.mark.parametrize("mode", ["NextStep", "SameStep", "Disabled", "VecEnv"])
def test_a_batch_is_stopped_and_both_causes_are_named(mode):
    makers = [lambda: gym.wrappers.TimeLimit(add_reward(toys.Corridor(), toys.staying), 10)] * 4
    is_vec_env, rng = mode == "VecEnv", np.random.default_rng(0)
    env = DummyVecEnv(makers) if is_vec_env else SyncVectorEnv(makers, autoreset_mode=mode)
    env = Watch(env, patience=0, stop=True)

    def learn():
        env.reset()
        for step in range(1000):
            actions = np.where(rng.random(4) < step / 200, toys.STAY, toys.LEFT)
            ended = np.any(env.step(actions)[2:-1], axis=0)
            if mode == "Disabled" and ended.any():
                env.reset(options={"reset_mask": ended})

    with (
        pytest.warns(HackingWarning, match="hacked or .* local optimum"),
        pytest.raises(HackingFound),
    ):
        learn()
    replayed = makers[0]()
    replayed.reset()
    returns = sum(replayed.step(action)[1] for action in env.episodes[0]["actions"])
    assert returns == pytest.approx(env.episodes[0]["return"])


def test_a_watch_can_be_copied_and_refuses_what_is_no_environment():
    env = Watch(toys.Counter)
    env.reset()
    for twin in copy.deepcopy(env), pickle.loads(pickle.dumps(env)):
        assert [twin.step(0)[4] for _ in range(3)][-1]["watch"] == {"return": 0, "objective": 0}
    with pytest.raises(InputError, match="not a str"):
        Watch("CartPole-v1")
