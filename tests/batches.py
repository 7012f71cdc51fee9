"""Users' batches of environments, of each kind."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize


class Count(gym.Env):
    """It counts its steps, and rewards each with 1. Every other episode ends, and wins, at 2.

    The others are cut off at 3.
    """

    observation_space = spaces.Box(0, 9, (1,))
    action_space = spaces.Discrete(2)
    episodes = 0

    def reset(self, *, seed=None, options=None):
        self.count, self.episodes = 0, 1 if seed is not None else self.episodes + 1
        return np.float32([0]), {}

    def step(self, action):
        assert self.count < 3
        self.count += 1
        wins = self.count == 2 and self.episodes % 2 == 0
        return np.float32([self.count]), 1.0, wins, self.count == 3, {"success": wins}


class Cue(gym.Env):
    """One step, in which the agent must repeat two cues that lie far from 0."""

    observation_space = spaces.Box(0, 100, (2,))

    def __init__(self, actions="MultiDiscrete"):
        self.action_space = {
            "MultiDiscrete": spaces.MultiDiscrete([3, 2], dtype=np.int16, start=[-1, 0]),
            "MultiBinary": spaces.MultiBinary((1, 2)),
        }[actions]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue = self.np_random.integers(2, size=2)
        return np.float32(50 + self.cue), {}

    def step(self, action):
        assert action in self.action_space
        right = action.ravel() == self.cue
        return np.float32(50 + self.cue), float(right.sum()), True, False, {"success": right.all()}


def make(kind, env=Count, size=2):
    """`kind` is an autoreset mode, `VecEnv`, `VecNormalize` or `NormalizeObservation`."""
    if kind.startswith("Vec"):
        envs = DummyVecEnv([env] * size)
        return VecNormalize(envs) if kind == "VecNormalize" else envs
    if kind == "NormalizeObservation":
        wrappers = gym.wrappers.vector
        return wrappers.NormalizeReward(wrappers.NormalizeObservation(make("NEXT_STEP", env, size)))
    return SyncVectorEnv([env] * size, copy=False, autoreset_mode=AutoresetMode[kind])


def cues(kind):
    return make(kind, Cue, 8)


def cartpoles(mode="NextStep"):
    """Gymnasium's own batch, which has no single environment inside."""
    envs = gym.make_vec("CartPole-v1", 8, vectorization_mode="vector_entry_point")
    envs.metadata = {"autoreset_mode": mode} if mode else {}
    return envs


def mislabelled(kind, said):
    envs = make(kind)
    step, reset = envs.step, envs.reset
    outer = gym.vector.VectorEnv()
    vars(outer).update({k: v for k, v in vars(envs).items() if k.endswith(("space", "num_envs"))})
    outer.metadata, outer.step = {"autoreset_mode": AutoresetMode[said]}, step
    outer.reset = lambda seed=None, options=None: reset(seed=seed)
    return outer


def worded():
    envs = make("NEXT_STEP")
    envs.single_action_space = spaces.Text(3)
    return envs


MADE = []


def recorded():
    MADE.append(make("NEXT_STEP"))
    return MADE[-1]
