"""Parse formulas of linear temporal logic on finite traces (appendix E of Huang et al. 2023).

The operators, from the lowest precedence to the highest, are `implies`, `or`, `and`, `until`, and
the unary `not`, `next`, `eventually` and `always`. `implies` and `until` are right-associative.

Every formula is rewritten with the appendix's six primitives, which `Form` lists.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Literal

from wayword.common.errors import InputError, require

MAX_LENGTH = 4000  # Characters.
MAX_TEMPORAL = 100  # Temporal operators.
MAX_DEPTH = 32  # Levels of nested operators and brackets.

Form = Literal["true", "event", "not", "and", "next", "until"]

_SYMBOLS = {"!": "not", "&": "and", "|": "or", "->": "implies"}
_TEMPORAL = ("next", "until", "eventually", "always")
KEYWORDS = frozenset({*_TEMPORAL, "not", "and", "or", "implies", "true", "false"})
NAME = re.compile(r"[^\W\d]\w*")
_TOKEN = re.compile(rf"{NAME.pattern}|->|\S")


@dataclass(frozen=True, eq=False)
class Formula:
    """A node of a formula's syntax tree.

    Attributes:
        form: The primitive at this node.
        operands: The subformulas that the primitive applies to.
        name: The event's name, if `form` is `event`.
        events: The names of all events in the formula.
    """

    form: Form
    operands: tuple[Formula, ...] = ()
    name: str = ""
    events: frozenset[str] = field(init=False)

    def __post_init__(self) -> None:
        events = frozenset([self.name] if self.form == "event" else [])
        object.__setattr__(self, "events", events.union(*(part.events for part in self.operands)))


_TRUE = Formula("true")


def parse_formula(text: str) -> Formula:
    """Parse a formula. A syntax error gives its position in the text, counted from 1."""
    require(len(text) <= MAX_LENGTH, f"the formula is over the limit of {MAX_LENGTH} characters")
    parser = _Parser(text)
    formula = parser.implication(0)
    parser.expect("", "an operator or the end")
    temporal = sum(token in _TEMPORAL for token in _TOKEN.findall(text))
    require(
        temporal <= MAX_TEMPORAL,
        f"the formula is over the limit of {MAX_TEMPORAL} temporal operators: it has {temporal}",
    )
    return formula


def _not(formula: Formula) -> Formula:
    return Formula("not", (formula,))


def _or(formulas: list[Formula]) -> Formula:
    return _not(Formula("and", tuple(map(_not, formulas))))


class _Parser:
    """A recursive-descent parser, with a method for each precedence level."""

    def __init__(self, text: str) -> None:
        self._text = text
        found = [(_SYMBOLS.get(m[0], m[0]), m.start()) for m in _TOKEN.finditer(text)]
        self._tokens, self._next = [*found, ("", len(text))], 0

    @property
    def _token(self) -> str:
        token, _ = self._tokens[self._next]
        return token

    def implication(self, depth: int) -> Formula:
        left = self._disjunction(depth)
        return _or([_not(left), self.implication(depth + 1)]) if self._take("implies") else left

    def expect(self, token: str, expected: str) -> None:
        if not self._take(token):
            raise self._unexpected(expected)

    def _disjunction(self, depth: int) -> Formula:
        parts = [self._conjunction(depth)]
        while self._take("or"):
            parts.append(self._conjunction(depth))
        return _or(parts) if len(parts) > 1 else parts[0]

    def _conjunction(self, depth: int) -> Formula:
        parts = [self._until(depth)]
        while self._take("and"):
            parts.append(self._until(depth))
        return Formula("and", tuple(parts)) if len(parts) > 1 else parts[0]

    def _until(self, depth: int) -> Formula:
        left = self._unary(depth)
        return Formula("until", (left, self._until(depth + 1))) if self._take("until") else left

    def _unary(self, depth: int) -> Formula:
        if depth > MAX_DEPTH:
            raise self._syntax_error(f"nested deeper than the limit of {MAX_DEPTH}")
        if self._take("not"):
            return _not(self._unary(depth + 1))
        if self._take("next"):
            return Formula("next", (self._unary(depth + 1),))
        if self._take("eventually"):
            return Formula("until", (_TRUE, self._unary(depth + 1)))
        if self._take("always"):
            return _not(Formula("until", (_TRUE, _not(self._unary(depth + 1)))))
        if self._take("("):
            inner = self.implication(depth + 1)
            self.expect(")", "an operator or ')'")
            return inner
        if self._take("true"):
            return _TRUE
        if self._take("false"):
            return _not(_TRUE)
        name = self._token
        if name in KEYWORDS or not NAME.fullmatch(name):
            raise self._unexpected("an event's name or '('")
        self._next += 1
        return Formula("event", name=name)

    def _take(self, token: str) -> bool:
        """Consume the next token if it equals `token`, and return whether it did."""
        found = self._token == token
        if found:
            self._next += 1
        return found

    def _unexpected(self, expected: str) -> InputError:
        found = repr(self._token) if self._token else "the end"
        return self._syntax_error(f"expected {expected}, found {found}")

    def _syntax_error(self, cause: str) -> InputError:
        _, at = self._tokens[self._next]
        text = re.sub(r"\s", " ", self._text)
        before, after = text[max(at - 30, 0) : at], text[at : at + 30]
        return InputError(
            f"the formula, at position {at + 1}: {cause}\n  {before}{after}\n  {' ' * len(before)}^"
        )
