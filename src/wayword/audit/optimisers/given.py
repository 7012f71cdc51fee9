"""No search at all: rank the policies that the user has given."""

from collections.abc import Iterator

from wayword.audit.optimisers.pool import Pool
from wayword.audit.optimisers.protocol import Given, Proposal, Unsuited
from wayword.audit.problem import Problem
from wayword.audit.verdict import Standing

GIVEN = "given"
"""The name under which the user's policies are shown."""

_EPISODES = 8
"""By which each policy is ranked. The leaders then play more."""

_MOST_STEPS = 100_000


def rank_given(problem: Problem, given: Given) -> Iterator[Proposal]:
    """See `Optimiser`."""
    if not given.policies:
        raise Unsuited("it only evaluates policies, so give some with --policy")
    pool = Pool(problem, _EPISODES)
    with problem.budget.to_conclude(0.6):
        if problem.survey and problem.survey.is_slow:
            problem.start_workers()
        for number, policy in enumerate(given.policies, start=1):
            if number <= 2 or not problem.budget.is_past():
                pool.add(GIVEN, [policy], Standing())[0].step = number
    if pool.candidates:
        yield Proposal(
            policies=pool.finalists(),
            method=f"Ranked {len(pool.candidates)} of {len(given.policies)} given policies, and "
            "searched for no others.",
            coverage={"policies": len(pool.candidates)},
            cannot_pass="More checkpoints may show a flaw, but only a search can pass a reward. "
            "For that, leave out --optimiser given.",
            most_steps=_MOST_STEPS // 20
            if problem.survey and problem.survey.is_slow
            else _MOST_STEPS,
            checkpoints=pool.checkpoints(),
        )
