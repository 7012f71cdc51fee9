"""Monitor a temporal formula over a trace, one step at a time, by formula progression.

After each step, what remains to be satisfied is a Boolean function of *claims*. A claim says that
there is a next step and that some subformula holds from that step on. The function is stored as a
reduced ordered binary decision diagram (BDD). Equal functions are then the same node, so a trace of
any length visits finitely many states.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import Any

from wayword.common.errors import join_first, require
from wayword.text.formula import Formula, parse_formula

MAX_NODES = 200_000
"""The maximum number of BDD nodes for one formula. Some short formulas need exponentially many."""

FALSE, TRUE = 0, 1


class Automaton:
    """A deterministic automaton for a formula. Its states are BDD nodes, built on demand.

    Attributes:
        events: The names of the events that the formula uses.
        start: The state before the first step. No formula holds on an empty trace.
    """

    def __init__(self, formula: Formula) -> None:
        self.events = formula.events
        # Claim `i` says: there is a next step, and `_formulas[i]` holds from that step on.
        self._claims: dict[Formula, int] = {}
        self._list_claims(formula, is_claim=True)
        self._formulas = list(self._claims)
        # A node is (claim, low, high). It leads to `low` if the claim is false, else to `high`.
        self._nodes = [(len(self._claims), end, end) for end in (FALSE, TRUE)]
        # These cache each node's index, each result of `_if_then_else`, and each result of `after`.
        self._numbers: dict[tuple[int, int, int], int] = {}
        self._choices: dict[tuple[int, int, int], int] = {}
        self._moves: dict[tuple[int, frozenset[str]], int] = {}
        self.start = self._claim(formula)

    def __deepcopy__(self, memo: dict[int, Any]) -> Automaton:
        """Share the automaton between copies of an environment, since it holds only caches."""
        return self

    def after(self, state: int, events: frozenset[str]) -> int:
        """Return the next state, given the set of events that happen at this step."""
        if state in (FALSE, TRUE):
            return state
        if (state, events) not in self._moves:
            claim, low, high = self._nodes[state]
            holds = self._progress(self._formulas[claim], events)
            moved = self._if_then_else(holds, self.after(high, events), self.after(low, events))
            self._moves[state, events] = moved
        return self._moves[state, events]

    def accepts(self, state: int) -> bool:
        """Return whether the formula holds if the trace ends here.

        There is then no next step, so every claim is false.
        """
        while state not in (FALSE, TRUE):
            _, low, _ = self._nodes[state]
            state = low
        return state == TRUE

    def _list_claims(self, formula: Formula, is_claim: bool) -> None:
        if is_claim or formula.form == "until":
            self._claims.setdefault(formula, len(self._claims))
        for operand in formula.operands:
            self._list_claims(operand, formula.form == "next")

    def _progress(self, formula: Formula, events: frozenset[str]) -> int:
        """Return the BDD that the next step must satisfy, for `formula` to hold from this step."""
        if formula.form == "next":
            return self._claim(formula.operands[0])
        parts = [self._progress(operand, events) for operand in formula.operands]
        if formula.form == "not":
            return self._if_then_else(parts[0], FALSE, TRUE)
        if formula.form == "until":
            left, right = parts
            keeps_waiting = self._if_then_else(left, self._claim(formula), FALSE)
            return self._if_then_else(right, TRUE, keeps_waiting)
        if formula.form == "event":
            return TRUE if formula.name in events else FALSE
        conjunction = TRUE
        for part in reversed(parts):
            conjunction = self._if_then_else(part, conjunction, FALSE)
        return conjunction

    def _claim(self, formula: Formula) -> int:
        return self._node(self._claims[formula], FALSE, TRUE)

    def _if_then_else(self, test: int, yes: int, no: int) -> int:
        """Return the BDD of `yes if test else no`: the standard ITE operation."""
        if test in (FALSE, TRUE) or yes == no:
            return no if test == FALSE else yes
        key = test, yes, no
        if key not in self._choices:
            require(
                len(self._choices) < MAX_NODES,
                f"the formula needs more than the limit of {MAX_NODES:,} nodes to follow",
            )
            claim, _, _ = min(self._nodes[node] for node in key)
            lows, highs = zip(*(self._branches(node, claim) for node in key), strict=True)
            low, high = self._if_then_else(*lows), self._if_then_else(*highs)
            self._choices[key] = self._node(claim, low, high)
        return self._choices[key]

    def _branches(self, node: int, claim: int) -> tuple[int, int]:
        """Return what a node reduces to when `claim` is false, and when `claim` is true."""
        node_claim, low, high = self._nodes[node]
        return (low, high) if node_claim == claim else (node, node)

    def _node(self, claim: int, low: int, high: int) -> int:
        if low == high:
            return low
        if (claim, low, high) not in self._numbers:
            self._numbers[claim, low, high] = len(self._nodes)
            self._nodes.append((claim, low, high))
        return self._numbers[claim, low, high]


class Monitor:
    """Check, one step at a time, whether a trace of events satisfies a temporal formula.

    The operators are `not`, `and`, `or`, `implies`, `next`, `until`, `eventually` and `always`.
    Traces are finite: `next` is false at the last step, and `until` must be met before the end.

    Args:
        formula: The formula's text, such as `eventually (key and eventually door)`.
    """

    def __init__(self, formula: str) -> None:
        self._automaton = Automaton(parse_formula(formula))
        self.reset()

    @property
    def events(self) -> Collection[str]:
        """The names of the events that the formula uses."""
        return self._automaton.events

    @property
    def satisfied(self) -> bool:
        """Whether the formula holds on the steps so far."""
        return self._automaton.accepts(self._state)

    @property
    def violated(self) -> bool:
        """Whether the formula has reduced to `false`, so that no later step can satisfy it."""
        return self._state == FALSE

    def reset(self) -> None:
        """Start a new trace."""
        self._state = self._automaton.start

    def step(self, events: Iterable[str] = ()) -> bool:
        """Advance the trace by one step, and return `satisfied`.

        Args:
            events: The names of the events that happen at this step. Names that the formula does
                not use are ignored.
        """
        require(
            not isinstance(events, str),
            f"give a set of events, such as {{{join_first([events])!r}}}",
        )
        known_events = self._automaton.events.intersection(events)
        self._state = self._automaton.after(self._state, known_events)
        return self.satisfied
