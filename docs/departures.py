"""The navigation paper's claims that fall short in our runs, with our departures undone in turn.

The studies are in `benchmarks/departures`. Each labels its runs with the departure that is `undone`
and with a `cell`, which is a log and a method. `refresh.py` writes the table into `departures.md`.
"""

import verdicts

STUDIES = [f"departures-{name}" for name in ("agent", "other-logs", "logs", "return", "budget")]
SHORT_OF_THE_PAPER = "Not reproduced", "Reproduced, but smaller"


def table(outcome):
    """Return the table's rows: a claim's gain in SR under each departure that was undone for it."""
    runs = {(r["undone"], r["cell"]): r for study in STUDIES for r in outcome(study).runs}
    departures = list(dict.fromkeys(undone for undone, _ in runs))
    headings = ["Claim", "The paper", "Ours", *(d[0].upper() + d[1:] for d in departures)]
    rows = [headings, ["---"] * len(headings)]
    _, _, *verdict_rows = verdicts.table("navigation", outcome)
    for claim, (*_, verdict) in zip(verdicts.CLAIMS["navigation"], verdict_rows, strict=True):
        if verdict in SHORT_OF_THE_PAPER:
            first, second = verdicts.samples(claim, outcome)
            pairs = [claim.paper, (first.mean(), second.mean())]
            pairs += [_scores(claim, undone, runs) for undone in departures]
            rows.append([claim.text, *(f"{p[0] - p[1]:+.1f}" if p else "" for p in pairs)])
    return rows


def _scores(claim, undone, runs):
    """Return the claim's two scores with one departure undone, or `None` if either was not run."""
    pair = [runs.get((undone, ", ".join(labels))) for labels in claim.rows]
    if None in pair:
        return None
    return [run[value] for run, value in zip(pair, claim.values, strict=True)]
