"""Rewrite the tables of results in the manual and the README from the summaries in `results/`.

Usage, in the clone: python docs/refresh.py

Each table stands between a mark and `<!-- end -->`. The marks `<!-- table NAME -->` and
`<!-- statistics NAME -->` are for a study's own tables, and `<!-- agents NAME -->` leaves out the
rows of the controls. `<!-- headline NAME -->` is for one of `HEADLINES`, which picks its cells out
of those. `<!-- claims NAME -->` is for a paper's `verdicts`,
and `<!-- undone navigation -->` is for the table of `departures`.
"""

import re
from functools import cache
from pathlib import Path

import departures
import verdicts

import wayword

ROOT = Path(__file__).resolve().parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
MARKED = re.compile(
    r"(<!-- (table|agents|statistics|headline|claims|undone) (\S+) -->\n).*?(<!-- end -->)",
    re.DOTALL,
)

# For each: its first headings, the studies' columns that follow, and its rows. A row has its first
# cells, a study, and how that study's row begins.
HEADLINES = {
    "navigation": (
        "Trained on | Method",
        ["Seeds", "self-stop", "beacon"],
        [
            (
                "Random walks | `--method stitch --preset best`, which adds word vectors",
                "stitch",
                "best",
            ),
            ("Random walks | `--method stitch`", "stitch-default", "default"),
            ("Random walks | The paper's sparse reward token", "r2r", "lstm | sparse"),
            ("Random walks | Behaviour cloning", "r2r", "lstm | bc"),
            ("Expert paths | Behaviour cloning", "r2r-expert", "lstm"),
            ("Nothing | A random walk that avoids revisits", "r2r", "explorer (control)"),
        ],
    ),
    "shaping": (
        "Extra reward",
        ["Final wins, %", "AUC"],
        [
            ("None", "rules", "none"),
            ("Completed steps, each rewarded once", "rules", "rule1, once"),
            ("Half-completed steps too, rewarded repeatedly", "rules", "rule3, repeat"),
            ("A learned model's score, rewarded repeatedly", "matcher-a1", "raw matcher"),
            ("That model with a threshold, rewarded once", "matcher-a1", "conformal, once"),
        ],
    ),
}


def refreshed(text: str) -> str:
    """Return a page with each marked table as the summaries now give it."""
    return MARKED.sub(lambda m: f"{m[1]}\n{_table(m[2], m[3])}\n\n{m[4]}", text)


def _table(mark: str, name: str) -> str:
    if mark == "claims":
        return _markdown(verdicts.table(name, outcome))
    if mark == "undone":
        return _markdown(departures.table(outcome))
    if mark == "agents":
        return "\n".join(r for r in outcome(name).table.splitlines() if "(control) |" not in r)
    if mark != "headline":
        return getattr(outcome(name), mark)
    first, columns, rows = HEADLINES[name]
    headings = [*first.split(" | "), *columns]
    body = [[own, *(_cell(study, row, column) for column in columns)] for own, study, row in rows]
    return _markdown([headings, ["---"] * len(headings), *body])


def _markdown(rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _cell(study: str, row: str, column: str) -> str:
    """Return one cell of a study's table, without any spread over seeds."""
    headings, *lines = outcome(study).table.splitlines()
    (line,) = (line for line in lines if line.startswith(f"| {row} |"))
    cells = dict(zip(headings.split("|"), line.split("|"), strict=True))
    return cells[f" {column} "].partition("±")[0].strip()


@cache
def outcome(name: str):
    """Return the stored results of a built-in study, or of one in `benchmarks/departures`."""
    is_built_in = not name.startswith("departures-")
    study = name if is_built_in else ROOT / "benchmarks/departures" / f"{name}.toml"
    return wayword.run_study(study, ROOT / "results", dry_run=True)


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(refreshed(page.read_text("utf-8")), "utf-8", newline="\n")
