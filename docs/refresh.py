"""Rewrite the tables of results in the manual and the README from the summaries in `results/`.

Usage, in the clone: python docs/refresh.py

Each table stands between a mark and `<!-- end -->`. The marks `<!-- table NAME -->` and
`<!-- statistics NAME -->` are for a study's own tables. `<!-- headline NAME -->` is for one of
`HEADLINES`, which picks its cells out of those. `<!-- claims NAME -->` is for a paper's `verdicts`.
"""

import re
from functools import cache
from pathlib import Path

import verdicts

import wayword

ROOT = Path(__file__).resolve().parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
MARKED = re.compile(
    r"(<!-- (table|statistics|headline|claims) (\S+) -->\n).*?(<!-- end -->)", re.DOTALL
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
    """A page with each marked table as the summaries now give it."""
    return MARKED.sub(lambda m: f"{m[1]}\n{_table(m[2], m[3])}\n\n{m[4]}", text)


def _table(mark: str, name: str) -> str:
    if mark == "claims":
        return _markdown(verdicts.table(name, outcome))
    if mark != "headline":
        return getattr(outcome(name), mark)
    first, columns, rows = HEADLINES[name]
    headings = [*first.split(" | "), *columns]
    body = [[own, *(_cell(study, row, column) for column in columns)] for own, study, row in rows]
    return _markdown([headings, ["---"] * len(headings), *body])


def _markdown(rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _cell(study: str, row: str, column: str) -> str:
    """One cell of a study's table, without any spread over seeds."""
    headings, *lines = outcome(study).table.splitlines()
    (line,) = (line for line in lines if line.startswith(f"| {row} |"))
    cells = dict(zip(headings.split("|"), line.split("|"), strict=True))
    return cells[f" {column} "].partition("±")[0].strip()


@cache
def outcome(name: str):
    """A study's tables, as they stand."""
    return wayword.run_study(name, ROOT / "results", dry_run=True)


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(refreshed(page.read_text("utf-8")), "utf-8", newline="\n")
