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
"""The type of a boolean flag that has no `--no-` form."""


def stdout_to_stderr() -> AbstractContextManager[object]:
    """Redirect standard output to standard error, to keep a user's `print` out of the results."""
    return redirect_stdout(sys.stderr)


def print_text(text: str) -> None:
    """Print text with control characters escaped, since it may come from a user's files."""
    print(printable(text))


def print_json(value: Mapping[str, object]) -> None:
    print(json.dumps(value))


def print_differences(result: Mapping[str, Any]) -> None:
    """Print the result of `wayword.compare`, with a row for each metric."""
    from wayword.common.statistics import TOO_FEW, format_interval  # scipy.stats is slow to import.

    format_row = "{:<6}{:>7}{:>7}{:>8}{:>25}{:>22}".format
    print_text("{episodes} episodes in {buildings} buildings\n".format(**result))
    print_text(format_row("", "A", "B", "A - B", "95% over instructions", "95% over buildings"))
    for key, heading in METRICS.items():
        row = result[key]
        means = f"{row['a']:.1f}", f"{row['b']:.1f}", f"{row['difference']:+.1f}"
        intervals = map(format_interval, (row["over_instructions"], row["over_buildings"]))
        print_text(format_row(heading, *means, *intervals))
    if not all(result[key]["over_buildings"] for key in METRICS):
        print_text(f"\n{TOO_FEW}")


def print_scores(agents: Mapping[str, Mapping[str, Scores]]) -> None:
    """Print navigation scores, with a block for each stopping protocol and a row for each agent.

    `agents` maps an agent's name to its scores by protocol.
    """
    first_agent = next(iter(agents.values()))
    if any("rebuilt_graph" in scores for scores in first_agent.values()):
        print_text(
            "The graph was rebuilt from logged routes: it has only the moves that they made."
        )
    if any("object_in_sight" in scores for scores in first_agent.values()):
        print_text("By REVERIE's rule: success is stopping where the object is in sight.")
    width = max(map(len, [*first_agent, *(f"  {name}" for name in agents)]))
    for protocol, scores in first_agent.items():
        counts = f"{scores['episodes']} episodes"
        if scores.get("missing"):
            counts += f", without {scores['missing']} that the file lacks"
        if scores["left_out"]:
            counts += f", without {scores['left_out']} that start at the beacon"
        headings = "".join(f"{heading:>7}" for heading in METRICS.values())
        print_text(f"\n{protocol:<{width}}{headings}   ({counts})")
        if scores["episodes"]:
            for name, row in agents.items():
                cells = "".join(f"{row[protocol][metric]:7.1f}" for metric in METRICS)
                print_text(f"  {name:<{width - 2}}{cells}")
