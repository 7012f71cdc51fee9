"""The trajectory alignment coefficient (Muslimani et al. 2025, https://arxiv.org/abs/2503.05996).

The coefficient is Kendall's tau-b between two rankings of episodes. Only episodes from the same
start are compared, since potential-based shaping changes the value of each start.
"""

import numpy as np

from wayword.common.arrays import Floats, Ints

_TIE = 1e-4  # A share of the widest gap between returns. An episode's unplayed end may cause less.
_MIN_SCALE = 1e-2  # The widest gap counts as at least this share of the largest return.


def alignment(returns: Floats, starts: Ints) -> tuple[float | None, tuple[int, int] | None]:
    """Compare the rankings in `returns[episodes, 2]`, among episodes with equal `starts`.

    Returns:
        The coefficient, or `None` if a reward ties every episode; and the indices of the two
        episodes that are ranked most differently, or `None` if the rankings agree. The first
        reward ranks the first of those episodes no lower than the second.
    """
    first, second = np.nonzero(np.triu(starts[:, None] == starts, 1))
    gaps = returns[first] - returns[second]
    scale = np.maximum(
        np.abs(gaps).max(axis=0, initial=0), _MIN_SCALE * np.abs(returns).max(axis=0)
    )
    gaps = gaps / np.maximum(scale, 1e-300)
    signs = np.sign(gaps) * (np.abs(gaps) > _TIE)
    untied = np.sqrt(np.abs(signs).sum(axis=0).prod())
    coefficient = float(signs.prod(axis=1).sum() / untied) if untied else None
    is_disputed = signs[:, 0] != signs[:, 1]
    if not is_disputed.any():
        return coefficient, None
    # A reversed pair outranks every pair that one reward merely ties.
    disagreement = np.abs(gaps[:, 0] - gaps[:, 1]) + 2 * (signs.prod(axis=1) < 0)
    worst = int(np.argmax(disagreement * is_disputed))
    pair = int(first[worst]), int(second[worst])
    return coefficient, pair if gaps[worst, 0] > gaps[worst, 1] else (pair[1], pair[0])
