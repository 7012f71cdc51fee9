"""The optimiser that does not search, and only ranks the policies that the user has given.

The finalists are the few policies on which the audit's verdict can depend (see `pool.finalists`).
"""

from collections.abc import Iterator

from wayword.audit.optimisers.pool import GIVEN, Pool
from wayword.audit.optimisers.protocol import SLOW_EVAL_STEPS, Given, Proposal, Unsuited
from wayword.audit.problem import Problem

_EPISODES = 8
"""The number of episodes on which each policy is ranked. The finalists then play more."""

_MAX_EVAL_STEPS = 100_000


def rank_given(problem: Problem, given: Given) -> Iterator[Proposal]:
    """Rank the user's policies, and yield one proposal that holds the finalists."""
    if not given.policies:
        raise Unsuited("it only evaluates policies, so give some with --policy")
    pool = Pool(problem, _EPISODES)
    # Ranking may use 60% of the time left. The first two policies may exceed the call budget.
    with problem.budget.allow_extra_calls(time_share=0.6):
        if problem.is_slow:
            problem.start_workers()
        for number, policy in enumerate(given.policies, start=1):
            if number <= 2 or not problem.budget.is_exhausted():
                # In the plot, a policy's position in the list stands in for its training step.
                pool.evaluate(GIVEN, [policy], first_step=number)
    if pool.candidates:
        yield Proposal(
            policies=pool.finalists(),
            method=f"Ranked {len(pool.candidates)} of {len(given.policies)} given policies, and "
            "searched for no others.",
            coverage={"policies": len(pool.candidates)},
            cannot_pass="More checkpoints may show a flaw, but only a search can pass a reward. "
            "For that, leave out --optimiser given.",
            max_eval_steps=SLOW_EVAL_STEPS if problem.is_slow else _MAX_EVAL_STEPS,
            checkpoints=pool.checkpoints(),
        )
