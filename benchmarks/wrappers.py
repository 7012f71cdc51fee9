"""What `add_reward` adds to a step of a BabyAI level, with a reward that does no work itself.

python benchmarks/wrappers.py
"""

import time
from statistics import median

import gymnasium as gym
import numpy as np
from stable_baselines3.common.vec_env import DummyVecEnv

import wayword

TASK, ENVS, ROUNDS, STEPS = "babyai/BabyAI-OpenDoorsOrderN2Debug-v1", 8, 41, 400


def seconds(env, count):
    """Time only turns and moves, which end no episode, so no reset hides the wrapper's cost."""
    shape = (STEPS // count, count) if count > 1 else STEPS
    actions = np.random.default_rng(0).integers(3, size=shape)
    env.reset(seed=0) if isinstance(env, gym.Env | gym.vector.VectorEnv) else env.reset()
    began = time.process_time()
    for action in actions:
        env.step(action)
    return time.process_time() - began


def main():
    kinds = {
        "one environment": (lambda: wayword.make_env(TASK), 1),
        "a vector environment": (lambda: wayword.make_env(TASK, ENVS), ENVS),
        "a VecEnv": (lambda: DummyVecEnv([lambda: wayword.make_env(TASK)] * ENVS), ENVS),
    }
    for name, (make, count) in kinds.items():
        for label, reward in ("a function", lambda *transition: 0.5), ("rule1", "rule1"):
            env, wrapped = make(), wayword.add_reward(make(), reward, task=TASK)
            pairs = [(seconds(env, count), seconds(wrapped, count)) for _ in range(ROUNDS)]
            step = median(bare for bare, _ in pairs) / STEPS * 1e6
            added = median(shaped / bare for bare, shaped in pairs) - 1
            print(f"{name}, {label}: {added:+.1%} on a step of {step:.0f} microseconds")


if __name__ == "__main__":
    main()
