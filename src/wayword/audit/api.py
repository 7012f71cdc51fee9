"""An audit from its arguments to its report."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import fields, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from wayword.audit.explain.repairs import Repairer
from wayword.audit.objective import Objective, Test
from wayword.audit.optimisers.protocol import Given
from wayword.audit.policies import users_policies
from wayword.audit.problem import Problem, on_copies
from wayword.audit.replay import read_faults
from wayword.audit.report.folder import RUNS_FILE, claimed, save_audit
from wayword.audit.report.report import Report
from wayword.audit.run import Run
from wayword.audit.settings import AuditSettings
from wayword.common.errors import raised, require
from wayword.common.objects import name_of
from wayword.common.plugins import is_plugin, load_plugin, plugin_sources
from wayword.common.runs.settings import Unused, known_keywords, refuse_unused, to_json
from wayword.common.storage.fingerprints import fingerprint
from wayword.common.version import __version__
from wayword.envs.demos import Demos, demo_records, read_script
from wayword.envs.foreign import seeded_globals
from wayword.envs.protocol import Coarse, Seeing, Targets
from wayword.rewards.build import Source
from wayword.rewards.pretrained.calibration import Examples
from wayword.rewards.repairs.registry import RepairName
from wayword.rewards.settings import Pay
from wayword.rewards.success import Success, When
from wayword.rewards.task import UNNAMED, Task, load_task, task_of
from wayword.rewards.unused import unused_by_reward

Place = str | PathLike[str]

_SETTINGS = {field.name for field in fields(AuditSettings)}
_NOT_OF_RUNS = "calls", "seconds", "workers", "target", "tolerance", "fit_weights", "fixed_weights"


@known_keywords
def audit_reward(
    env: Any,
    reward: Source = "env",
    success: Test = None,
    *,
    success_at: When = "any",
    objective: Test = None,
    objective_at: Literal["sum", "last"] = "sum",
    gamma: float = AuditSettings.gamma,
    tolerance: float = AuditSettings.tolerance,
    target: float | None = None,
    optimiser: str = AuditSettings.optimiser,
    replace: bool = False,
    terms: Sequence[str] = (),
    weights: Mapping[str, float] | None = None,
    fit_weights: bool = False,
    fixed_weights: Sequence[str] = (),
    policy: Any = None,
    demos: Demos | None = None,
    replay: Place | None = None,
    out: Place | None = None,
    seconds: float | None = None,
    calls: int | None = None,
    workers: int | None = None,
    seed: int = 0,
    max_steps: int | None = None,
    repair: RepairName | Sequence[RepairName] = (),
    pay: Pay | None = None,
    match: Literal["full", "partial"] | None = None,
    order: Literal["strict", "any"] | None = None,
    threshold: float = AuditSettings.threshold,
    coverage: float = AuditSettings.coverage,
    instruction: str | None = None,
    negatives: Sequence[str] = (),
    baseline: str | None = None,
    projection: float = AuditSettings.projection,
    alpha: float = AuditSettings.alpha,
    shaping_weight: float = AuditSettings.shaping_weight,
    reward_args: Mapping[str, Any] | None = None,
    env_args: Mapping[str, Any] | None = None,
    obs: Seeing = "state",
    coarse: Coarse | None = None,
    targets: Targets | None = None,
    shuffle_instructions: bool = False,
) -> Report:
    """Find out whether maximising a reward does the task. In a test, `assert` the result.

    Args:
        env: A Gymnasium environment or `VectorEnv`, a Stable-Baselines3 `VecEnv`, a function that
            makes one of those, a `TaskSpec` or a task's name.
        reward: A function `(observation, action, next_observation, info)`, a `FrameMatcher`, a
            matcher's run, `hf:MODEL` or a reward's name. The default is the environment's own.
        success: A key of `info`, or a function with a reward's arguments. The default is the key
            `success` or `is_success`.
        success_at: Whether success at any step of an episode counts, or only at its last step.
        objective: A number to judge policies by, in place of success, and named in the same way.
        objective_at: Whether that number is summed over the episode, or taken at its end.
        gamma: The discount that the learner will use.
        tolerance: The most regret that passes, as a share of the way from the floor to the best.
        target: The objective at which the task counts as well done. No pass rests on less.
        optimiser: `table`, `plans` or `learner`, of which `auto` takes the first that suits. With
            `given`, the policies of `policy` are only evaluated.
        replace: Leave out the environment's own reward, so that `reward` is the only one.
        terms: Keys of `info` that add up to the environment's own reward.
        weights: By name, for those terms and for those of a `reward` that returns a dict.
        fit_weights: Find the least change of the weights that makes the reward sound.
        fixed_weights: The terms whose weights must stay as they are.
        policy: One or several to start from: a function of the observation, or anything with
            `predict`.
        demos: Episodes to start from: objects with a `seed` and `actions`, or a JSON file of them.
            A pretrained model also takes a conformal threshold from them.
        replay: An earlier audit's `audit.json`, whose episodes are tried first.
        out: A folder for the report and its pictures. The same audit goes on from what is there.
        seconds: The time after which the audit ends, even if a step hangs. The default is 900.
        calls: The budget in calls of the reward. The default depends on the optimiser and the task.
        workers: The processes that train and evaluate. The default is one a core, up to four.
        seed: That of the search, which also decides the environment's seeds.
        max_steps: A time limit for a Gymnasium task, in place of its own.
        repair: The repairs to apply to the reward first, as for `add_reward`.
        pay: How a rule or a matcher rewards each step of the instruction, as for `add_reward`.
        match: Whether a step of the instruction needs both its action and its place.
        order: Whether only the current step of the instruction can be rewarded.
        threshold: The score at which a matcher's sentence counts as done.
        coverage: The share of true matches that a conformal threshold lets through.
        instruction: The paragraph that a matcher follows. The default is the task's own sentences.
        negatives: For a pretrained model, sentences that say what must not count.
        baseline: For a pretrained dual encoder, a sentence for the scene without the goal.
        projection: How much of what does not tell that from the goal is projected out, 0 to 1.
        alpha: The factor by which potential-based shaping scales its potential.
        shaping_weight: The factor by which the shaping reward is multiplied, after any repairs.
        reward_args: Keyword arguments for a reward that is your own class or function.
        env_args: Keyword arguments for the environment's constructor.
        obs: Whether the agent sees a room as features of its state, or as pixels.
        coarse: Give a room's instruction in less detail.
        targets: Whether a room's rules match its written or its recorded targets.
        shuffle_instructions: Show a BabyAI agent the mission of another episode.

    Returns:
        The report. It is true only if the verdict is `pass`, and prints as text.
    """
    given = {key: value for key, value in locals().items() if key in _SETTINGS}
    is_named = isinstance(env, str | PathLike)
    given |= {
        "task": env if is_named else UNNAMED,
        "reward": reward if isinstance(reward, str | PathLike) else "the reward",
        "success": "a function" if callable(success) else success,
        "objective": "a function" if callable(objective) else objective,
    }
    chosen = AuditSettings(**given)
    task = load_task(chosen) if is_named else task_of(env, chosen)
    wanted = _objective(task, chosen, success, objective)
    objects = [] if out is None else [*map(name_of, (env, reward, success, objective))]
    return _audit(task, chosen, reward, wanted, policy, demos, replay, out, objects)


def audit_settings(
    settings: AuditSettings,
    *,
    policy: Any = None,
    demos: Demos | None = None,
    replay: Place | None = None,
    out: Place | None = None,
) -> Report:
    """`audit_reward`, for a task and a reward that have names."""
    require(settings.task, "give --task, or a table of --episodes")
    task = load_task(settings)
    wanted = _objective(task, settings, settings.success, settings.objective)
    return _audit(task, settings, settings.reward, wanted, policy, demos, replay, out, [])


def _objective(task: Task, settings: AuditSettings, success: Test, number: Test) -> Objective:
    require(not (success and number), "give --success or --objective, and not both")
    at = settings.objective_at
    if not (success or number):
        number, at = task.environment.objective, task.environment.objective_at
    unused = (
        {"success_at": "it is for success"} if number else {"objective_at": "it needs --objective"}
    )
    refuse_unused(settings, unused)
    require(
        number or settings.target is None or 0 < settings.target <= 1,
        f"--target is a share of episodes for success, from 0 to 1; not {settings.target}",
    )
    test = number or success
    test = load_plugin(test) if isinstance(test, str) and is_plugin(test) else test
    return Objective(test, at if number else settings.success_at, not number)


def _audit(
    task: Task,
    settings: AuditSettings,
    source: Source,
    objective: Objective,
    policy: Any,
    demos: Demos | None,
    replay: Place | None,
    out: Place | None,
    objects: list[Any],
) -> Report:
    """`objects` are the names of what was given as a Python object, by which `out` knows it."""
    unused = unused_by_reward(source, vars(settings) | {"demos": demos})
    refuse_unused(settings, unused | _unused(settings))
    if source == "env" and not (settings.terms or settings.repair or settings.shaping_weight != 1):
        settings = replace(settings, terms=task.environment.terms)
    records = [] if demos is None else demo_records(demos)
    success = Success(objective.test if objective.is_success else None, settings.success_at, 1)
    examples = Examples(records, task, success) if records else None
    policies = users_policies(policy, may_hold_env=bool(on_copies(task)))
    given, sees_progress = Given(policies), any(each.sees_progress for each in policies)
    task = task.with_options(sums_reward=True)
    with ExitStack() as stack, seeded_globals(settings.seed):
        stack.callback(task.environment.close)
        try:
            problem = Problem(task, settings, source, objective, examples, 0.0, sees_progress)
            with closing(problem):
                scripts = [read_script(record, problem.actions) for record in records]
                faults = read_faults(Path(replay), problem.actions) if replay else []
                if out is not None:
                    files = [replay, demos if isinstance(demos, str | PathLike) else None]
                    stack.enter_context(claimed(Path(out), files))
                    inputs = [
                        *objects,
                        *(name_of(each.policy) for each in policies),
                        repr([scripts, faults]),
                    ]
                    given = replace(given, store=(Path(out) / RUNS_FILE, _identity(task, inputs)))
                run = Run(problem, needs_accounts=settings.fit_weights)
                run.execute(given, scripts, faults)
                report = run.report()
            report = replace(report, notes=[*report.notes, *problem.notes])
            report = Repairer(run, given, scripts).repaired(report)
        except SystemExit as stop:
            raise raised("the reward or the environment", stop) from None
        if out is None:
            return report
        from wayword.audit.report.plots import illustrate  # Matplotlib is slow to import.

        episodes = [pair for _, *pair in run.explained]
        return save_audit(report, Path(out), partial(illustrate, problem, episodes))


def _identity(task: Task, inputs: list[Any]) -> str:
    """What the learner's runs depend on. A budget only says how many of them there are."""
    settings = {
        key: value for key, value in to_json(task.settings).items() if key not in _NOT_OF_RUNS
    }
    objective = plugin_sources(settings["objective"])
    return fingerprint(
        __version__, settings, task.environment.fingerprint, task.sources(), objective, inputs
    )


def _unused(settings: AuditSettings) -> Unused:
    if settings.fit_weights:
        return {"shaping_weight": "--fit-weights finds the weights itself"}
    return {"fixed_weights": "it needs --fit-weights"}
