"""The trajectory alignment coefficient (Muslimani et al. 2025, https://arxiv.org/abs/2503.05996).

The coefficient is Kendall's tau-b between two rankings of episodes. Only episodes with the same
initial state are compared, since potential-based shaping shifts returns by an amount that depends
on that state.
"""

import numpy as np

from wayword.common.arrays import Floats, Ints

_TIE = 1e-4
"""Two returns are tied if they differ by at most this share of the widest gap between returns.

Differences this small can arise just from cutting an endless episode short.
"""

_MIN_SCALE = 1e-2  # The widest gap counts as at least this share of the largest return.


def alignment(returns: Floats, starts: Ints) -> tuple[float | None, tuple[int, int] | None]:
    """Compare how two rewards rank episodes.

    Args:
        returns: `[episodes, 2]`: each episode's return under each reward.
        starts: `[episodes]`: an id of each episode's initial state.

    Returns:
        The coefficient, and the indices of the two episodes that are ranked most differently. The
        coefficient is `None` if either reward ties all episodes, and the indices are `None` if the
        rankings agree. Under the first reward, the first of the two episodes is at least as good.
    """
    first, second = np.nonzero(np.triu(starts[:, None] == starts, 1))
    gaps = returns[first] - returns[second]
    widest_gap = np.abs(gaps).max(axis=0, initial=0)
    scale = np.maximum(widest_gap, _MIN_SCALE * np.abs(returns).max(axis=0))
    gaps = gaps / np.maximum(scale, 1e-300)
    signs = np.sign(gaps) * (np.abs(gaps) > _TIE)
    tau_b_denominator = np.sqrt(np.abs(signs).sum(axis=0).prod())
    coefficient = float(signs.prod(axis=1).sum() / tau_b_denominator) if tau_b_denominator else None
    is_disputed = signs[:, 0] != signs[:, 1]
    if not is_disputed.any():
        return coefficient, None
    # Adding 2 puts pairs that are ranked in opposite orders ahead of pairs that one reward ties.
    disagreement = np.abs(gaps[:, 0] - gaps[:, 1]) + 2 * (signs.prod(axis=1) < 0)
    worst = int(np.argmax(disagreement * is_disputed))
    pair = int(first[worst]), int(second[worst])
    return coefficient, (pair if gaps[worst, 0] > gaps[worst, 1] else (pair[1], pair[0]))
