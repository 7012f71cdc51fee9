"""Split a BabyAI mission into clauses, and test an environment step against each clause.

A clause, such as "open the red door", has two constraints: an action, and the object to act on.
"""

from typing import Any

MAX_CLAUSES = 4

_LEFT, _RIGHT, _FORWARD, _PICK_UP, _DROP, _TOGGLE = range(6)

MANIPULATIONS = (_PICK_UP, _DROP, _TOGGLE)
"""The actions that can change the cell in front of the agent."""


def clauses(mission: Any) -> list[Any]:
    """Return the clauses of a minigrid instruction in the order in which they must be done.

    Clauses that are joined by "and" keep their written order.
    """
    if not hasattr(mission, "instr_a"):
        return [mission]
    first, second = clauses(mission.instr_a), clauses(mission.instr_b)
    return second + first if type(mission).__name__ == "AfterInstr" else first + second


def constraints(clause: Any, level: Any, action: int) -> tuple[bool, bool]:
    """Return whether the last step met the clause's action constraint and its object constraint.

    A failed action, such as toggling a door that stays closed, does not meet the action constraint.
    So a step that meets both constraints completes the clause.
    """
    x, y = level.front_pos
    ahead, kind = level.grid.get(x, y), type(clause).__name__
    if kind == "GoToInstr":
        return action in (_LEFT, _RIGHT, _FORWARD), _matches_description(ahead, clause.desc)
    if kind == "OpenInstr":
        is_closed = ahead is not None and ahead.type == "door" and not ahead.is_open
        return action == _TOGGLE and not is_closed, _matches_description(ahead, clause.desc)
    # In minigrid, "a grey object" also describes the walls, which cannot be picked up.
    portable = ahead if ahead is not None and ahead.can_pickup() else None
    if kind == "PickupInstr":
        is_ahead = _matches_description(portable, clause.desc)
        is_carried = _matches_description(level.carrying, clause.desc)
        return action == _PICK_UP and portable is None, is_ahead or is_carried
    # The remaining kind is `PutNextInstr`: put `desc_move` next to `desc_fixed`.
    is_beside = any(abs(x - u) + abs(y - v) == 1 for u, v in clause.desc_fixed.obj_poss)
    has_object = _matches_description(level.carrying or portable, clause.desc_move)
    return action == _DROP and level.carrying is None, is_beside and has_object


def _matches_description(obj: Any, description: Any) -> bool:
    return any(obj is named for named in description.obj_set)
