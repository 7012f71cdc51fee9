"""The name of an object that cannot be imported changes with its behaviour, and only with that."""

import subprocess
import sys

import pytest

from wayword.common.objects import name_of

CELL = """
import collections, functools, threading
import numpy as np

SCALE, LOCK, RNG, RECENT = 1, threading.Lock(), np.random.default_rng(), collections.deque([2])

class Node:
    __slots__ = "cost", "after", "near"

    def __init__(self, cost, after):
        self.cost, self.after, self.near = cost, after, {self, "north", "south"}

    @property
    def doubled(self):
        return self.cost * 3

@functools.cache
def bonus(step, weight=4):
    return [SCALE * weight for _ in RECENT]

def make(cost):
    first = Node(cost, None)
    for _ in range(30):
        first = Node(0, first)
    table = np.array([5.0])
    return lambda *step: (LOCK, RNG, first, table, bonus(step=6))

reward = make(7)
"""


def named(text, file="<cell 1>"):
    exec(compile(text, file, "exec"), cell := {"__name__": "__main__"})
    return name_of(cell["reward"])


@pytest.mark.parametrize(
    ("old", "new"), [*((digit, "9") for digit in "124567"), ("* 3", "+ 3"), ("step=", "weight=")]
)
def test_an_edit_of_anything_that_the_object_uses_changes_its_name(old, new):
    assert named(CELL.replace(old, new)) != named(CELL)


def test_the_name_is_the_same_in_another_cell_and_another_process():
    script = f"{CELL}\nfrom wayword.common.objects import name_of\nprint(name_of(reward))"
    other = subprocess.check_output([sys.executable, "-c", script], text=True).strip()
    assert named("\n\n# A comment.\n" + CELL, "<cell 8>") == named(CELL) == other


def test_a_long_chain_of_objects_is_followed_to_its_end():
    long = CELL.replace("range(30)", "range(1200)").replace("{self, ", "{")
    assert named(long) != named(long.replace("make(7)", "make(8)"))


def test_an_edit_of_a_module_that_the_object_uses_changes_its_name(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "named_helper.py").write_text("def bonus():\n    import named_weights\n")
    (tmp_path / "named_weights.py").write_text("WEIGHT = 1\n")
    text = "import named_helper\nreward = lambda *step: named_helper.bonus()"
    before = named(text)
    (tmp_path / "named_weights.py").write_text("WEIGHT = 2\n")
    assert named(text) != before
