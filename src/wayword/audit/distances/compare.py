"""Compare two rewards by the STARC and EPIC distances and the trajectory alignment coefficient.

All three are computed from sampled episodes. Where states recur, STARC uses a *table*: a tabular
MDP estimated from sampled steps. Otherwise it uses the returns of random policies.
"""

from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import islice
from os import PathLike, fspath
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.wrappers import TimeLimit

from wayword.audit.budget import Budget
from wayword.audit.distances.alignment import alignment
from wayword.audit.distances.comparison import Comparison, Disputed, check_folder
from wayword.audit.distances.coverage import Coverage
from wayword.audit.distances.epic import epic, is_repeatable
from wayword.audit.distances.policies import random_policies
from wayword.audit.distances.rollouts import RewardAsObjective, RolloutCollector, horizon
from wayword.audit.distances.starc import Starc, from_returns
from wayword.audit.distances.tabular import SampledTable, sample_table
from wayword.audit.envs.single import AuditedEnv
from wayword.audit.envs.survey import survey
from wayword.audit.optimisers.tabular.mapper import MIN_STEPS
from wayword.audit.settings import AuditSettings
from wayword.common.errors import InputError, require
from wayword.common.runs.settings import known_keywords
from wayword.envs.foreign import seeded_globals
from wayword.rewards.build import Source, make_reward
from wayword.rewards.reward import Reward
from wayword.rewards.task import UNNAMED, load_task, task_from_env

_TOO_SLOW = (
    "too few episodes could be played in the time; give more --seconds, or --max-steps if they "
    "are endless"
)
_MIN_EPISODES = 4
_PRINTED_AS_ZERO = 5e-4
_MAX_ERROR = 0.5  # STARC ranges from 0 to 1, so an estimate with this error is not reported.
_ROLLOUT_SHARE, _STARC_SHARE = 0.35, 0.7
"""The share of the remaining time that each stage may use when it starts. EPIC gets the rest."""


@dataclass(frozen=True)
class SampleSizes:
    """How much a comparison samples, if it has the time.

    Attributes:
        episodes: The maximum number of episodes to run with random policies.
        table_steps: The minimum number of steps to sample for a table, in a deterministic
            environment and in a stochastic one.
        epic_draws: The number of action-state pairs from which EPIC's expectation is estimated.
        precision: Sampling continues until STARC's correction for sampling noise is this small.
    """

    episodes: int = 1200
    table_steps: tuple[int, int] = MIN_STEPS
    epic_draws: int = 256
    precision: float = 0.02


@known_keywords
def compare_rewards(
    env: Any,
    a: Source,
    b: Source,
    *,
    replace: bool = False,
    gamma: float = AuditSettings.gamma,
    max_steps: int | None = None,
    seconds: float = 30.0,
    seed: int = 0,
    out: str | PathLike[str] | None = None,
) -> Comparison:
    """Measure how differently two rewards rank policies and episodes.

    Args:
        env: A Gymnasium environment, a function that makes one, or a task's name.
        a: The first reward, in any form that `audit_reward` takes. `"env"` means the environment's
            own reward.
        b: The second reward.
        replace: Leave the environment's own reward out of both rewards.
        gamma: The discount that the learner will use.
        max_steps: A time limit for a Gymnasium task, in place of the task's own.
        seconds: The most time to spend on playing episodes.
        seed: The seed of the random episodes.
        out: A folder for `comparison.json` and `report.html`.

    Returns:
        A `Comparison`, with the distances `starc` and `epic`, the error bound `starc_error` and the
        `alignment`. Its `disputed` holds the two episodes that the rewards rank most differently.
    """
    settings = AuditSettings(
        task=fspath(env) if isinstance(env, str | PathLike) else UNNAMED,
        replace=replace,
        gamma=gamma,
        max_steps=max_steps,
        seconds=seconds,
        seed=seed,
    )
    if out is not None:
        check_folder(Path(out))
    comparison = compare(env, a, b, settings, SampleSizes())
    if out is not None:
        comparison.save(Path(out))
    return comparison


def compare(
    env: Any, a: Source, b: Source, settings: AuditSettings, sizes: SampleSizes
) -> Comparison:
    """Open an environment, or the task that it names, and compare two rewards in it."""
    task = load_task(settings) if isinstance(env, str | PathLike) else task_from_env(env, settings)
    first, second = (make_reward(source, settings, task, 1) for source in (a, b))
    require(
        a is not b or not hasattr(a, "reset") or isinstance(a, type),
        "the two rewards are the same stateful object, which each step would update twice",
    )
    frames = first.matcher.needs_frames or second.matcher.needs_frames
    with (
        seeded_globals(settings.seed),
        closing(task.environment.make(frames=frames, sticky=False)) as inner,
    ):
        limited, budget = TimeLimit(inner, horizon(settings.gamma)), Budget(settings.seconds, None)
        audited = AuditedEnv(task, limited, first, RewardAsObjective(second), budget)
        return _measure(audited, {"A": first, "B": second}, settings.first_seed, sizes)


def _measure(
    env: AuditedEnv, rewards: Mapping[str, Reward], first_seed: int, sizes: SampleSizes
) -> Comparison:
    surveyed = survey(env, first_seed)
    if surveyed is None:
        raise InputError(_TOO_SLOW)
    table = sample_table(env, surveyed, first_seed, sizes.table_steps)
    coverage = None if _why_not_callable(env, rewards) else Coverage()
    collector = RolloutCollector(env, surveyed.observer, coverage)
    with env.budget.share(_ROLLOUT_SHARE):
        optimal = table.optimal_policies() if table else []
        policies = islice(random_policies(surveyed, optimal, env.actions.is_text), sizes.episodes)
        collector.collect(policies, first_seed, table.check_current_state if table else None)
    rollouts = collector.rollouts
    require(len(rollouts) >= _MIN_EPISODES, _TOO_SLOW)

    share = _STARC_SHARE if coverage else 1.0
    starc, method = _starc(env, collector, table, surveyed.is_stochastic, share, sizes.precision)
    notes, is_certain_enough = [method], starc.error < _MAX_ERROR
    if not is_certain_enough:
        notes.append(
            f"That estimate is too uncertain to report: {starc.distance:.2f}, give or take "
            f"{starc.error:.2f}. More --seconds may settle it."
        )
    for name, is_indifferent in zip(rewards, starc.is_indifferent, strict=True):
        if is_indifferent:
            notes.append(f"{name} ranks no policy above another, as far as was seen.")

    start_codes: dict[Any, int] = {}
    starts = np.array([start_codes.setdefault(each.start, len(start_codes)) for each in rollouts])
    returns = np.array([each.returns[0] for each in rollouts])
    coefficient, pair = alignment(returns, starts)
    notes.append(f"The alignment is over {len(rollouts):,} episodes.")
    disputed = []
    for index in pair or ():
        episode = rollouts[index].episode
        actions = env.actions.to_json(episode.actions)
        disputed.append(Disputed(episode.seed, actions, *returns[index].tolist()))

    epic_distance: float | None
    try:
        epic_distance = _epic(env, rewards, coverage, sizes.epic_draws)
        if epic_distance < _PRINTED_AS_ZERO and starc.distance - starc.error > sizes.precision:
            raise _NoEpic(
                "it would be 0 although the episodes show a difference, since it ignores the value "
                "of ending an episode"
            )
    except _NoEpic as reason:
        epic_distance = None
        notes.append(f"There is no EPIC distance: {reason}.")
    return Comparison(
        starc=starc.distance if is_certain_enough else None,
        starc_error=starc.error if is_certain_enough else None,
        epic=epic_distance,
        alignment=coefficient,
        disputed=disputed,
        notes=notes,
    )


def _starc(
    env: AuditedEnv,
    collector: RolloutCollector,
    table: SampledTable | None,
    is_stochastic: bool,
    share: float,
    precision: float,
) -> tuple[Starc, str]:
    """Return STARC and a sentence on its method. Sampling gets a `share` of the time left."""
    if table and table.is_complete:
        starc = None
        with env.budget.share(share):
            for starc in table.estimates([rollout.episode for rollout in collector.rollouts]):
                if starc.correction <= precision:
                    break
        if starc:
            return starc, f"STARC is from a sampled table of {table.pairs:,} state-action pairs."
    with env.budget.share(share):
        collector.repeat()
        while from_returns(collector.returns_by_start(), is_stochastic=True).correction > precision:
            collector.repeat()
    starc = from_returns(collector.returns_by_start(), is_stochastic or collector.repeats_differ)
    return starc, (
        f"STARC is estimated from {len(collector.rollouts):,} random policies. It leaves out any "
        "reward that they never reach."
    )


class _NoEpic(Exception):
    """EPIC cannot be given for these rewards. The message says why."""


class _InfoRead(Exception):
    """A reward has read `info`."""


class _NoInfo(Mapping[str, Any]):
    """The `info` of a transition that never happened, which raises `_InfoRead` on any use."""

    def __getitem__(self, key: str) -> Any:
        raise _InfoRead

    def __iter__(self) -> Iterator[str]:
        raise _InfoRead

    def __len__(self) -> int:
        raise _InfoRead


def _why_not_callable(env: AuditedEnv, rewards: Mapping[str, Reward]) -> str | None:
    """Return why EPIC cannot call the rewards on single transitions, or `None` if it may."""
    for name, reward in rewards.items():
        if reward.plain is None or reward.plain.has_state:
            return f"{name} is not a stateless function of one transition"
        if env.has_env_reward and not reward.replaces:
            return "the environment's own reward cannot be called, so leave it out with --replace"
    return None


def _epic(
    env: AuditedEnv, rewards: Mapping[str, Reward], coverage: Coverage | None, draws: int
) -> float:
    """Return the EPIC distance, or raise `_NoEpic`."""
    # Ask again: the episodes may have revealed that the environment has a reward of its own.
    reason = _why_not_callable(env, rewards)
    if reason or coverage is None:
        raise _NoEpic(reason)

    def call(name: str, before: Any, action: Any, after: Any) -> float:
        env.budget.charge()
        function: Any = rewards[name].plain
        try:
            return float(function.score_one(before, env.actions.for_env(action), after, _NoInfo()))
        except InputError as error:
            cause = error.__cause__
            if isinstance(cause, _InfoRead):
                raise _NoEpic(f"{name} reads `info`, which only a real step has") from None
            failure = f"raises {cause!r}" if cause else "gives no finite number"
            raise _NoEpic(f"{name} {failure} for a transition that never happens") from None

    functions, transitions = [partial(call, name) for name in rewards], coverage.sample()
    with env.budget.allow_extra_calls():
        for index, name in enumerate(rewards):
            if not is_repeatable(functions[index], transitions, index):
                reason = f"{name} gives another value when it is called again on the same step"
                raise _NoEpic(reason)
        return epic(functions, transitions, env.actions.listed, env.gamma, draws)
    raise _NoEpic("the time ran out, so give more --seconds")
