"""Classification metrics for a model that scores clip-sentence pairs from 0 to 1.

The arguments `true` and `false` are the scores of the matching and of the mismatched pairs.
"""

import numpy as np

from wayword.common.arrays import Floats
from wayword.common.errors import require

ACCEPTED = 0.5
"""A pair with at least this score counts as accepted."""

HEADINGS = {
    name: name.replace("_", " ")
    for name in ("precision", "recall", "balanced_accuracy", "calibration_error")
}
"""The column headings of the metrics that a table shows."""

_BINS = 10


def classification_scores(true: Floats, false: Floats) -> dict[str, float]:
    """Return the metrics in percent, with the two classes weighted equally."""
    recall = float((true >= ACCEPTED).mean())
    false_positive_rate = float((false >= ACCEPTED).mean())
    bin_weight, mean_score, true_share = reliability(true, false)
    return {
        "true_pairs": len(true),
        "false_pairs": len(false),
        "precision": 100 * recall / (recall + false_positive_rate) if recall else 0.0,
        "recall": 100 * recall,
        "false_accepted": 100 * false_positive_rate,
        "balanced_accuracy": 50 * (recall + 1 - false_positive_rate),
        "calibration_error": 100 * float(bin_weight @ abs(mean_score - true_share)),
    }


def reliability(true: Floats, false: Floats) -> tuple[Floats, Floats, Floats]:
    """Return each non-empty score bin's weight, mean score and share of true pairs."""
    scores = np.concatenate([true, false])
    weight = np.repeat([0.5 / len(true), 0.5 / len(false)], [len(true), len(false)])
    bins = np.minimum((scores * _BINS).astype(int), _BINS - 1)
    total, score, truth = (
        np.bincount(bins, weight * value, _BINS).astype(np.float64)
        for value in (1, scores, np.arange(len(scores)) < len(true))
    )
    used = total > 0
    return total[used], score[used] / total[used], truth[used] / total[used]


def conformal_threshold(true: Floats, coverage: float) -> float:
    """Return the threshold that a new true pair reaches with probability at least `coverage`.

    Of `n` calibration scores, it is the `floor((n + 1) * (1 - coverage))`-th lowest.
    """
    rank = int((len(true) + 1) * (1 - coverage) + 1e-9)
    require(
        rank > 0,
        f"a conformal threshold with a coverage of {coverage:g} needs at least "
        f"{int(np.ceil(coverage / (1 - coverage) - 1e-9))} scores of true pairs, not {len(true)}",
    )
    return float(np.sort(true)[rank - 1])
