"""A chat model as a yes-or-no judge."""

import numpy as np
import pytest
from made_models import write_judge
from picture_corridor import OTHER, PLACES, shaping_of, yes_probabilities

import wayword


@pytest.mark.parametrize("has_bos", [False, True])
def test_a_judge_rewards_its_probability_of_yes(tmp_path, has_bos):
    folder = write_judge(tmp_path, has_bos)
    expected = yes_probabilities(folder)
    assert np.ptp(expected) > 0.001
    asked = shaping_of(folder, instruction="is the lamp lit?", pay="repeat")
    assert asked == pytest.approx(expected[PLACES], abs=1e-5)
    with pytest.raises(wayword.InputError, match="use --negatives"):
        shaping_of(folder, baseline=OTHER)


def test_a_judge_that_answers_neither_yes_nor_no_is_refused(tmp_path):
    with pytest.raises(wayword.InputError, match=r'not answer "yes" or "no".*\'(lamp|room)\''):
        shaping_of(write_judge(tmp_path, answers=False))
