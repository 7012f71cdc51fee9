"""The return that our PPO's defaults reach in MuJoCo, beside Stable-Baselines3's with VecNormalize.

    python benchmarks/control.py [--envs ID...] [--seeds N...] [--steps N] [--sides ours theirs]

Each trained policy samples its actions in 30 fresh episodes, and then takes its likeliest in 30.
"""

import argparse
import time
from tempfile import TemporaryDirectory

import numpy as np
import torch

import wayword

EPISODES = 30
EVALUATION_SEED = 10_000


def ours(env, seed, steps):
    settings = wayword.ShapeSettings(task=f"gym:{env}", reward="none", steps=steps, seed=seed)
    with TemporaryDirectory() as run:
        wayword.train(settings, run, device="cpu", pictures=False)
        options = {"episodes": EPISODES, "seed": EVALUATION_SEED}
        scores = (wayword.evaluate_shaping(run, greedy=each, **options) for each in (False, True))
        return [score["policy"]["return"] for score in scores]


def theirs(env, seed, steps):
    from stable_baselines3 import PPO
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.evaluation import evaluate_policy
    from stable_baselines3.common.vec_env import VecNormalize

    envs = VecNormalize(make_vec_env(env, seed=seed))
    model = PPO("MlpPolicy", envs, seed=seed, device="cpu").learn(steps)
    envs.training = False
    envs.seed(EVALUATION_SEED)
    return [evaluate_policy(model, envs, EPISODES, each)[0] for each in (False, True)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--envs", nargs="+", default=["Hopper-v5", "HalfCheetah-v5"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--steps", type=int, default=500_000)
    parser.add_argument(
        "--sides", nargs="+", choices=["ours", "theirs"], default=["ours", "theirs"]
    )
    asked = parser.parse_args()
    torch.set_num_threads(1)
    for env in asked.envs:
        for side in asked.sides:
            returns = []
            for seed in asked.seeds:
                began = time.process_time()
                returns.append({"ours": ours, "theirs": theirs}[side](env, seed, asked.steps))
                seconds = time.process_time() - began
                print(
                    f"{env}, {side}, seed {seed}: {np.round(returns[-1])}, {seconds:.0f} s",
                    flush=True,
                )
            sampled, greedy = np.mean(returns, axis=0)
            print(f"{env}, {side}: {sampled:.0f} sampled, {greedy:.0f} greedy", flush=True)
