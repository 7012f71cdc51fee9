"""The papers' claims, and the verdict that the stored results give on each.

`claims.md` states the rules. `refresh.py` writes the two tables into it.
"""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from scipy import stats

from wayword.common.statistics import CONFIDENCE, difference_interval

AUC, SR, RND = "summary.auc", "unseen.protocols.beacon.sr", "PPO + RND"
AUC_MARGIN, SR_MARGIN = 0.2, 3.0
"""What counts as no difference: a share of PPO + RND's AUC, and points of SR."""

MAX_SEEDS = 1000
"""The search for the number of seeds that would settle a claim ends here."""


@dataclass(frozen=True)
class Claim:
    """A claim that one row of a study scores more than another row, or the same.

    Attributes:
        text: The claim in words.
        study: The name of the study that has both rows.
        rows: The labels that identify each row. The row that should score more comes first.
        paper: The paper's figure for each row, if it gives them.
        values: The path of each row's figure in a run's results, such as `summary.auc`.
        kind: `more`, `same`, or `spread` for a claim of a larger variance.
        unit: For an AUC, the study that has PPO + RND in the same rooms, and the paper's AUC for
            PPO + RND. The paper's effect is scaled by the ratio of our AUC to the paper's.
    """

    text: str
    study: str
    rows: tuple[tuple[str, ...], tuple[str, ...]]
    paper: tuple[float, float] | None
    values: tuple[str, str] = (SR, SR)
    kind: str = "more"
    unit: tuple[str, float] | None = None


_UNITS = {"2": 0.550, "6": 0.633, "7": 0.201, "8": 0.817}


def shaping(text, table, first, second, paper, kind="more"):
    study = f"shaping-table{table}"
    return Claim(
        text, study, ((first,), (second,)), paper, (AUC, AUC), kind, (study, _UNITS[table])
    )


def coarser(text, first, second, kind="more"):
    rows, unit = ((first,), (second,)), ("shaping-table7", _UNITS["7"])
    return Claim(text, "shaping-figure6", rows, None, (AUC, AUC), kind, unit)


def pixels(text, first, second, paper, kind="more"):
    rows, unit = ((first,), (second,)), ("pixels", _UNITS["7"])
    return Claim(f"From pixels in A1, {text}", "pixels", rows, paper, (AUC, AUC), kind, unit)


def navigation(text, table, logs, first, second, paper, value=SR, kind="more"):
    rows = (logs, first), (logs, second)
    return Claim(text, f"navigation-table{table}", rows, paper, (value, value), kind)


RULE1, RULE2, RULE3, MATCHER = (f"{RND} + {r}" for r in ("rule 1", "rule 2", "rule 3", "matcher"))
TOUGH, T2 = "unseen-tough.protocols.beacon.sr", "unseen-t2.protocols.beacon.sr"
VERBS = ("test.negatives.verb.balanced_accuracy",) * 2

# fmt: off
CLAIMS = {
    "shaping": [
        shaping("PPO needs RND", "2", RND, "PPO", (0.550, 0.0)),
        shaping("Without RND, rule 1 helps in A2", "6", "PPO + rule 1", "PPO", (0.287, 0.0)),
        shaping("Rule 1 does about as well as RND alone", "2", RULE1, RND, (0.608, 0.550), "same"),
        shaping("In A1, rule 1 beats RND alone", "7", RULE1, RND, (0.433, 0.201)),
        shaping("In A2, RND alone beats rule 1", "6", RND, RULE1, (0.633, 0.571)),
        shaping("RND alone beats RND with rule 2", "2", RND, RULE2, (0.550, 0.183)),
        shaping("RND alone beats RND with rule 3", "2", RND, RULE3, (0.550, 0.051)),
        shaping("Rule 2 beats rule 3", "2", RULE2, RULE3, (0.183, 0.051)),
        shaping("In A1, RND alone equals the matcher", "7", RND, MATCHER, (0.201, 0.174), "same"),
        pixels("rule 1 beats RND alone", RULE1, RND, (0.433, 0.201)),
        pixels("RND alone beats rule 3", RND, RULE3, (0.201, 0.152)),
        pixels("rule 2 does about as well as RND alone", RULE2, RND, (0.225, 0.201), "same"),
        pixels("rule 1 beats rule 2", RULE1, RULE2, (0.433, 0.225)),
        coarser("In A1, the whole instruction equals one with steps skipped (figure 6)",
                "whole", "steps skipped", "same"),
        coarser("In A1, the whole instruction beats one that names only places",
                "whole", "actions dropped"),
        coarser("Seeds vary more if the instruction names only places (table 3)",
                "actions dropped", "whole", "spread"),
        Claim(
            "Frame differences and phrase corruption improve the matcher (table 10)",
            "shaping-table10",
            (("and phrase corruption",), ("pretraining and detector",)), (70, 55), VERBS,
        ),
    ],
    "navigation": [
        *(
            navigation(f"`{first}` beats `{second}` on `{log}`", 1, log, first, second, paper)
            for first, second, log, paper in [
                ("sparse", "bc", "random", (60.7, 20.5)),
                ("sparse", "bc", "noisy30", (67.5, 48.5)),
                ("sparse", "bc", "noisy15", (68.5, 52.1)),
                ("sparse", "bc", "mixture", (68.9, 57.2)),
                ("sparse", "bc", "expert", (67.1, 54.9)),
                ("sparse", "dense", "random", (60.7, 57.0)),
                ("dense", "bc", "random", (57.0, 20.5)),
                ("dense", "bc", "noisy30", (65.5, 48.5)),
                ("dense", "bc", "expert", (67.0, 54.9)),
                ("return", "bc", "noisy30", (55.3, 48.5)),
                ("return", "bc", "expert", (59.6, 54.9)),
                ("bc", "return", "random", (20.5, 14.1)),
            ]
        ),
        navigation(
            "`sparse` beats `bc` on paths with a move away from the goal (table 2)",
            2, "noisy30", "sparse", "bc", (37.4, 28.5), TOUGH,
        ),
        navigation(
            "`sparse` beats `bc` on paths with two such moves in a row (table 7)",
            7, "noisy30", "sparse", "bc", (31.4, 24.1), T2,
        ),
        navigation(
            "`sparse` beats `bc` on a quarter of the log (table 4)",
            4, "0.25", "sparse", "bc", (55.4, 37.9)
        ),
        navigation(
            "`sparse` beats `bc` on `random` with MTVM (table 10)",
            10, "random", "sparse", "bc", (58.3, 33.3)
        ),
        Claim(
            "Adding the token is as good as concatenating it (table 5)",
            "navigation-table5", (("add",), ("concat",)), (67.5, 66.7), kind="same",
        ),
        Claim(
            "On `random`, `return` starts better from the longest path than the mean (table 9)",
            "navigation-table9", (("random", "return"),) * 2, (26.0, 15.6),
            (SR, "mean.protocols.beacon.sr"),
        ),
    ],
}
# fmt: on


def verdict(ends, kind, paper=None, margin=0.0):
    """Return the verdict on an effect with the interval `ends`. `paper` is the paper's effect."""
    if ends is None or ends[0] == ends[1]:
        return "Inconclusive"
    low, high = ends
    if kind == "same":
        is_within, is_outside = -margin < low and high < margin, low > margin or high < -margin
        return "Reproduced" if is_within else "Not reproduced" if is_outside else "Inconclusive"
    if low > 0:
        if not paper or low <= paper <= high:
            return "Reproduced"
        return "Reproduced, but smaller" if high < paper else "Reproduced, and larger"
    return "Not reproduced" if high < (paper or 0) else "Inconclusive"


def seeds_needed(first, second, kind, paper=None, margin=0.0):
    """Return the fewest seeds that settle a claim, if both means and deviations stay as they are.

    The result is `None` if `MAX_SEEDS` are too few.
    """
    for count in range(len(first), MAX_SEEDS + 1):
        standard = stats.zscore(np.arange(count), ddof=1)
        samples = (values.mean() + values.std(ddof=1) * standard for values in (first, second))
        if verdict(_interval(*samples, kind), kind, paper, margin) != "Inconclusive":
            return count
    return None


def table(name, outcome):
    """Return the rows of one paper's table. `outcome(study)` gives a study's results."""
    rows = [["Claim", "The paper", "Ours", "Difference, 95% interval", "Seeds", "Verdict"]]
    for claim in CLAIMS[name]:
        first, second = samples(claim, outcome)
        ends, digits = _interval(first, second, claim.kind), 3 if claim.unit else 1
        scale, margin = 1.0, SR_MARGIN
        if claim.unit:
            ours = _seeds(outcome(claim.unit[0]).runs, (RND,), AUC).mean()
            scale, margin = ours / claim.unit[1], AUC_MARGIN * ours
        figures, what = (first.mean(), second.mean()), ""
        if claim.kind == "spread":
            figures, what = (first.std(ddof=1), second.std(ddof=1)), "Log of the ratio: "
        effect = claim.paper and scale * (claim.paper[0] - claim.paper[1])
        outcome_text = verdict(ends, claim.kind, effect, margin)
        if outcome_text == "Inconclusive" and ends:
            needed = seeds_needed(first, second, claim.kind, effect, margin)
            outcome_text += f"; needs {needed or f'over {MAX_SEEDS:,}'} seeds"
        rows.append(
            [
                claim.text,
                _against(claim.paper, digits) if claim.paper else "No figure",
                _against(figures, digits),
                what + " to ".join(f"{end:+.{digits}f}" for end in ends) if ends else "None",
                str(min(len(first), len(second))),
                outcome_text,
            ]
        )
    return [rows[0], ["---"] * len(rows[0]), *rows[1:]]


def samples(claim, outcome):
    """Return the figures of the claim's two rows, each as an array over seeds."""
    runs = outcome(claim.study).runs
    return [_seeds(runs, *each) for each in zip(claim.rows, claim.values, strict=True)]


def _interval(first, second, kind):
    return (_log_ratio_of_deviations if kind == "spread" else difference_interval)(first, second)


def _against(figures, digits):
    return " against ".join(f"{figure:.{digits}f}" for figure in figures)


def _seeds(runs, labels, value):
    """Return a row's figure for each seed, averaged over the rooms if there are several."""
    by_seed = defaultdict(list)
    for run in runs:
        own = {str(label) for key, label in run.items() if "." not in key}
        if own.issuperset(labels):
            by_seed[run["seed"]].append(run[value])
    assert by_seed, f"no run has {labels}"
    return np.array([np.mean(values) for values in by_seed.values()])


def _log_ratio_of_deviations(first, second):
    tails = (1 + CONFIDENCE) / 2, (1 - CONFIDENCE) / 2
    ratios = (
        first.var(ddof=1) / second.var(ddof=1) / stats.f.ppf(tails, len(first) - 1, len(second) - 1)
    )
    return tuple(np.log(ratios) / 2)
