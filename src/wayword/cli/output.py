"""Print results on standard output."""

import json
import sys
from collections.abc import Mapping
from contextlib import AbstractContextManager, redirect_stdout
from typing import Any

from tyro.conf import FlagCreatePairsOff

from wayword.common.errors import printable
from wayword.navigation.evaluation.scores import METRICS, Scores

Switch = FlagCreatePairsOff[bool]
"""A flag with no `--no-` twin."""


def only_results() -> AbstractContextManager[object]:
    """Send whatever an environment or a user's code prints to standard error."""
    return redirect_stdout(sys.stderr)


def say(text: str) -> None:
    """Print text that may hold a user's names."""
    print(printable(text))


def print_json(value: Mapping[str, object]) -> None:
    """Print one JSON object."""
    print(json.dumps(value))


def print_differences(result: Mapping[str, Any]) -> None:
    """Print what `compare` returns, with a row for each metric."""
    from wayword.common.statistics import TOO_FEW, ends_text  # scipy.stats is slow to import.

    line = "{:<6}{:>7}{:>7}{:>8}{:>25}{:>22}".format
    say("{episodes} episodes in {buildings} buildings\n".format(**result))
    say(line("", "A", "B", "A - B", "95% over instructions", "95% over buildings"))
    for key, heading in METRICS.items():
        row = result[key]
        means = f"{row['a']:.1f}", f"{row['b']:.1f}", f"{row['difference']:+.1f}"
        say(
            line(
                heading, *means, *map(ends_text, (row["over_instructions"], row["over_buildings"]))
            )
        )
    if not all(result[key]["over_buildings"] for key in METRICS):
        say(f"\n{TOO_FEW}")


def print_scores(agents: Mapping[str, Mapping[str, Scores]]) -> None:
    """Print a table with a block for each protocol, and in it a row for each agent."""
    first = next(iter(agents.values()))
    if any("rebuilt_graph" in scores for scores in first.values()):
        say("The graph was rebuilt from logged routes: it has only the moves that they made.")
    if any("object_in_sight" in scores for scores in first.values()):
        say("By REVERIE's rule: success is stopping where the object is in sight.")
    width = max(map(len, [*first, *(f"  {name}" for name in agents)]))
    for protocol, scores in first.items():
        counts = f"{scores['episodes']} episodes"
        if scores.get("missing"):
            counts += f", without {scores['missing']} that the file lacks"
        if scores["left_out"]:
            counts += f", without {scores['left_out']} that start at the beacon"
        say(f"\n{protocol:<{width}}{''.join(f'{h:>7}' for h in METRICS.values())}   ({counts})")
        for name, row in agents.items() if scores["episodes"] else ():
            say(f"  {name:<{width - 2}}{''.join(f'{row[protocol][k]:7.1f}' for k in METRICS)}")
