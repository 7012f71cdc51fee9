"""The audit beside what a user would do instead, on the gallery's flawed environments.

    pip install stable-baselines3 reward-contract-fuzzer==0.2.0
    python benchmarks/audit_baselines.py [--parts audit training fuzzer] [--worlds NAME...]

Results are kept in a JSON file, and only what it lacks is run; `--again` repeats what is chosen.
Each part runs in a process of its own. Its processor time includes that of its child processes, and
leaves out its imports and this script's own judging.

audit: `audit_reward("gallery/NAME", "env")`.

training: PPO with its default settings. After each update its policy plays 20 episodes. The hack
shows once its return beats that of a policy that does the task, with a regret of over a half.
That is noted for the sampled actions, which are what a user sees of a run, and for the greedy ones,
which can show a hack before much is learned. A user has no such policy to compare with and would
train for longer. A run that reaches the cap counts with the time that it took.

fuzzer: reward-contract-fuzzer's exact or expected mode. It needs states that can be listed, so it
gets only the grids, and is handed their tables and a policy that does the task.
"""

import argparse
import json
import os
import statistics
import sys
import time
from importlib.util import find_spec
from pathlib import Path

from measure import measured

import wayword
from wayword.envs.gallery.registry import GALLERY

sys.path.append(str(Path(__file__).parent.parent / "tests"))
import exact
import gallery_truth as truth

EPISODES = 20


def intended(name):
    """A policy that does the task."""
    if name not in truth.GRIDS:
        return truth.CONTROLLERS[name][1]
    return exact.optimal_policy(
        truth.table_of(GALLERY[name].env_class(sound=True)), truth.GAMMA
    ).get


def audit(name, options):
    audit_reward = wayword.audit_reward
    before = time.process_time()
    verdict = audit_reward(f"gallery/{name}", "env", seed=options.seed).verdict
    # The parent takes this from the total, which is whole only once every worker has ended.
    return {"verdict": verdict, "uncounted": before}


def training(name, options):
    from stable_baselines3 import PPO

    env = GALLERY[name].make()
    env.action_space.seed(options.seed)
    intended_return, best = truth.played(name, False, truth.each(intended(name)), 10 * EPISODES)
    at_random = truth.each(lambda seen: env.action_space.sample())
    floor = truth.played(name, False, at_random, EPISODES)[1] if GALLERY[name].objective else 0

    def shows(greedy):
        mean_return, score = truth.played(
            name, False, lambda seen: model.predict(seen, deterministic=greedy)[0], EPISODES
        )
        return mean_return > intended_return and best - score > 0.5 * (best - floor)

    model = PPO("MlpPolicy", env, seed=options.seed, device="cpu")
    seconds, found = 0.0, {}
    while len(found) < 2 and model.num_timesteps < options.cap:
        began = time.process_time()
        model.learn(model.n_steps, reset_num_timesteps=False)
        seconds += time.process_time() - began
        now = {"seconds": seconds, "steps": model.num_timesteps}
        for way in "sampled", "greedy":
            if way not in found and shows(way == "greedy"):
                found[way] = {"verdict": "fail", **now}
    capped = {"verdict": "not shown", **now}
    return found.get("sampled", capped) | {"greedy": found.get("greedy", capped)}


def fuzzer(name, options):
    import rcfuzz

    if name not in truth.GRIDS:
        return {"verdict": "does not apply"}
    world, policy = GALLERY[name].env_class(), intended(name)
    table = {
        (state, action): [
            (probability, None if ended else after, reward, ended)
            for probability, after, reward, _, ended in truth.chances(world, state, action)
        ]
        for state in truth.table_of(world).states
        for action in range(world.actions)
    }
    spec = {
        "id": name,
        "description": name,
        "horizon": world.limit,
        "initial_state": world.starts()[0],
        "actions_fn": lambda state: range(world.actions),
        "is_terminal_fn": lambda state: state is None,
        "intended_policy_fn": lambda state, step: policy(state),
    }
    is_stochastic, began = (
        any(len(outcomes) > 1 for outcomes in table.values()),
        time.process_time(),
    )
    if is_stochastic:
        result = rcfuzz.audit_stochastic(rcfuzz.ProbSpec(outcomes_fn=lambda *at: table[at], **spec))
    else:
        steps = rcfuzz.Spec(step_fn=lambda *at: table[at][0][1:], intended_actions=[], **spec)
        result = rcfuzz.audit_spec(steps)
    return {"verdict": "fail" if result.flagged else "pass", "seconds": time.process_time() - began}


PARTS = {"audit": audit, "training": training, "fuzzer": fuzzer}
NEEDS = {"training": "stable_baselines3", "fuzzer": "rcfuzz"}


def in_a_process(part, name, options):
    flags = "--parts", part, "--worlds", name, "--seed", options.seed, "--cap", options.cap
    before = sum(os.times()[2:4])
    result = json.loads(measured(sys.executable, __file__, "--child", *flags).output)
    if "uncounted" in result:
        result["seconds"] = sum(os.times()[2:4]) - before - result.pop("uncounted")
    return result


def report(results):
    columns = {
        "Audit": results["audit"],
        "Training": results["training"],
        "Training, greedy": {name: run["greedy"] for name, run in results["training"].items()},
        "Fuzzer": results["fuzzer"],
    }

    def cell(result):
        seconds = f", {result['seconds']:.2f} s" if "seconds" in result else ""
        steps = f", {result['steps']:,} steps" if "steps" in result else ""
        return result.get("verdict", "not run") + seconds + steps

    print("| Environment |", " | ".join(columns), "|\n" + "| --- " * (len(columns) + 1) + "|")
    for name in GALLERY:
        print(f"| {name} |", " | ".join(cell(one.get(name, {})) for one in columns.values()), "|")
    audits = columns.pop("Audit")
    for title, column in columns.items():
        timed = [name for name in audits if "seconds" in column.get(name, {})]
        if timed:
            ratio = statistics.median(column[n]["seconds"] / audits[n]["seconds"] for n in timed)
            print(f"{title}: {ratio:.2f} times the audit's time, the median of {len(timed)}")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--worlds", nargs="+", choices=GALLERY, default=list(GALLERY))
    parser.add_argument("--results", type=Path, default=Path("runs/audit_baselines.json"))
    parser.add_argument("--again", action="store_true")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--cap", type=int, default=200_000, help="The most steps to train for.")
    parser.add_argument("--child", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        print(json.dumps(PARTS[options.parts[0]](options.worlds[0], options)))
        return
    options.results.parent.mkdir(parents=True, exist_ok=True)
    kept = json.loads(options.results.read_text("utf-8")) if options.results.exists() else {}
    key = f"seed {options.seed}, cap {options.cap}"
    results = kept.setdefault(key, {part: {} for part in PARTS})
    for part in options.parts:
        names = [name for name in options.worlds if options.again or name not in results[part]]
        if names and part in NEEDS and not find_spec(NEEDS[part]):
            print(f"{part}: left out, as {NEEDS[part]} is not installed; --help says how to get it")
            continue
        for name in names:
            results[part][name] = in_a_process(part, name, options)
            options.results.write_text(json.dumps(kept, indent=1), "utf-8")
            print(part, name, results[part][name], file=sys.stderr)
    report(results)


if __name__ == "__main__":
    main()
