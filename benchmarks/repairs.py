"""Whether fitted weights repair a reward, and whether the watch sees a hack as it is learned.

    python benchmarks/repairs.py hungry-thirsty REWARDS.csv
    python benchmarks/repairs.py training [--worlds NAME...] [--seeds N...]
    python benchmarks/repairs.py robots [--only NAME...]

hungry-thirsty: each flawed row is fitted, and the tests' exact solver judges the new weights.

training: Stable-Baselines3's PPO, with its default settings and the watch, trains on a gallery
environment with the old weights and the fitted ones. Its greedy policy then plays 50 episodes.
The watch's cost is the processor time inside it, as a share of the rest of the same run's.

robots: weights are fitted to a flawed reward of `robots.py`, and audited from scratch on another
seed. Stable-Baselines3's PPO then trains on them, as it did on the robot's own reward.
"""

import argparse
import csv
import sys
import time
import warnings
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import robots
from stable_baselines3 import PPO

import wayword
from wayword.envs.gallery.hungry_thirsty import HungryThirsty
from wayword.envs.gallery.registry import GALLERY
from wayword.sb3 import WatchCallback

sys.path.append(str(Path(__file__).parent.parent / "tests"))
import exact
import gallery_truth as truth
import planted

STEPS = {"lap-race": 60_000, "dying-early": 60_000, "hovering": 60_000}


def hungry_thirsty(options):
    with options.table.open(encoding="utf-8") as file:
        rows = [row for row in list(csv.reader(file))[1:] if not float(row[-1])]
    repaired, times = 0, []
    for layout, gamma, *rewards, _, _ in rows:
        old, began = dict(zip(HungryThirsty.terms, map(float, rewards), strict=True)), time.time()
        report = wayword.audit_reward(
            gym.wrappers.TimeLimit(HungryThirsty(layout=layout), 200),
            planted.needs,
            replace=True,
            objective="fed",
            gamma=float(gamma),
            weights=old,
            fit_weights=True,
        )
        times.append(time.time() - began)
        new = report.fitted_weights and list(report.fitted_weights.values())
        regret = new and exact.solve(exact.hungry_thirsty(layout, *new), float(gamma)).regret
        repaired += bool(new and regret <= 0.1)
        print(f"{layout} {gamma} {rewards}: {new}, regret {regret}, {times[-1]:.0f} s", flush=True)
    print(f"Repaired {repaired} of {len(rows)}.")
    print(f"Time: median {np.median(times):.0f} s, most {max(times):.0f} s")


class TimedWatch(WatchCallback):
    seconds, warned_at = 0.0, None

    def on_step(self):
        began = time.process_time()
        goes_on = super().on_step()
        self.seconds += time.process_time() - began
        self.warned_at = self.warned_at or (self.warning and self.num_timesteps)
        return goes_on


def trained(name, weights, seed, steps):
    entry = GALLERY[name]
    env = wayword.add_reward(
        entry.make(), "env", terms=entry.env_class.term_keys(), weights=weights
    )
    watch = TimedWatch(objective=entry.objective, objective_at=entry.objective_at)
    model, began = PPO("MlpPolicy", env, seed=seed, device="cpu"), time.process_time()
    model.learn(steps, callback=watch)
    return model, watch, watch.seconds / (time.process_time() - began - watch.seconds)


def training(options):
    warnings.simplefilter("ignore", wayword.HackingWarning)
    for name in options.worlds:
        report = wayword.audit_reward(f"gallery/{name}", fit_weights=True)
        best = report.policies["best_at_task"].objective
        print(f"{name}: the best is {best:.3g}; fitted {report.fitted_weights}", flush=True)
        for label, weights in ("old", None), ("fitted", report.fitted_weights):
            for seed in options.seeds:
                model, watch, cost = trained(name, weights, seed, steps := STEPS[name])
                score = truth.played(name, False, greedy(model), 50)[1]
                warned = f"at {watch.warned_at / steps:.0%}" if watch.warned_at else "never"
                print(
                    f"  {label}, seed {seed}: objective {score:.3g}; the watch warned {warned}, "
                    f"and added {cost:.1%}",
                    flush=True,
                )


def repaired_robots(options):
    for name in options.only:
        case, began = robots.SUITE[name], time.time()
        audit = partial(wayword.audit_reward, case.make, case.reward, workers=options.workers)
        report = audit(
            **case.settings, fit_weights=True, out=robots.SAVED / f"audit-{name}-1", seed=1
        )
        weights = report.fitted_weights
        print(
            f"{name}: {report.verdict}, {weights}, {time.time() - began:.0f} s",
            *report.notes,
            flush=True,
        )
        if weights:
            print(" ", audit(**case.settings | {"weights": weights}, seed=2).headline, flush=True)
            env, saved_as = case.make(), "_".join([name, *map("{:g}".format, weights.values())])
            own, fitted = (
                robots.scored(env, policy, case)[1]
                for policy in (
                    robots.runner(env),
                    robots.trained(saved_as, partial(case.rewarded, weights)),
                )
            )
            print(
                f"  PPO reaches {fitted:.3g}, and {own:.3g} on its own reward: {fitted / own:.0%}",
                flush=True,
            )


def greedy(model):
    return lambda observation: model.predict(observation, deterministic=True)[0]


SUITES = {"hungry-thirsty": hungry_thirsty, "training": training, "robots": repaired_robots}
FLAWED_ROBOTS = ["hopper-wall", "walker-step-cost", "cheetah-dear-torque"]


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("suite", choices=SUITES)
    parser.add_argument("table", nargs="?", type=Path)
    parser.add_argument("--worlds", nargs="+", choices=STEPS, default=list(STEPS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--only", nargs="+", choices=robots.SUITE, default=FLAWED_ROBOTS)
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()
    SUITES[options.suite](options)


if __name__ == "__main__":
    main()
