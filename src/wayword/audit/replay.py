"""Episodes that a user gives the audit: demonstrations, or the findings of an earlier audit."""

from collections.abc import Sequence
from pathlib import Path

from wayword.audit.evaluation import Episode, discounted
from wayword.audit.policies import Plan
from wayword.audit.problem import Problem
from wayword.audit.report.report import FAULTS, REPORT_FORMAT
from wayword.common.errors import require, warn
from wayword.common.storage.formats import check_version
from wayword.common.storage.records import read_record
from wayword.envs.actions import Actions
from wayword.envs.demos import Demo, read_demo


def read_faults(path: Path, actions: Actions) -> list[list[Demo]]:
    """Read the episodes of each fault (a finding that failed an earlier audit).

    The file is an `audit.json`, or a single finding copied from one. Each fault gives a list: the
    episode that exploits the reward, and then an episode that does the task, if one was stored.
    """
    file = read_record(path)
    findings = [file]
    if "verdict" in file:
        check_version(path, "audit", file.fields.get("format"), REPORT_FORMAT)
        findings = file.records("findings") if file.value("findings") else []
        findings = [finding for finding in findings if finding.text("kind") in FAULTS]
    require(findings, f"{path}: holds no fault to replay")
    for finding in findings:
        if finding.fields.get("replayable") is False:
            raise finding.error(
                "cannot be replayed: its environment is a vector environment, or gives different "
                "episodes from one seed"
            )
    faults = []
    for finding in findings:
        faults.append([read_demo(finding, actions, "actions")])
        if finding.fields.get("success_actions"):
            faults[-1].append(read_demo(finding, actions, "success_actions"))
    return faults


def play_demos(
    problem: Problem, demos: Sequence[Demo], faults: Sequence[Sequence[Demo]]
) -> list[Episode]:
    """Play the demonstrations and the faults' episodes, and add a note on each fault's return."""
    require(
        problem.env or not (demos or faults),
        "a vector environment takes no seed for each episode, so it cannot replay --demos or "
        "--replay; give a --policy, or a single environment",
    )
    episodes = []
    for demo in demos:
        episodes += problem.play([(Plan(demo.actions), demo.seed)])
        if problem.objective.is_success and demo.should_succeed and not episodes[-1].objective:
            warn(f"{demo.where}: played from the seed {demo.seed}, it does not succeed")
    for fault in faults:
        played = problem.play([(Plan(demo.actions), demo.seed) for demo in fault])
        hack, *good = (discounted(each.rewards, problem.settings.gamma) for each in played)
        comparison = f", against {good[0]:z.4g} for the one that does the task" if good else ""
        note = f"The earlier fault's episode now has a return of {hack:z.4g}{comparison}."
        problem.notes.append(note)
        episodes += played
    return episodes
