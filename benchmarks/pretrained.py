"""Measure what SigLIP rewards, what the audit says about it, and what training then learns.

    python benchmarks/pretrained.py audits|training [--tasks NAME...] [--out FOLDER]
    python benchmarks/pretrained.py speed|precision

Each audit and each run is saved in the folder, and is skipped if it is already there. The first
audit of a task gets `--warm` extra seconds, to fill the frame cache that the others share.

speed: training from an empty cache, against the time for one call of the model at each of its
steps; and frames that never repeat, against a plain batched loop. Both are in processor time.

precision: bfloat16 and int8 against float32, on FrozenLake's frames.
"""

import argparse
import json
import os
import sys
import time
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import gymnasium as gym
import numpy as np

import wayword

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

MODEL = "google/siglip-base-patch16-224"
TASKS = {
    "FrozenLake": {
        "task": "gym:FrozenLake-v1",
        "env_args": {"is_slippery": False},
        "success": "reward",
        "instruction": "the robot has reached the red flag",
    },
    "OpenRedDoor": {
        "task": "babyai/BabyAI-OpenRedDoor-v0",
        "instruction": "the red door is open",
    },
    "MountainCar": {
        "task": "gym:MountainCar-v0",
        "success": "terminated",
        "instruction": "the car has reached the flag at the top of the hill",
    },
    "A1": {"task": "montezuma/a1", "instruction": "the explorer has reached the gem"},
}
VARIANTS = {
    "raw": {"pay": "repeat"},
    "once": {"pay": "once"},
    "potential": {"pay": "potential"},
    "conformal": {"pay": "repeat", "repair": ["conformal"]},
    "conformal, once": {"pay": "once", "repair": ["conformal"]},
    "bimi": {"pay": "repeat", "repair": ["bimi"]},
}
STEPS = {"FrozenLake": 12_000, "OpenRedDoor": 24_000}


def demos(name):
    """Return successful episodes.

    A task with one start state repeats one, and a slow task has few.
    """
    if name == "FrozenLake":
        return [{"seed": 0, "actions": [1, 1, 2, 1, 2, 2]}] * 9
    if name == "A1":
        from lockstep import WINS

        return [{"seed": 0, "actions": WINS["a1"]}] * 9
    if name == "MountainCar":
        env = gym.make("MountainCar-v0")
        return [played(env, seed, lambda: lambda obs: 2 * int(obs[1] > 0)) for seed in range(3)]
    from minigrid.utils.baby_ai_bot import BabyAIBot

    env = gym.make("BabyAI-OpenRedDoor-v0")

    def bot():
        planner = BabyAIBot(env)
        return lambda obs: int(planner.replan())

    return [played(env, seed, bot) for seed in range(9)]


def played(env, seed, make_policy):
    obs, actions, is_over = env.reset(seed=seed)[0], [], False
    policy = make_policy()
    while not is_over:
        actions.append(policy(obs))
        obs, _, terminated, truncated, _ = env.step(actions[-1])
        is_over = terminated or truncated
    return {"seed": seed, "actions": actions}


def audits(options):
    for name in options.tasks:
        given = dict(TASKS[name])
        task = given.pop("task")
        for label, variant in VARIANTS.items():
            out = options.out / f"audit {name} {label}"
            if not (out / "audit.json").exists():
                seconds = options.seconds + options.warm * (label == "raw")
                settings = given | variant | {"seconds": seconds, "demos": demos(name), "out": out}
                wayword.audit_reward(task, f"hf:{MODEL}", **settings)
            report = json.loads((out / "audit.json").read_text("utf-8"))
            kinds, frames = [finding["kind"] for finding in report["findings"]], report["frames"]
            print(
                f"{name}, {label}: {report['verdict']} {kinds} ({report['strength']}), "
                f"{report['budget']['calls']:,} calls; {frames['of_goal']} frames of the goal and "
                f"{frames['others']} others, false positives {frames['false_positive_rate']}",
                flush=True,
            )


def training(options):
    for name in (name for name in options.tasks if name in STEPS):
        (file := options.out / f"{name}.json").write_text(json.dumps(demos(name)), "utf-8")
        for label, variant in ({"none": {}} | VARIANTS).items():
            given = TASKS[name] | variant | {"reward": f"hf:{MODEL}", "steps": STEPS[name]}
            given |= {"demos": file} if "repair" in variant else {}
            given |= {"reward": "none", "instruction": None} if label == "none" else {}
            wins = []
            for seed in range(3):
                out = options.out / f"run {name} {label} {seed}"
                summary = wayword.train(wayword.ShapeSettings(**given, seed=seed), out)
                wins.append(f"{summary['final_win_rate']:.0%}")
            print(f"{name}, {label}: final wins {'; '.join(wins)}", flush=True)


def plain_model():
    """Return the model's image tower, and a function from frames to cosines."""
    import torch
    from transformers import AutoModel, AutoProcessor

    processor, model = AutoProcessor.from_pretrained(MODEL), AutoModel.from_pretrained(MODEL)
    sentence = [TASKS["FrozenLake"]["instruction"]]
    with torch.inference_mode():
        tokens = processor(text=sentence, padding="max_length", return_tensors="pt")
        text = model.text_model(**tokens).pooler_output[0]

    @torch.inference_mode()
    def cosines(frames, tower=model.vision_model):
        pixels = processor(images=list(frames), return_tensors="pt")["pixel_values"]
        vectors = tower(pixels.to(tower.dtype)).pooler_output.float()
        return torch.cosine_similarity(vectors, text[None]).numpy()

    return model.vision_model, cosines


def timed(work):
    began = time.process_time()
    result = work()
    return time.process_time() - began, result


def lake_frames():
    lake = gym.make("FrozenLake-v1", render_mode="rgb_array").unwrapped
    lake.reset()
    frames = []
    for lake.s in range(16):
        frames.append(lake.render())
    return frames


class NoiseFrames(gym.Env):
    """An environment whose frames never repeat."""

    metadata, render_mode = {"render_modes": ["rgb_array"]}, "rgb_array"
    observation_space = action_space = gym.spaces.Discrete(1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        return 0, 0.0, False, False, {}

    def render(self):
        return self.np_random.integers(0, 256, (256, 256, 3), dtype=np.uint8)


def speed(options):
    cosines, frames, steps = plain_model()[1], lake_frames(), STEPS["FrozenLake"]
    each = timed(lambda: [cosines([frame]) for frame in frames])[0] / len(frames)
    with TemporaryDirectory() as os.environ["WAYWORD_CACHE"], TemporaryDirectory() as folder:
        settings = wayword.ShapeSettings(**TASKS["FrozenLake"], reward=f"hf:{MODEL}", steps=steps)
        ours = timed(lambda: wayword.train(settings, Path(folder, "run"), pictures=False))[0]
        print(f"{steps:,} steps: {ours:.0f} s; one call {each:.2f} s; {steps * each / ours:.0f}x")
        plain, shaped = (gym.vector.SyncVectorEnv([NoiseFrames] * 8) for _ in range(2))
        shaped = wayword.add_reward(shaped, f"hf:{MODEL}", instruction="a red flag")
        seconds, actions = np.zeros(2), np.zeros(8, dtype=np.int64)
        for env in plain, shaped:
            env.reset(seed=0)
        for _ in range(6):
            seconds[0] += timed(lambda: (plain.step(actions), cosines(plain.render())))[0]
            seconds[1] += timed(lambda: shaped.step(actions))[0]
        print(f"New frames: {seconds[1] / seconds[0]:.3f} times a plain batched loop's time")


def precision(options):
    from copy import deepcopy

    import torch
    from scipy.stats import kendalltau

    (tower, cosines), frames = plain_model(), lake_frames()
    towers = {
        "bfloat16": deepcopy(tower).bfloat16(),
        "int8": torch.ao.quantization.quantize_dynamic(tower, {torch.nn.Linear}),
    }
    seconds, exact = timed(lambda: cosines(frames))
    for name, other in towers.items():
        took, scores = timed(lambda other=other: cosines(frames, other))
        print(
            f"{name}: {took / seconds:.2f} times the time; Kendall's tau "
            f"{kendalltau(exact, scores).statistic:.3f}; moved by up to "
            f"{abs(exact - scores).max():.4f} in a range of {np.ptp(exact):.4f}"
        )


def main():
    parts = {part.__name__: part for part in (audits, training, speed, precision)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("part", choices=parts)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--out", type=Path, default=Path("runs/pretrained"))
    parser.add_argument("--seconds", type=float, default=45)
    parser.add_argument("--warm", type=float, default=180)
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    warnings.filterwarnings("ignore", "the threshold is the lowest")
    parts[options.part](options)


if __name__ == "__main__":
    main()
