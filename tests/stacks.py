"""An environment that records its own steps, and the wrapper stacks that people put on one."""

import gymnasium as gym
import numpy as np
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv
from gymnasium.wrappers import vector
from stable_baselines3.common.vec_env import (
    DummyVecEnv,
    VecExtractDictObs,
    VecFrameStack,
    VecMonitor,
    VecNormalize,
    VecTransposeImage,
)

IMAGE = gym.spaces.Box(0, 255, (4, 6, 3), np.uint8)
NUMBERS = gym.spaces.Box(0, 255, (2,), np.float32)
SPACES = {"image": IMAGE, "numbers": NUMBERS, "dict": gym.spaces.Dict(image=IMAGE, numbers=NUMBERS)}


class Witness(gym.Env):
    """Three steps of random observations, each rewarded with 7.

    `info` holds the true transition.
    """

    action_space = gym.spaces.Box(-1, 1, (1,), np.float32)

    def __init__(self, kind="numbers"):
        self.observation_space = (
            gym.spaces.Dict(dict(SPACES[kind])) if kind == "dict" else SPACES[kind]
        )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.seen = 0, self.observation_space.sample()
        return self.seen, {}

    def step(self, action):
        before, self.seen, self.time = self.seen, self.observation_space.sample(), self.time + 1
        return self.seen, 7.0, self.time == 3, False, {"truth": text(before, action, self.seen)}


def text(*parts):
    return str(
        [{k: text(p[k]) for k in sorted(p)} if isinstance(p, dict) else p.tolist() for p in parts]
    )


def is_faithful(before, action, after, info):
    """Return 1 if the arguments are exactly what the environment took and returned, and else 0."""
    return float(text(before, action, after) == info["truth"])


def normalised(env):
    """Apply the wrappers that CleanRL puts on each environment."""
    env = gym.wrappers.NormalizeObservation(env)
    env = gym.wrappers.TransformObservation(env, np.tanh, env.observation_space)
    return gym.wrappers.ClipReward(gym.wrappers.NormalizeReward(env), -1, 1)


def dummy(kind="numbers"):
    return DummyVecEnv([lambda: Witness(kind)] * 2)


def sync(mode="NextStep", make=Witness):
    return SyncVectorEnv([make] * 2, autoreset_mode=mode)


VEC_ENVS = {
    "clipped": lambda: VecNormalize(dummy(), clip_obs=0.1, clip_reward=0.1),
    "stack round normaliser": lambda: VecFrameStack(VecNormalize(VecMonitor(dummy())), 2),
    "normaliser round stack": lambda: VecMonitor(VecNormalize(VecFrameStack(dummy(), 2))),
    "image": lambda: VecFrameStack(VecTransposeImage(dummy("image")), 2),
    "dict": lambda: VecFrameStack(VecNormalize(dummy("dict"), norm_obs_keys=["numbers"]), 2),
    "one key": lambda: VecExtractDictObs(dummy("dict"), "numbers"),
    "normalised copies": lambda: DummyVecEnv([lambda: normalised(Witness())] * 2),
}
GYMNASIUM = {
    "single": lambda: normalised(Witness()),
    "autoreset": lambda: gym.wrappers.Autoreset(Witness()),
    "next step": lambda: vector.NormalizeReward(vector.NormalizeObservation(sync())),
    "same step": lambda: vector.ClipReward(vector.NormalizeReward(sync("SameStep")), -1, 1),
    "disabled": lambda: vector.FlattenObservation(sync("Disabled", lambda: Witness("dict"))),
    "actions": lambda: vector.RescaleAction(
        vector.RecordEpisodeStatistics(sync()), *np.float32([[0], [9]])
    ),
    "listed": lambda: vector.DictInfoToList(sync("SameStep")),
    "workers": lambda: vector.NormalizeObservation(AsyncVectorEnv([Witness] * 2)),
    "normalised copies in a vector": lambda: sync("SameStep", lambda: normalised(Witness())),
}
STACKS = VEC_ENVS | GYMNASIUM


def run(env, name, steps=8):
    """Take random actions, reset as the stack needs, and return the result of each step."""
    env.reset()
    results, rows = [], 2 * (name in VEC_ENVS)
    for _ in range(steps):
        actions = [env.action_space.sample() for _ in range(rows)]
        results.append(step := env.step(np.array(actions) if rows else env.action_space.sample()))
        if name in ("single", "disabled") and np.any(step[2]):
            env.reset(options={"reset_mask": np.ones(2, dtype=bool)})
    env.close()
    return results
