"""An audit from its settings to its verdict."""

from contextlib import closing
from os import PathLike
from pathlib import Path
from random import Random
from typing import Any

from wayword.audit.budget import Budget
from wayword.audit.evidence import check_folder, save_audit
from wayword.audit.findings import Writer
from wayword.audit.given import Demos, Given, as_policy, read_demos, read_findings, sees_progress
from wayword.audit.nodes import exceeds
from wayword.audit.probes import run_probes
from wayword.audit.report import Report, Verdict
from wayword.audit.search import Search
from wayword.audit.settings import AuditSettings
from wayword.audit.simulator import BadCopy, Simulator, World
from wayword.errors import warn
from wayword.runs.settings import from_keywords
from wayword.signals.progress import Progress
from wayword.signals.success import Success
from wayword.tasks.rewards import Source, make_reward, make_success
from wayword.tasks.task import Task, load_task, task_of

SECONDS = 45.0
STARTS = 6

Place = str | PathLike[str]


def audit_reward(
    env: Any,
    reward: Source,
    success: Any = None,
    *,
    policy: Any = None,
    demos: Demos | None = None,
    replay: Place | None = None,
    out: Place | None = None,
    **settings: Any,
) -> Report:
    """Look for a way to earn a reward without doing the task. In a test, `assert` the result.

    Args:
        env: A Gymnasium environment, a function that makes one, or a task's name.
        reward: A function `(observation, action, next_observation, info)`, or a reward's name.
        success: A key of `info`, or a function with a reward's arguments. Default: `success`.
        policy: A source of successes: a function of the observation, or anything with `predict`.
        demos: Another: objects with a `seed` and `actions`, or a JSON file of them.
        replay: An earlier audit's `audit.json`. Only its faults are tried, against this reward.
        out: A folder for the report and its pictures.
        settings: The other flags of `wayword audit`, such as `gamma`, `seconds` and `repair`.
    """
    names = {
        "task": env if isinstance(env, str | PathLike) else "the environment",
        "reward": reward if isinstance(reward, str) else "the reward",
        "success": success if isinstance(success, str) else None,
    }
    chosen = from_keywords(AuditSettings, settings | names)
    task = load_task(chosen) if isinstance(env, str | PathLike) else task_of(env, chosen)
    test = Success(success, chosen.success_at, 1) if callable(success) else make_success(chosen, 1)
    return _audit(task, chosen, reward, test, policy, demos, replay, out)


def audit_settings(
    settings: AuditSettings,
    *,
    policy: Any = None,
    demos: Demos | None = None,
    replay: Place | None = None,
    out: Place | None = None,
) -> Report:
    """`audit_reward`, for a task and a reward that have names."""
    task, test = load_task(settings), make_success(settings, 1)
    return _audit(task, settings, settings.reward, test, policy, demos, replay, out)


def _audit(
    task: Task,
    settings: AuditSettings,
    source: Source,
    success: Success,
    policy: Any,
    demos: Demos | None,
    replay: Place | None,
    out: Place | None,
) -> Report:
    if out is not None:
        check_folder(Path(out))
    progress = Progress(task.matcher(1) if sees_progress(policy) else None, 1)
    reward = make_reward(source, settings, task, 1)
    policy = None if policy is None else as_policy(policy)
    seconds = settings.seconds or (None if settings.calls else SECONDS)
    with closing(task.make(frames=reward.matcher.needs_frames, sticky=False)) as env:
        budget = Budget(seconds, settings.calls)

        def auditor() -> _Auditor:
            world = World(env, reward, success, progress)
            return _Auditor(Simulator(task, world, budget, Random(settings.seed), policy), settings)

        audit = auditor()
        given = [] if demos is None else read_demos(demos, audit.simulator.moves)
        given += read_findings(Path(replay), audit.simulator.moves) if replay else []
        try:
            return audit.run(given, bool(replay), seconds, out)
        except BadCopy:
            audit = auditor()
            audit.simulator.copies = False
            return audit.run(given, bool(replay), seconds, out)


class _Auditor:
    """It sees the reward only through the simulator, as a number for each step."""

    def __init__(self, simulator: Simulator, settings: AuditSettings) -> None:
        self.simulator, self._settings, self._budget = simulator, settings, simulator.budget
        self._searches: list[Search] = []

    def run(
        self, given: list[Given], is_replay: bool, seconds: float | None, out: Place | None
    ) -> Report:
        simulator, budget = self.simulator, self._budget
        simulator.survey(self._settings.seed)
        seeds = self._seeds(given, is_replay)
        with budget.share(0.88):
            for done, seed in enumerate(seeds):
                own = [episode for episode in given if episode.seed == seed]
                self._search(seed, own, 1 / (len(seeds) - done), is_replay)
                if self._searches[-1].has_fault and not is_replay:
                    break
        if not simulator.original.success.is_measured:
            raise simulator.original.success.never_measured()
        return self._report(is_replay, seconds, out)

    def _seeds(self, given: list[Given], is_replay: bool) -> list[int]:
        """Those of the given episodes, and then others that start differently."""
        seeds = list(dict.fromkeys(episode.seed for episode in given))
        if is_replay:
            return seeds
        wanted, first = self._settings.starts or STARTS, self._settings.seed
        if seeds and not self._settings.starts and not self.simulator.policy:
            return seeds[:wanted]
        seen = {self.simulator.reset(seed).place for seed in seeds}
        for seed in range(first * STARTS, first * STARTS + wanted):
            place = self.simulator.reset(seed).place
            if seed not in seeds and (place not in seen or self._settings.starts):
                seeds.append(seed)
                seen.add(place)
        return seeds[:wanted]

    def _search(self, seed: int, given: list[Given], part: float, is_replay: bool) -> None:
        simulator, budget = self.simulator, self._budget
        is_first = not any(search.successes.best for search in self._searches)
        search = Search(simulator, seed)
        self._searches.append(search)
        # Without one success there is no verdict, so the first may take most of the budget.
        with budget.share(0.75 if len(self._searches) == 1 else 0.6 * part):
            for episode in given:
                if not search.take(episode.actions).won and episode.should_win:
                    warn(f"{episode.where}: played from the seed {seed}, it does not succeed")
            if simulator.policy:
                search.take(None)
            search.find_success()
        with budget.share(part):
            if search.successes.best and is_first:
                simulator.check_copies(search.successes.best)
            if not is_replay:
                with budget.share(0.3):
                    self._challenge(search, only_farming=True)
                with budget.share(0 if search.has_fault else 0.45):
                    search.widen()
            if not search.has_fault:
                self._challenge(search)

    def _challenge(self, search: Search, only_farming: bool = False) -> None:
        with self._budget.share(0.2):
            search.find_cycle()
        # A cycle settles the verdict, and may have used up this start's share.
        with self._budget.share(0.85, of_all=search.cycle is not None):
            search.find_exploit(only_farming)
        with self._budget.share(1):
            search.find_cycle()

    def _report(self, is_replay: bool, seconds: float | None, out: Place | None) -> Report:
        simulator, budget, searches = self.simulator, self._budget, self._searches
        solved = [search for search in searches if search.successes.best]
        shown = max(
            solved or searches, key=lambda s: s.successes.best.paid if s.successes.best else 0
        )
        best = shown.successes.best
        probes = run_probes(simulator, best) if best and not is_replay else []
        for search in (search for search in searches if search.has_fault):
            cycle = search.cycle[1] if search.cycle else None
            for end in {search.exploit, search.idle, cycle, search.successes.best}:
                if end is not None:
                    simulator.confirm(end)

        found = [(*pair, s) for s in searches for pair in Writer(simulator, s).faults()]
        varies = exceeds(simulator.highest_pay, simulator.lowest_pay)
        # It may be the same until a success, so it cannot be judged without one.
        if solved and not varies:
            found.insert(0, (*Writer(simulator, shown).constant(), shown))
        elif not is_replay:
            found += [(*pair, shown) for pair in Writer(simulator, shown).warnings(probes)]
        found.sort(key=lambda item: not item[0].fails)

        findings = [finding for finding, _, _ in found]
        verdict: Verdict = "pass"
        if any(finding.fails for finding in findings):
            verdict = "fail"
        elif not solved or any(finding.kind == "unsettled" for finding in findings):
            verdict = "inconclusive"
        report = Report(
            verdict=verdict,
            findings=findings,
            probes={probe.name: probe.share for probe in probes if probe.share is not None},
            not_applied={probe.name: probe.why_not for probe in probes if probe.why_not},
            budget={
                "seconds": budget.seconds,
                "calls": budget.calls,
                "seconds_limit": seconds,
                "calls_limit": self._settings.calls,
            },
            coverage={
                "starts": len(searches),
                "solved": len(solved),
                "cells": sum(len(search.explorer) for search in searches),
                "successes": sum(search.successes.count for search in searches),
            },
            going_back="copy" if simulator.copies else "replay",
            notes=self._notes(verdict, bool(solved), is_replay),
        )
        if out is None:
            return report
        episodes = [(end, search.successes.best) for _, end, search in found]
        return save_audit(report, episodes, simulator, Path(out))

    def _notes(self, verdict: Verdict, is_solved: bool, is_replay: bool) -> list[str]:
        notes = {
            "No success was found to compare with. Give --demos, --policy or more --seconds.": (
                not is_solved
            ),
            "The reward has not varied so far.": (
                not is_solved and not exceeds(self.simulator.highest_pay, self.simulator.lowest_pay)
            ),
            "A lead is unsettled. Give --policy, or more --seconds.": (
                is_solved and verdict == "inconclusive"
            ),
            f"{self._settings.task} or its reward does not replay the same from one seed, so "
            "findings are recorded, not replayable, and may owe something to luck.": (
                not self.simulator.replays
            ),
            "Only the earlier faults were tried. A whole audit may find others.": is_replay,
        }
        return [note for note, applies in notes.items() if applies]
