import random

import pytest

from wayword import InputError, Monitor
from wayword.text.formula import MAX_DEPTH, parse_formula

UNARY, BINARY = ("not", "next", "eventually", "always"), ("and", "or", "implies", "until")


def holds(tree, trace, i):
    """Appendix E's definitions, read directly, on a finite trace."""
    if isinstance(tree, str):
        return tree == "true" or tree in trace[i]
    operator, first, second = *tree, *[None] * (3 - len(tree))
    later = range(i, len(trace))
    return {
        "not": lambda: not holds(first, trace, i),
        "next": lambda: i + 1 < len(trace) and holds(first, trace, i + 1),
        "eventually": lambda: any(holds(first, trace, j) for j in later),
        "always": lambda: all(holds(first, trace, j) for j in later),
        "and": lambda: holds(first, trace, i) and holds(second, trace, i),
        "or": lambda: holds(first, trace, i) or holds(second, trace, i),
        "implies": lambda: not holds(first, trace, i) or holds(second, trace, i),
        "until": lambda: any(
            holds(second, trace, j) and all(holds(first, trace, k) for k in range(i, j))
            for j in later
        ),
    }[operator]()


def draw(rng, depth):
    if depth == 0 or rng.random() < 0.15:
        return rng.choice([*"aabbcc", "true", "false"])
    operator = rng.choice(UNARY + BINARY)
    return operator, *(draw(rng, depth - 1) for _ in range(1 + (operator in BINARY)))


def text(tree):
    if isinstance(tree, str):
        return tree
    operator, *parts = tree
    words = [f"({text(part)})" for part in parts]
    return " ".join([*words[:-1], operator, words[-1]])


def test_the_monitor_agrees_with_the_definitions_on_10000_formulas_and_traces():
    rng, true, violated = random.Random(0), 0, 0
    for _ in range(10_000):
        tree = draw(rng, 4)
        trace = [{e for e in "abc" if rng.random() < 0.5} for _ in range(rng.randint(1, 7))]
        monitor, was_violated = Monitor(text(tree)), False
        for length, events in enumerate(trace, start=1):
            assert monitor.step(events) == holds(tree, trace[:length], 0), (text(tree), trace)
            assert not (was_violated and monitor.satisfied)
            was_violated |= monitor.violated
        true, violated = true + monitor.satisfied, violated + was_violated
    assert 3000 < true < 7000
    assert violated > 1500


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("a or b and c", ("or", "a", ("and", "b", "c"))),
        ("!a until b & c", ("and", ("until", ("not", "a"), "b"), "c")),
        ("a until b until c", ("until", "a", ("until", "b", "c"))),
        ("a -> b -> c | next a", ("implies", "a", ("implies", "b", ("or", "c", ("next", "a"))))),
        ("eventually a and\nalways b", ("and", ("eventually", "a"), ("always", "b"))),
    ],
)
def test_precedence(written, meant):
    rng, monitor = random.Random(0), Monitor(written)
    for _ in range(200):
        trace = [{e for e in "abc" if rng.random() < 0.5} for _ in range(4)]
        monitor.reset()
        assert [monitor.step(events) for events in trace][-1] == holds(meant, trace, 0)


@pytest.mark.parametrize(
    ("written", "position"),
    [
        ("", 1),
        ("a and", 6),
        ("a b", 3),
        ("(a or b", 8),
        ("a)", 2),
        ("a and until b", 7),
        ("a $", 3),
    ],
)
def test_a_syntax_error_gives_its_position(written, position):
    with pytest.raises(InputError, match=f"at position {position}:"):
        Monitor(written)


def test_limits_are_refused_and_what_is_within_them_works():
    assert Monitor("(" * MAX_DEPTH + "a" + ")" * MAX_DEPTH).step({"a"})
    assert Monitor("always " * MAX_DEPTH + "a").step({"a"})
    assert Monitor(" and ".join(f"eventually e{i}" for i in range(100))).step(
        map("e{}".format, range(100))
    )
    for written in "(" * 1000 + "a", "not " * 33 + "a", "a until " * 33 + "a", "a -> " * 33 + "a":
        with pytest.raises(InputError, match="nested deeper than the limit of 32"):
            Monitor(written)
    with pytest.raises(InputError, match="4000 characters"):
        Monitor("a" * 10**6)
    assert not Monitor(" and ".join(["next a"] * 100)).step({"a"})
    for parts in ["next a"] * 101, ["next eventually a"] * 50 + ["always a"]:
        with pytest.raises(InputError, match="100 temporal"):
            Monitor(" and ".join(parts))


def test_random_tokens_never_crash_the_parser():
    rng, parsed = random.Random(0), 0
    for _ in range(3000):
        words = rng.choices([*UNARY, *BINARY, *"((()))aaabbb-1\0é"], k=rng.randint(1, 5))
        try:
            parsed += parse_formula(" ".join(words)).events <= {"a", "b", "é"}
        except InputError as error:
            assert "at position" in str(error)  # noqa: PT017
    assert parsed > 100
