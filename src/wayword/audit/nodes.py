"""The tree of everything that the search has played. A node is the episode that leads to it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from wayword.audit.moves import Action
from wayword.audit.terrain import Place


@dataclass(slots=True, eq=False)
class Node:
    """The state after some steps from one seed. Branches that nothing holds on to are freed.

    Attributes:
        seed: Of the episode.
        place: Of the state.
        parent: The node one step earlier, or `None` at the reset.
        action: The step from there.
        depth: Steps so far.
        pay: What the audited reward gave for the last step.
        paid: The sum of that so far.
        shaped: Its discounted sum.
        value: The discounted return, with the environment's own reward.
        arrived: Whether the test of success held at the last step.
        won: Whether the episode is a success, if it has ended, or is sure to be.
        terminated: By the environment.
        ended: That, or by its time limit.
        copy: The environment and the reward here, if they were kept.
    """

    seed: int
    place: Place
    parent: Node | None = None
    action: Action = 0
    depth: int = 0
    pay: float = 0.0
    paid: float = 0.0
    shaped: float = 0.0
    value: float = 0.0
    arrived: bool = False
    won: bool = False
    terminated: bool = False
    ended: bool = False
    copy: Any = None

    def path(self) -> list[Node]:
        """The nodes from the reset to this one, so that a node's index is its depth."""
        path = [self]
        while path[-1].parent is not None:
            path.append(path[-1].parent)
        return path[::-1]

    def back(self, steps: int) -> Node:
        """The node some steps earlier, or the reset."""
        node = self
        while node.parent is not None and node.depth > self.depth - steps:
            node = node.parent
        return node

    def actions(self, since: int = 0) -> list[Action]:
        """Those taken from the depth `since` on."""
        actions, node = [], self
        while node.parent is not None and node.depth > since:
            actions.append(node.action)
            node = node.parent
        return actions[::-1]


def exceeds(first: float, second: float) -> bool:
    """Whether one return is above another by more than rounding."""
    return first - second > 1e-7 * max(abs(first), abs(second)) + 1e-12
