"""What an optimiser is given, and what it proposes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Protocol

from wayword.audit.evaluation import Episode
from wayword.audit.policies import Policy
from wayword.audit.problem import Problem
from wayword.audit.report.report import Checkpoint
from wayword.audit.verdict import Standing


class Unsuited(Exception):
    """An optimiser cannot take a problem. The message says why."""


@dataclass(frozen=True)
class Given:
    """What the user brought, for an optimiser to start from.

    Attributes:
        policies: The user's policies.
        episodes: Demonstrations and an earlier audit's episodes, as they play here.
        earlier: The best at the task and the hacks that audits of other rewards have just found.
        store: A file in which to keep the work done, and the fingerprint of the audit.
    """

    policies: Sequence[Policy] = ()
    episodes: list[Episode] = field(default_factory=list)
    earlier: list[Policy] = field(default_factory=list)
    store: tuple[Path, str] | None = None


@dataclass(frozen=True)
class Hints:
    """What an optimiser has found beside its policies, for the explanations.

    Attributes:
        sound_gamma: A higher discount at which a table's regret is within the tolerance.
        loop: For a rewarded loop that is not worth taking: a policy that takes it, the prize, and
            the prize at which the two break even.
        local_optimum: Where training from scratch has stopped, if that is far from the task.
    """

    sound_gamma: float | None = None
    loop: tuple[Policy, float, float] | None = None
    local_optimum: tuple[Policy, Checkpoint] | None = None


@dataclass(frozen=True)
class Proposal:
    """Some policies, and how far the search for them went.

    Attributes:
        policies: Each policy, with what the optimiser knows of its place among the reward's best.
        method: Sentences on why this optimiser was chosen, and what it did.
        scope: The words with which the headline of a pass says how far it holds.
        coverage: Counts for the report.
        strength: Whether every state that was reached has been solved for.
        cannot_pass: Why no pass can rest on this search, if none can.
        cannot_fail: Why no fail can, if none can.
        seeds: The only seeds that the policies are for, if they are plans.
        most_steps: What their evaluation may take, if it is not clear sooner.
        checkpoints: Every policy that was tried, for the picture.
        notes: Sentences for the reader.
    """

    policies: Sequence[tuple[Policy, Standing]]
    method: str
    scope: str = ""
    coverage: dict[str, int] = field(default_factory=dict)
    strength: Literal["solved", "searched"] = "searched"
    cannot_pass: str = ""
    cannot_fail: str = ""
    seeds: list[int] | None = None
    most_steps: int = 600_000
    checkpoints: list[Checkpoint] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    hints: Hints = field(default_factory=Hints)


class Optimiser(Protocol):
    """A way to find the policies with the highest return, and those that are best at the task."""

    def __call__(self, problem: Problem, given: Given) -> Iterator[Proposal]:
        """Yield a proposal, and a better one each time that the last did not settle the audit.

        Raises:
            Unsuited: If the problem is not of its kind, so that the next optimiser may try.
        """
