import numpy as np

from wayword.audit.optimisers.tabular.dependence import DependenceTest


def slips(seed):
    """Return the move, outcome and time of about 100 tries of each of 500 slippery moves."""
    rng = np.random.default_rng(seed)
    move, time = rng.integers(500, size=50_000), rng.integers(100, size=50_000)
    return move, rng.choice(3, len(move), p=[0.8, 0.1, 0.1]), time


def evidence(move, outcome, feature):
    everywhere = np.ones(len(move), dtype=bool)
    return DependenceTest(move, outcome, everywhere, everywhere).evidence(feature, is_clock=False)


def test_in_a_large_table_noise_is_seldom_taken_for_a_dependence():
    assert sum(evidence(*slips(seed)) > 0 for seed in range(60)) <= 1


def test_a_single_move_that_depends_on_the_feature_is_still_found():
    move, outcome, time = slips(0)
    is_late = time >= 50
    assert evidence(move, outcome, is_late) == 0
    assert evidence(move, np.where((move == 7) & is_late, 2, outcome), is_late) > 0
