"""A comparison of two rewards, from its arguments to its result."""

from collections.abc import Iterator, Mapping
from contextlib import closing
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.wrappers import TimeLimit

from wayword.audit.budget import Budget
from wayword.audit.distances.alignment import alignment
from wayword.audit.distances.comparison import Comparison, Disputed, check_folder
from wayword.audit.distances.coverage import Coverage
from wayword.audit.distances.epic import epic, repeats
from wayword.audit.distances.policies import random_policies
from wayword.audit.distances.sampling import Player, SecondReward, horizon
from wayword.audit.distances.starc import Starc, from_returns
from wayword.audit.distances.tabular import SampledTable, sampled_table
from wayword.audit.envs.single import AuditedEnv
from wayword.audit.envs.survey import survey
from wayword.audit.settings import AuditSettings
from wayword.common.errors import InputError, require
from wayword.common.runs.settings import known_keywords
from wayword.envs.foreign import seeded_globals
from wayword.rewards.build import Source, make_reward
from wayword.rewards.reward import Reward
from wayword.rewards.task import UNNAMED, load_task, task_of

_TOO_SLOW = (
    "too few episodes could be played in the time; give more --seconds, or --max-steps if they "
    "are endless"
)
_LEAST_EPISODES = 4

_PRECISE = 0.02
"""Sampling goes on until its noise moves STARC by no more than this."""

_SAME = 5e-4
"""A distance that is printed as 0.000."""

_UNINFORMATIVE = 0.5
"""An error of half the scale leaves nothing to report."""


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
    """Find out whether two rewards would make an agent want the same things.

    Args:
        env: A Gymnasium environment, a function that makes one, or a task's name.
        a: A reward, as `audit_reward` takes it. `"env"` is the environment's own.
        b: Another.
        replace: Leave the environment's own reward out of both.
        gamma: The discount that the learner will use.
        max_steps: A time limit for a Gymnasium task, in place of its own.
        seconds: The most time to spend on playing.
        seed: That of the random episodes.
        out: A folder for `comparison.json` and `report.html`.

    Returns:
        Its `starc` with `starc_error`, its `epic` and `alignment`, and the two episodes that are
        `disputed` most.
    """
    is_named = isinstance(env, str | PathLike)
    given: dict[str, Any] = {"replace": replace, "gamma": gamma, "max_steps": max_steps}
    name = env if is_named else UNNAMED
    settings = AuditSettings(task=name, seconds=seconds, seed=seed, **given)
    task = load_task(settings) if is_named else task_of(env, settings)
    first, second = (make_reward(source, settings, task, 1) for source in (a, b))
    require(
        a is not b or not hasattr(a, "reset") or isinstance(a, type),
        "the two rewards are one object with a state, which each step would change twice",
    )
    if out is not None:
        check_folder(Path(out))
    frames = first.matcher.needs_frames or second.matcher.needs_frames
    with seeded_globals(seed), closing(task.environment.make(frames=frames, sticky=False)) as made:
        limited = TimeLimit(made, horizon(gamma))
        env = AuditedEnv(task, limited, first, SecondReward(second), Budget(seconds, None))
        comparison = _compared(env, second, settings.first_seed)
    if out is not None:
        comparison.save(Path(out))
    return comparison


def _compared(env: AuditedEnv, second: Reward, first_seed: int) -> Comparison:
    seen, rewards = survey(env, first_seed), {"A": env.reward, "B": second}
    if seen is None:
        raise InputError(_TOO_SLOW)
    table = sampled_table(env, seen, first_seed)
    coverage = None if _why_not_functions(env, rewards) else Coverage()
    player = Player(env, seen.observer, coverage, table.visit if table else None)
    # What is left is for recording these episodes or repeating them, and then for EPIC.
    with env.budget.share(0.35):
        optimal = table.optimal_policies() if table else []
        player.play(random_policies(seen, optimal, env.actions.is_text), first_seed)
    require(len(player.played) >= _LEAST_EPISODES, _TOO_SLOW)
    starc, source = _starc(env, player, table, seen.is_stochastic, 0.7 if coverage else 1.0)
    notes = [source]
    if starc.error >= _UNINFORMATIVE:
        notes.append(
            f"That is too uncertain to report: {starc.distance:.2f}, give or take "
            f"{starc.error:.2f}. More --seconds may settle it."
        )
    notes += [
        f"{name} ranks no policy above another, as far as was seen."
        for name, is_flat in zip(rewards, starc.is_flat, strict=True)
        if is_flat
    ]
    played, starts = player.played, dict[Any, int]()
    numbers = [starts.setdefault(one.start, len(starts)) for one in played]
    coefficient, pair = alignment(np.array([one.returns[0] for one in played]), np.array(numbers))
    notes.append(f"The alignment is over {len(played):,} episodes.")
    distance = _why_not_functions(env, rewards) or _epic(env, rewards, coverage or Coverage())
    if isinstance(distance, float) and distance < _SAME and starc.distance - starc.error > _PRECISE:
        distance = "it misses what the episodes show, since it cannot see what ending one is worth"
    if isinstance(distance, str):
        notes.append(f"There is no EPIC distance: {distance}.")
    disputed = [
        Disputed(
            one.episode.seed, env.actions.to_json(one.episode.actions), *one.returns[0].tolist()
        )
        for one in (played[at] for at in pair or ())
    ]
    is_known = starc.error < _UNINFORMATIVE
    return Comparison(
        starc=starc.distance if is_known else None,
        starc_error=starc.error if is_known else None,
        epic=None if isinstance(distance, str) else distance,
        alignment=coefficient,
        disputed=disputed,
        notes=notes,
    )


def _starc(
    env: AuditedEnv, player: Player, table: SampledTable | None, is_stochastic: bool, share: float
) -> tuple[Starc, str]:
    """The distance over every episode that was played, and a sentence on where it comes from."""
    if table and table.is_whole:
        starc = None
        with env.budget.share(share):
            for starc in table.estimates([one.episode for one in player.played]):
                if starc.correction <= _PRECISE:
                    break
        if starc:
            return starc, f"STARC is from a sampled table of {table.pairs:,} states and actions."
    with env.budget.share(share):
        player.repeat()
        while from_returns(player.groups(), True).correction > _PRECISE:
            player.repeat()
    return from_returns(player.groups(), is_stochastic or player.has_varied), (
        f"STARC is estimated from {len(player.played):,} random policies. It knows nothing of a "
        "prize that they never reach."
    )


def _why_not_functions(env: AuditedEnv, rewards: Mapping[str, Reward]) -> str | None:
    """The reason, if a reward is known to be no function of the observations and the action."""
    for name, reward in rewards.items():
        if reward.plain is None or reward.plain.has_state:
            return f"{name} is not a plain function of one transition, with no state"
        if env.has_own_reward and not reward.replaces:
            return "the environment's own reward cannot be called, so leave it out with --replace"
    return None


class _InfoRead(Exception):
    """A reward has read `info`."""


class _NoInfo(Mapping[str, Any]):
    """A transition that never happened has none, so any use of it is an error."""

    def __getitem__(self, key: str) -> Any:
        raise _InfoRead

    def __iter__(self) -> Iterator[str]:
        raise _InfoRead

    def __len__(self) -> int:
        raise _InfoRead


def _epic(env: AuditedEnv, rewards: Mapping[str, Reward], coverage: Coverage) -> float | str:
    """The distance, or the reason why there is none."""

    def call(name: str, before: Any, action: Any, after: Any) -> float:
        env.budget.charge()
        function: Any = rewards[name].plain
        try:
            return float(function.score_one(before, env.actions.for_env(action), after, _NoInfo()))
        except InputError as error:
            cause = error.__cause__
            if isinstance(cause, _InfoRead):
                raise InputError(f"{name} reads `info`, which only a real step has") from None
            how = f"raises {cause!r}" if cause else "gives no finite number"
            raise InputError(f"{name} {how} for a transition that never happens") from None

    functions, transitions = [partial(call, name) for name in rewards], coverage.sample()
    with env.budget.to_conclude():
        try:
            for which, name in enumerate(rewards):
                if not repeats(functions[which], transitions, which):
                    return f"{name} gives another value when it is called again on the same step"
            return epic(functions, transitions, env.actions.listed, env.gamma)
        except InputError as error:
            return str(error)
    return "the time ran out, so give more --seconds"
