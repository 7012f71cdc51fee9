import numpy as np
import pytest

from wayword import InputError
from wayword.common.statistics import holm_correction, interquartile_mean, interval, welch_p_value
from wayword.rewards.matcher.classification import classification_scores, conformal_threshold


def test_an_interval_is_students():
    assert interval(np.array([1.0, 2, 3])) == pytest.approx(
        (2 - 4.3027 / 3**0.5, 2 + 4.3027 / 3**0.5), abs=1e-4
    )
    assert interval(np.array([1.0])) is interval(np.array([0.1 + 0.2, 0.3, 0.3])) is None
    assert interval(np.array([1e-12, 2e-12, 3e-12])) is not None


def test_the_interquartile_mean_drops_a_quarter_at_each_end():
    assert interquartile_mean(np.array([100.0, 1, 2, 3, 4, 5, 6, -50])) == 3.5


def test_welchs_test_against_a_closed_form():
    # Equal variances and two values each give 2 degrees of freedom, where p = 1 - t / sqrt(2 + t²).
    t = 3 / 2**0.5
    assert welch_p_value(np.array([0.0, 2]), np.array([3.0, 5])) == pytest.approx(
        1 - t / (2 + t * t) ** 0.5
    )
    # With no spread in one, there is 1, where p = 1 - 2 atan(t) / π. Student's test would have 3.
    assert welch_p_value(np.zeros(3), np.array([2.0, 4])) == pytest.approx(
        1 - 2 * np.arctan(3) / np.pi
    )
    assert (
        welch_p_value(np.zeros(3), np.ones(3)) is welch_p_value(np.ones(1), np.arange(3.0)) is None
    )


def test_holms_correction():
    assert holm_correction([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])
    assert holm_correction([0.6, None, 0.01]) == [1.0, None, pytest.approx(0.03)]


def test_classification_weighs_the_classes_equally():
    true, false = np.array([0.95, 0.95, 0.95, 0.15]), np.array([0.95, 0.15] * 4)
    scores = classification_scores(true, false)
    assert [scores[key] for key in ("recall", "precision", "balanced_accuracy")] == [75, 60, 62.5]
    # 5/8 of the weight scores 0.95 and is 60% true; 3/8 scores 0.15 and is a third true.
    assert scores["calibration_error"] == pytest.approx(100 * (0.35 * 5 + (1 / 3 - 0.15) * 3) / 8)


def test_the_conformal_threshold_against_worked_values():
    scores = np.arange(19, 0, -1) / 20
    assert conformal_threshold(scores, 0.9) == 0.1  # floor(20 * 0.1) = 2: the second lowest.
    assert conformal_threshold(scores[:18], 0.9) == 0.1  # floor(1.9) = 1, and the lowest is 0.1.
    assert conformal_threshold(scores, 0.5) == 0.5
    with pytest.raises(InputError, match="at least 9 scores of true pairs, not 8"):
        conformal_threshold(scores[:8], 0.9)


def test_the_conformal_threshold_passes_its_share_of_new_pairs():
    draws = np.random.default_rng(0).beta(5, 1, (4000, 30))
    passed = np.mean([row[0] >= conformal_threshold(row[1:], 0.9) for row in draws])
    assert passed == pytest.approx(0.9, abs=0.015)
