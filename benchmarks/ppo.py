"""The speed of our PPO beside Stable-Baselines3's, on one core each.

    python benchmarks/ppo.py CASE... [--steps N] [--rnd] [--float32] [--no-cache] [--init RUN]
        [--checkout DIR]

All sides get the same observations, network, batch and epochs, and a room gets rule 1. Each run is
a fresh process with empty caches, timed in processor seconds from building its environments to its
end. The other libraries step a room on the plain emulator. SBX is timed too where it is installed
and has the network. Peak memory needs Linux or macOS.
"""

import argparse
import json
import os
import sys
import time
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import gymnasium as gym
import numpy as np
from measure import measured

import wayword

ROOM = {"reward": "rule1"}
PIXELS = {"envs": 16, "epochs": 3, "learning_rate": 3e-4}
CASES = {
    "a1": ROOM | {"task": "montezuma/a1", "steps": 102_400},
    "a2": ROOM | {"task": "montezuma/a2", "steps": 102_400},
    "a1-pixels": ROOM | {"task": "montezuma/a1", "obs": "pixels", "steps": 30_720},
    "a2-pixels": ROOM | {"task": "montezuma/a2", "obs": "pixels", "steps": 30_720},
    "noise": PIXELS | {"task": "ppo:Noise", "steps": 5120},
    "cartpole": {"task": "gym:CartPole-v1", "steps": 102_400},
    "hopper": {"task": "gym:Hopper-v5", "steps": 102_400},
}


class Noise(gym.Env):
    """Frames that never repeat."""

    observation_space = gym.spaces.Box(0, 255, (4, 84, 84), np.uint8)
    action_space = gym.spaces.Discrete(8)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.step(0)[0], {}

    def step(self, action):
        frames = self.np_random.integers(256, size=(4, 84, 84), dtype=np.uint8)
        return frames, float(action == 0), self.np_random.random() < 0.01, False, {}


def ours(given, **options):
    with TemporaryDirectory() as folder:
        settings = wayword.ShapeSettings(**given)
        return wayword.train(settings, folder, device="cpu", pictures=False, **options)["steps"]


def theirs(given, library):
    import torch
    from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
    from stable_baselines3.common.vec_env import DummyVecEnv

    from wayword.ppo.encoders import mlp
    from wayword.ppo.network import HIDDEN

    class SharedTrunk(BaseFeaturesExtractor):
        def __init__(self, space):
            super().__init__(space, hidden[-1])
            self.trunk = mlp(space.shape[0], *hidden)

        def forward(self, observations):
            return self.trunk(observations)

    torch.set_num_threads(1)
    settings = wayword.ShapeSettings(**given).completed()
    hidden, task = list(HIDDEN[settings.critic]), settings.task
    if task.startswith("montezuma/"):
        options = {"obs": settings.obs, "cache_megabytes": 0}
        envs = DummyVecEnv([lambda: wayword.make_env(task, **options)] * settings.envs)
        envs = wayword.add_reward(envs, settings.reward, task=task)
    else:
        make = Noise if task == "ppo:Noise" else lambda: gym.make(task.removeprefix("gym:"))
        envs = DummyVecEnv([make] * settings.envs)
    has_pixels = len(envs.observation_space.shape) == 3
    network = {} if has_pixels else {"net_arch": hidden}
    if library.__name__ != "sbx" and settings.critic == "shared" and not has_pixels:
        network = {"features_extractor_class": SharedTrunk, "net_arch": []}
    model = library.PPO(
        "CnnPolicy" if has_pixels else "MlpPolicy",
        envs,
        learning_rate=settings.learning_rate,
        n_steps=settings.rollout,
        batch_size=settings.envs * settings.rollout // settings.minibatches,
        n_epochs=settings.epochs,
        clip_range=settings.clip,
        ent_coef=settings.entropy,
        policy_kwargs=network,
        seed=settings.seed,
        device="cpu",
    )
    return model.learn(settings.steps).num_timesteps


def timed(library, given, options):
    """Steps for each second of processor time. No side is timed for its imports."""
    import stable_baselines3  # noqa: F401
    import torch._dynamo  # noqa: F401

    import wayword.experiments.jobs.navigation
    import wayword.ppo.train  # noqa: F401

    module = __import__(library)
    began = time.process_time()
    steps = ours(given, **options) if library == "wayword" else theirs(given, module)
    return steps / (time.process_time() - began)


def compare(case, asked):
    given = {"reward": "none", "explore": "none"} | CASES[case]
    given["steps"], has_pixels = asked.steps or given["steps"], "pixels" in case or case == "noise"
    sides = {"Stable-Baselines3": ("stable_baselines3", given, {}), "ours": ("wayword", given, {})}
    if asked.rnd:
        sides["ours, with RND"] = "wayword", given | {"explore": "rnd"}, {}
    if asked.float32 and has_pixels:
        sides["ours, in float32"] = "wayword", given, {"bfloat16": False}
    if asked.no_cache:
        sides["ours, with no cache"] = "wayword", given, {"cache_megabytes": 0}
    if asked.init:
        sides["ours, from a trained agent"] = "wayword", given | {"init": asked.init}, {}
    if find_spec("sbx") and not has_pixels:
        sides["SBX"] = "sbx", given, {}
    if asked.checkout:
        sides[asked.checkout] = sides["ours"]
    baseline = None
    for name, side in sides.items():
        path = [Path(name, "src")] if name == asked.checkout else []
        path = os.pathsep.join(map(str, [*path, os.environ.get("PYTHONPATH", "")]))
        with TemporaryDirectory() as cache:
            variables = f"PYTHONPATH={path}", f"WAYWORD_CACHE={cache}"
            result = measured("env", *variables, sys.executable, __file__, "--", json.dumps(side))
        speed = float(result.output)
        baseline = baseline or speed
        figures = f"{speed:,.0f} steps a second, {speed / baseline:.2f}x, {result.megabytes:.0f} MB"
        print(f"{case}, {name}: {figures}", flush=True)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--"]:
        print(timed(*json.loads(sys.argv[2])))
        sys.exit()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+", choices=CASES)
    parser.add_argument("--steps", type=int, help="in place of each case's own")
    parser.add_argument("--rnd", action="store_true", help="also time ours with RND")
    parser.add_argument("--float32", action="store_true", help="also time ours without bfloat16")
    parser.add_argument("--no-cache", action="store_true", help="also time ours on the emulator")
    parser.add_argument("--init", help="also time ours from this trained run, on its frames")
    parser.add_argument("--checkout", help="also time the wayword that is cloned in this folder")
    asked = parser.parse_args()
    for case in asked.cases:
        compare(case, asked)
