"""The interface of the audit's optimisers: what one is given, and what it proposes.

An optimiser searches for policies with a high return under the audited reward, and for policies
with a high objective (how well the task is done). The audit then evaluates those policies.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Protocol

from wayword.audit.evaluation import Episode
from wayword.audit.policies import Policy
from wayword.audit.problem import Problem
from wayword.audit.report.report import Checkpoint
from wayword.audit.verdict import Standing

SLOW_EVAL_STEPS = 5000  # The usual `Proposal.max_eval_steps` in a slow environment.


class Unsuited(Exception):
    """An optimiser cannot handle a problem. The message says why."""


@dataclass(frozen=True)
class Given:
    """What an optimiser may start from.

    Attributes:
        policies: The user's policies.
        episodes: Demonstrations and an earlier audit's episodes, replayed under this reward.
        earlier_best: When a repaired reward is audited, the first audit's best policy at the task.
        earlier_hacks: Earlier audits' policies that maximised the reward without doing the task.
        store: A file in which to save the work done, and the fingerprint of the audit.
    """

    policies: Sequence[Policy] = ()
    episodes: list[Episode] = field(default_factory=list)
    earlier_best: Policy | None = None
    earlier_hacks: Sequence[Policy] = ()
    store: tuple[Path, str] | None = None


@dataclass(frozen=True)
class Hints:
    """What an optimiser has found besides its policies, for the report's findings.

    Attributes:
        passing_gamma: A higher discount at which the reward would pass, in the tabular model.
        loop: A loop that collects reward, but has a lower return than finishing the task. The tuple
            holds a policy that takes the loop, the present reward for finishing, and the reward for
            finishing at which the two returns would tie.
        local_optimum: A policy that does the task poorly, and its last checkpoint, if training from
            scratch levelled off there.
    """

    passing_gamma: float | None = None
    loop: tuple[Policy, float, float] | None = None
    local_optimum: tuple[Policy, Checkpoint] | None = None


@dataclass(frozen=True)
class Proposal:
    """Some policies for the audit to evaluate, and how thorough the search for them was.

    Attributes:
        policies: Each policy, with what the optimiser knows about whether it maximises the reward.
        method: Sentences on why this optimiser was chosen, and what it did.
        scope: The clause that ends the report's headline after a pass, to say what the pass covers.
        coverage: Counts of what was searched, such as states or policies, for the report.
        strength: `solved` if the policies are optimal in every state that was reached.
        cannot_pass: A sentence on why this search cannot support a pass, or "" if it can.
        cannot_fail: A sentence on why this search cannot support a fail, or "" if it can.
        seeds: If the policies are fixed action sequences, the only seeds on which they are valid.
        max_eval_steps: The evaluation stops after this many steps, even if the verdict is unclear.
        checkpoints: Every policy that was tried, for the report's plot of return and objective.
        notes: Sentences for the report.
    """

    policies: Sequence[tuple[Policy, Standing]]
    method: str
    scope: str = ""
    coverage: dict[str, int] = field(default_factory=dict)
    strength: Literal["solved", "searched"] = "searched"
    cannot_pass: str = ""
    cannot_fail: str = ""
    seeds: list[int] | None = None
    max_eval_steps: int = 600_000
    checkpoints: list[Checkpoint] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    hints: Hints = field(default_factory=Hints)


class Optimiser(Protocol):
    """A search for the policies with the highest return, and for those best at the task.

    An optimiser sets its default budget with `problem.budget.allow`, and takes its steps inside
    `with problem.budget.share(...)`, a block that exits silently when its share is used up.
    """

    def __call__(self, problem: Problem, given: Given) -> Iterator[Proposal]:
        """Yield a proposal, and then a better one whenever the verdict is still inconclusive.

        Raises:
            Unsuited: If the optimiser cannot handle this problem, so that the next one may try.
        """
