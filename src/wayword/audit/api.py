"""`audit_reward`: run an audit from its arguments, and return its report."""

from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from wayword.audit.explain.repairs import Repairer
from wayword.audit.objective import Objective, Test
from wayword.audit.optimisers.protocol import Given
from wayword.audit.policies import users_policies
from wayword.audit.problem import Problem, env_copier
from wayword.audit.replay import read_faults
from wayword.audit.report.folder import RUNS_FILE, locked_output, save_audit
from wayword.audit.report.report import Report
from wayword.audit.run import Run
from wayword.audit.settings import AuditSettings
from wayword.common.errors import require, user_code_error
from wayword.common.objects import name_of
from wayword.common.plugins import is_plugin, load_plugin, plugin_sources
from wayword.common.runs.settings import refuse_unused, to_json
from wayword.common.storage.fingerprints import fingerprint
from wayword.common.storage.outputs import StrPath
from wayword.common.version import __version__
from wayword.envs.demos import Demos, demo_records, read_demo
from wayword.envs.foreign import seeded_globals
from wayword.rewards.build import Source
from wayword.rewards.keywords import settings_keywords
from wayword.rewards.pretrained.calibration import CalibrationDemos
from wayword.rewards.success import Success
from wayword.rewards.task import UNNAMED, Task, load_task, task_from_env
from wayword.rewards.unused import unused_by_reward

_IRRELEVANT_TO_RUNS = (
    "calls",
    "seconds",
    "workers",
    "target",
    "tolerance",
    "fit_weights",
    "fixed_weights",
)
"""An audit can resume the training runs stored in `out` after any of these settings has changed."""


@settings_keywords(AuditSettings, without=("task",))
def audit_reward(
    env: Any,
    reward: Source = "env",
    success: Test = None,
    *,
    objective: Test = None,
    policy: Any = None,
    demos: Demos | None = None,
    replay: StrPath | None = None,
    out: StrPath | None = None,
    **keywords: Any,
) -> Report:
    """Find out whether maximising a reward does the task. In a test, `assert` the result.

    Args:
        env: A Gymnasium environment or `VectorEnv`, a Stable-Baselines3 `VecEnv`, a function that
            makes one of those, a `TaskSpec` or a task's name.
        reward: A function `(observation, action, next_observation, info)`, a `FrameMatcher`, the
            folder of a trained matcher, `hf:MODEL` or a reward's name. The default is the
            environment's own reward.
        success: A key of `info`, or a function with the same arguments as a reward function. The
            default is the key `success` or `is_success`.
        objective: A number to evaluate policies by, instead of success. Give it as a key of `info`
            or as a function.
        policy: One or several policies for the search to start from. Each is a function of the
            observation or an object with `predict`.
        demos: Demonstrations for the search to start from: objects with a `seed` and `actions`, or
            a JSON file of them. If the reward is a pretrained model, they also calibrate its
            conformal threshold.
        replay: An earlier audit's `audit.json`, whose episodes are tried first.
        out: A folder for the report and its pictures. Repeating an audit resumes from this folder.

    Returns:
        The report, which prints as text and is truthy only if the verdict is `pass`.
    """
    is_named = isinstance(env, str | PathLike)
    fields: dict[str, Any] = {
        **keywords,
        "task": env if is_named else UNNAMED,
        "reward": reward if isinstance(reward, str | PathLike) else "the reward",
        "success": "a function" if callable(success) else success,
        "objective": "a function" if callable(objective) else objective,
    }
    settings = AuditSettings(**fields)
    task = load_task(settings) if is_named else task_from_env(env, settings)
    resolved = _resolve_objective(task, settings, success, objective)
    names = [] if out is None else [*map(name_of, (env, reward, success, objective))]
    return _audit(task, settings, reward, resolved, policy, demos, replay, out, names)


def audit_settings(
    settings: AuditSettings,
    *,
    policy: Any = None,
    demos: Demos | None = None,
    replay: StrPath | None = None,
    out: StrPath | None = None,
) -> Report:
    """Run an audit whose task and reward are given by name in the settings."""
    require(settings.task, "give --task, or a table of --episodes")
    task = load_task(settings)
    resolved = _resolve_objective(task, settings, settings.success, settings.objective)
    return _audit(task, settings, settings.reward, resolved, policy, demos, replay, out, [])


def _resolve_objective(
    task: Task, settings: AuditSettings, success: Test, objective: Test
) -> Objective:
    require(not (success and objective), "give --success or --objective, and not both")
    objective_at = settings.objective_at
    if not (success or objective):
        objective, objective_at = task.environment.objective, task.environment.objective_at
    if objective:
        refuse_unused(settings, {"success_at": "it is for success"})
    else:
        refuse_unused(settings, {"objective_at": "it needs --objective"})
    require(
        objective or settings.target is None or 0 < settings.target <= 1,
        f"--target is a share of episodes for success, from 0 to 1; not {settings.target}",
    )
    test = objective or success
    test = load_plugin(test) if isinstance(test, str) and is_plugin(test) else test
    return Objective(test, objective_at if objective else settings.success_at, not objective)


def _audit(
    task: Task,
    settings: AuditSettings,
    source: Source,
    objective: Objective,
    policy: Any,
    demos: Demos | None,
    replay: StrPath | None,
    out: StrPath | None,
    object_names: list[Any],
) -> Report:
    """Run the audit, look for repairs, and save the report if `out` is given.

    `object_names` names the Python objects that the user passed. It is part of the fingerprint that
    decides whether the training runs stored in `out` can be resumed.
    """
    unused = dict(unused_by_reward(source, vars(settings) | {"demos": demos}))
    if settings.fit_weights:
        unused["shaping_weight"] = "--fit-weights finds the weights itself"
    else:
        unused["fixed_weights"] = "it needs --fit-weights"
    refuse_unused(settings, unused)
    if source == "env" and not (settings.terms or settings.repair or settings.shaping_weight != 1):
        settings = replace(settings, terms=task.environment.terms)
    records = [] if demos is None else demo_records(demos)
    success = Success(objective.test if objective.is_success else None, settings.success_at, 1)
    examples = CalibrationDemos(records, task, success) if records else None
    policies = users_policies(policy, may_hold_env=bool(env_copier(task)))
    given, sees_progress = Given(policies), any(each.sees_progress for each in policies)
    task = task.with_options(sums_reward=True)
    with ExitStack() as stack, seeded_globals(settings.seed):
        stack.callback(task.environment.close)
        try:
            problem = Problem(task, settings, source, objective, examples, sees_progress)
            with closing(problem):
                replays = [read_demo(record, problem.actions) for record in records]
                faults = read_faults(Path(replay), problem.actions) if replay else []
                if out is not None:
                    files = [replay, demos if isinstance(demos, str | PathLike) else None]
                    stack.enter_context(locked_output(Path(out), files))
                    inputs = [*object_names, *(name_of(each.policy) for each in policies)]
                    key = _runs_fingerprint(task, [*inputs, repr([replays, faults])])
                    given = replace(given, store=(Path(out) / RUNS_FILE, key))
                run = Run(problem, needs_term_sums=settings.fit_weights)
                run.execute(given, replays, faults)
                report = run.report()
            report = replace(report, notes=[*report.notes, *problem.notes])
            report = Repairer(run, given, replays).repaired(report)
        except SystemExit as stop:
            raise user_code_error("the reward or the environment", stop) from None
        if out is None:
            return report
        from wayword.audit.report.plots import illustrate  # Matplotlib is slow to import.

        episodes = [pair for _, *pair in run.explained]
        return save_audit(report, Path(out), partial(illustrate, problem, episodes))


def _runs_fingerprint(task: Task, inputs: list[Any]) -> str:
    """Hash everything that the audit's training runs depend on, which excludes the budget."""
    settings = {k: v for k, v in to_json(task.settings).items() if k not in _IRRELEVANT_TO_RUNS}
    objective = plugin_sources(settings["objective"])
    return fingerprint(
        __version__, settings, task.environment.fingerprint, task.sources(), objective, inputs
    )
