"""Plot a reward model's scores for true and false clip-sentence pairs, and their calibration."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

from wayword.common.arrays import Floats
from wayword.rewards.matcher.classification import ACCEPTED, classification_scores, reliability


def score_figure(scores: Mapping[str, tuple[Floats, Floats]]) -> Figure:
    """Draw a column for each kind of false pair: histograms above a reliability diagram."""
    figure = Figure(figsize=(3.2 * len(scores), 5.6), layout="constrained")
    columns = figure.subplots(2, len(scores), sharex=True, sharey="row", squeeze=False).T
    for (above, below), (kind, (true, false)) in zip(columns, scores.items(), strict=True):
        for label, values, colour in ("true", true, "C0"), ("false", false, "C1"):
            share = np.full(len(values), 1 / len(values))
            above.hist(values, 20, (0, 1), weights=share, alpha=0.6, color=colour, label=label)
        above.axvline(ACCEPTED, color="grey", linestyle=":")
        accuracy = classification_scores(true, false)["balanced_accuracy"]
        above.set_title(f"{kind}: {accuracy:.1f}% balanced accuracy", size=10)
        below.plot([0, 1], [0, 1], color="grey", linestyle=":")
        _, mean_score, true_share = reliability(true, false)
        below.plot(mean_score, true_share, marker="o")
        below.set_xlabel("score")
    columns[0, 0].set_ylabel("share of the pairs")
    columns[0, 0].legend()
    columns[0, 1].set_ylabel("share that are true")
    return figure
