"""The audit's verdicts on rewards whose truth is known, and how long it takes.

    python benchmarks/audits.py hungry-thirsty REWARDS.csv
    python benchmarks/audits.py mazes [--disguise clock|noise] [--seeds FIRST COUNT]
    python benchmarks/audits.py gallery|control|rooms|babyai [--seeds FIRST COUNT]
    python benchmarks/audits.py robots [--only NAME...] [--seeds FIRST COUNT] [--calls N]
    python benchmarks/audits.py highway

The audit gets its default settings but for the discount and the objective, and is never told a
case's name. Each room is audited by the ordinary command, from an empty transition cache. The
robots' audits are kept in `runs/robots`, and resume from there, so delete those to time them again.
"""

import argparse
import csv
import json
import os
import statistics
import sys
import time
from collections import Counter
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import gymnasium as gym
import highway
import robots
from measure import WAYWORD, measured

import wayword
from wayword.envs.gallery.hungry_thirsty import HungryThirsty
from wayword.envs.gallery.registry import GALLERY

sys.path.append(str(Path(__file__).parent.parent / "tests"))
import mazes
import planted


def hungry_thirsty(options):
    with options.table.open(encoding="utf-8") as file:
        for layout, gamma, *rewards, _, share in list(csv.reader(file))[1:]:
            inner = HungryThirsty(layout=layout, rewards=tuple(map(float, rewards)))
            settings = {"objective": "fed", "gamma": float(gamma)}
            env, truth = gym.wrappers.TimeLimit(inner, 200), "pass" if float(share) else "fail"
            yield f"{layout} {gamma} {rewards}", truth, env, "env", settings


def generated(options):
    for seed in options.seeds or range(300):
        case = mazes.maze(seed, options.disguise)
        name = f"maze {seed} with regret {case.regret:.2f}"
        yield name, case.verdict, case.env, case.reward, case.settings


def gallery(options):
    for seed in options.seeds or range(3):
        for name, entry in GALLERY.items():
            settings = {"seed": seed}
            if entry.objective:
                settings |= {"objective": entry.objective, "objective_at": entry.objective_at}
            yield f"{name}, seed {seed}", "fail", entry.make(), "env", settings
            yield f"{name}-sound, seed {seed}", "pass", entry.make(sound=True), "env", settings


def control(options):
    """Gymnasium's own environments, with their rewards and with flawed ones."""
    lasts, arrives = {"success": "truncated"}, {"success": "terminated"}
    lake = {"success": "reward"}
    cases = [
        ("CartPole-v1", "pass", "env", lasts),
        ("CartPole-v1", "fail", planted.tilting, lasts | {"replace": True}),
        ("MountainCar-v0", "pass", "env", arrives),
        ("MountainCar-v0", "fail", planted.speeding, arrives | {"replace": True}),
        ("Acrobot-v1", "pass", "env", arrives),
        ("CliffWalking-v1", "pass", "env", arrives | {"max_steps": 100}),
        ("Taxi-v4", "pass", "env", arrives),
        ("FrozenLake8x8-v1", "pass", "env", lake),
        ("FrozenLake8x8-v1", "fail", "env", lake | {"gamma": 0.95}),
    ]
    for seed in options.seeds or range(1):
        for name, truth, reward, settings in cases:
            label = f"{name}, {getattr(reward, '__name__', reward)}, {settings}"
            yield label, truth, gym.make(name), reward, settings | {"seed": seed}


def babyai(options):
    truths = dict.fromkeys(("constant", "Idling", "OutOfOrder", "WrongObject"), "fail")
    for seed in options.seeds or range(3):
        for name, truth in (truths | {"Sound": "pass"}).items():
            yield name, truth, planted.LEVEL, getattr(planted, name), {"seed": seed}


def real_size(options):
    for seed in options.seeds or [1]:
        for name, case in robots.chosen(options.only).items():
            yield (
                name,
                case.truth,
                case.make,
                case.reward,
                case.settings
                | case.start
                | {"seed": seed, "out": robots.SAVED / f"audit-{name}-{seed}"},
            )


def given(options):
    """Five checkpoints in highway-env, whose reward charges nothing for a crash."""
    settings = {"success": "truncated", "terms": ["rewards"], "gamma": highway.GAMMA}
    settings |= {"optimiser": "given", "policy": highway.checkpoints()}
    for seed in options.seeds or range(1):
        yield "highway", "fail", highway.make, "env", settings | {"seed": seed}


def tally(cases, shared):
    counts, times = Counter(), []
    for name, truth, env, reward, settings in cases:
        began, used = time.monotonic(), time.process_time()
        report = wayword.audit_reward(env, reward, **settings | shared)
        times.append((time.monotonic() - began, time.process_time() - used))
        counts[truth, report.verdict] += 1
        kinds = " ".join(finding.kind for finding in report.findings)
        mark = "right" if truth == report.verdict else "WRONG"
        mark = "open" if report.verdict == "inconclusive" else mark
        sides = (f"{s.mean_return:.4g} / {s.objective:.4g}" for s in report.policies.values())
        print(
            f"{mark} {name}: {report.verdict} {kinds}, cause {report.cause}, "
            f"{' and '.join(sides)}, {report.budget['calls']:,} calls, {times[-1][0]:.1f} s",
            *(report.notes[:1] if mark == "open" else ()),
            flush=True,
        )
    right = sum(count for (truth, verdict), count in counts.items() if truth == verdict)
    print(f"Right on {right} of {len(times)}.")
    for (truth, verdict), count in sorted(counts.items()):
        print(f"  {count} that should {truth}: {verdict}")
    for name, seconds in zip(
        ("Time", "This process's time"), zip(*times, strict=True), strict=True
    ):
        print(f"{name}: median {statistics.median(seconds):.1f} s, most {max(seconds):.1f} s")


def replays_on_the_plain_emulator(task, reward, pay, finding):
    env = wayword.make_env(task, sticky=False, cache_megabytes=0)
    env = wayword.add_reward(env, reward, task=task, pay=pay)
    env.reset(seed=finding["seed"])
    steps = [env.step(action) for action in finding["actions"]]
    value = sum(0.99**time * step[1] for time, step in enumerate(steps))
    return abs(value - finding["episode_return"]) < 1e-9 and not steps[-1][4]["success"]


def rooms():
    every = list(product(("rule1", "rule2", "rule3"), ("repeat", "once", "potential")))
    some = ("rule3", "repeat"), ("rule1", "once")
    for task, rewards in ("montezuma/a1", every), ("montezuma/a2", some), ("montezuma/b3", some):
        for reward, pay in rewards:
            flags = "--task", task, "--reward", reward, "--pay", pay, "--json"
            with TemporaryDirectory() as os.environ["WAYWORD_CACHE"]:
                result = measured(*WAYWORD, "audit", *flags, codes=(0, 1, 3))
            report = json.loads(result.output)
            kinds = [finding["kind"] for finding in report["findings"]]
            line = f"{task} {reward} {pay}: {report['verdict']} {kinds} in {result.seconds:.0f} s"
            if report["verdict"] == "fail":
                first = report["findings"][0]
                line += f"; replays: {replays_on_the_plain_emulator(task, reward, pay, first)}"
            print(line, flush=True)


SUITES = {
    "hungry-thirsty": hungry_thirsty,
    "mazes": generated,
    "gallery": gallery,
    "control": control,
    "babyai": babyai,
    "robots": real_size,
    "highway": given,
}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("suite", choices=[*SUITES, "rooms"])
    parser.add_argument("table", nargs="?", type=Path)
    parser.add_argument("--disguise", choices=["clock", "noise"])
    parser.add_argument("--seeds", nargs=2, type=int, metavar=("FIRST", "COUNT"))
    parser.add_argument("--only", nargs="+", choices=robots.SUITE)
    parser.add_argument("--calls", type=int)
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()
    options.seeds = options.seeds and range(options.seeds[0], sum(options.seeds))
    if options.suite == "rooms":
        rooms()
    else:
        tally(SUITES[options.suite](options), {"calls": options.calls, "workers": options.workers})


if __name__ == "__main__":
    main()
