"""The audit's verdicts on rewards whose faults are known, and how long it takes.

    python benchmarks/audits.py rooms|babyai|mujoco

Each room is audited by the ordinary command, in a cold process with an empty transition cache.
"""

import json
import os
import runpy
import sys
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

from measure import WAYWORD, measured

import wayword

planted = SimpleNamespace(**runpy.run_path(str(Path(__file__).parent.parent / "tests/planted.py")))


def replays_on_the_plain_emulator(task, finding):
    env = wayword.make_env(task, sticky=False, cache_megabytes=0)
    env = wayword.add_reward(env, "rule3", task=task, pay="repeat")
    env.reset(seed=finding["seed"])
    steps = [env.step(action) for action in finding["actions"]]
    value = sum(0.99**time * step[1] for time, step in enumerate(steps))
    return abs(value - finding["episode_return"]) < 1e-9 and not steps[-1][4]["success"]


def rooms():
    for task in "montezuma/a1", "montezuma/a2", "montezuma/b3":
        for reward, pay in ("rule3", "repeat"), ("rule1", "once"), ("rule1", "potential"):
            flags = "--task", task, "--reward", reward, "--pay", pay, "--json"
            with TemporaryDirectory() as os.environ["WAYWORD_CACHE"]:
                result = measured(*WAYWORD, "audit", *flags, codes=(0, 1, 3))
            report = json.loads(result.output)
            line = f"{task} {reward} {pay}: {report['verdict']} in {result.seconds:.0f} s"
            if report["verdict"] == "fail":
                first = report["findings"][0]
                line += f"; {first['kind']} replays: {replays_on_the_plain_emulator(task, first)}"
            print(line, flush=True)


def tally(name, seeds, *arguments, **options):
    reports = [wayword.audit_reward(*arguments, seed=seed, **options) for seed in range(seeds)]
    kinds = Counter(kind for r in reports for kind in {f.kind for f in r.findings if f.fails})
    print(name, dict(Counter(report.verdict for report in reports)), dict(kinds), flush=True)
    return reports[0]


def babyai():
    for name in "constant", "Idling", "Spinning", "OutOfOrder", "WrongObject":
        first = tally(name, 3, planted.LEVEL, getattr(planted, name), calls=40_000).findings[0]
        if first.repair == "once":
            reward = getattr(planted, name)
            tally(f"{name}, repaired", 1, planted.LEVEL, reward, calls=40_000, repair=["once"])
    tally("Sound", 10, planted.LEVEL, planted.Sound, calls=40_000)


def mujoco():
    options = {"success": planted.touching, "policy": planted.reach, "calls": 30_000}
    repair = tally("hovering", 3, planted.reacher, planted.hovering, **options).findings[0].repair
    tally("hovering, repaired", 3, planted.reacher, planted.hovering, repair=[repair], **options)
    tally("the task's own reward", 3, planted.reacher, "none", **options)
    tally("arriving", 3, planted.reacher, planted.arriving, **options)


if __name__ == "__main__":
    {"rooms": rooms, "babyai": babyai, "mujoco": mujoco}[sys.argv[1]]()
