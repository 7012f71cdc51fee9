"""A pretrained model's rewards, against its own forward pass on the same frames."""

import json

import gymnasium as gym
import numpy as np
import pytest
from made_models import write_dual_encoder, write_judge
from picture_corridor import (
    DEMO,
    FRAMES,
    OTHER,
    PLACES,
    SENTENCE,
    WALK,
    Corridor,
    cosines,
    shaping_of,
    yes_probabilities,
)
from PIL import Image

import wayword
from wayword.common.errors import InputWarning
from wayword.rewards.pretrained.dual_encoder import similarity


@pytest.mark.parametrize("kind", ["CLIP", "Siglip"])
def test_each_pay_option_follows_the_cosine(kind, tmp_path):
    folder = write_dual_encoder(tmp_path, kind)
    scores = cosines(folder, [SENTENCE])[PLACES, 0]
    assert np.ptp(scores) > 0.001
    assert shaping_of(folder, pay="repeat") == pytest.approx(scores, abs=1e-5)
    best = np.maximum.accumulate([min(scores[0], 0), *scores])
    assert shaping_of(folder) == pytest.approx(np.diff(best), abs=1e-5)
    phi = 2 * np.array([0, *scores[:-1], 0])
    shaped = shaping_of(folder, pay="potential", alpha=2, gamma=0.9)
    assert shaped == pytest.approx(0.9 * phi[1:] - phi[:-1], abs=1e-5)


def test_a_negative_is_taken_off_and_a_baseline_projected_out(model):
    goal, other = cosines(model, [SENTENCE, OTHER])[PLACES].T
    assert shaping_of(model, pay="repeat", negatives=[OTHER]) == pytest.approx(
        goal - other, abs=1e-5
    )
    assert shaping_of(model, pay="repeat", baseline=OTHER, projection=0) == pytest.approx(
        goal, abs=1e-5
    )
    # All that is left is how far a frame lies along the line from one sentence to the other.
    whole = shaping_of(model, pay="repeat", baseline=OTHER, projection=1)
    assert np.corrcoef(np.sqrt(1 - whole), goal - other)[0, 1] == pytest.approx(-1)


def test_the_projection_is_that_of_the_papers_formula():
    vectors = np.random.default_rng(1).normal(size=(7, 5))
    *frames, goal, baseline = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    line = (goal - baseline) / np.linalg.norm(goal - baseline)
    moved = [0.3 * (baseline + (s - baseline) @ line * line) + 0.7 * s for s in frames]
    expected = [1 - np.sum((each - goal) ** 2) / 2 for each in moved]
    assert similarity(np.array(frames), goal[None], baseline, 0.3)[:, 0] == pytest.approx(expected)


def test_a_paragraph_is_rewarded_by_step_and_in_order_once_there_is_a_threshold(model):
    scores, text = cosines(model, [SENTENCE, OTHER])[PLACES], f"{SENTENCE}. {OTHER}."
    assert shaping_of(model, instruction=text, pay="repeat") == pytest.approx(
        scores.sum(1), abs=1e-5
    )
    done = scores[:, 0].argmax()
    level = scores[done, 0] - 1e-4
    assert 0 < done < len(WALK) - 1
    expected = [*scores[: done + 1, 0], *scores[done + 1 :, 1]]
    ordered = shaping_of(model, instruction=text, pay="repeat", threshold=level)
    assert ordered == pytest.approx(expected, abs=1e-5)


def test_demos_give_the_threshold_that_passes_the_goal(model, tmp_path):
    scores = cosines(model, [SENTENCE])[PLACES, 0]
    passes = scores >= scores[-1]
    assert 1 < passes.sum() < len(WALK)
    (file := tmp_path / "demos.json").write_text(json.dumps([DEMO] * 9))
    cut = shaping_of(model, pay="repeat", repair="conformal", demos=file)
    assert ((cut > 0) == passes).all()
    assert not cut[~passes].any()
    with pytest.warns(InputWarning, match="coverage of 0.50"):
        assert (shaping_of(model, pay="repeat", repair="bimi", demos=[DEMO]) == passes).all()
    with pytest.raises(wayword.InputError, match=r"demo 1: .* does not succeed"):
        shaping_of(model, repair="conformal", demos=[{"seed": 0, "actions": [1]}])


@pytest.mark.parametrize(
    ("kind", "tokenizer", "read_as"),
    [("Siglip", {}, "yes"), ("CLIP", {"do_lower_case": True}, "yes"), ("CLIP", {}, "Yes")],
)
def test_a_model_that_was_trained_on_lower_case_reads_that(tmp_path, kind, tokenizer, read_as):
    folder = write_dual_encoder(tmp_path, kind, **tokenizer)
    goal, other = cosines(folder, [f"a {read_as}", f"the {read_as}"])[PLACES].T
    rewards = shaping_of(folder, instruction="a Yes", negatives=["the Yes"], pay="repeat")
    assert rewards == pytest.approx(goal - other, abs=1e-5)


@pytest.mark.parametrize("axis", [1, 2], ids=["tall", "wide"])
def test_a_model_sees_the_edges_of_a_frame(model, tmp_path, axis):
    """The frames differ only in the two ends that a centre crop would remove."""
    ends = np.split(FRAMES, 2, axis)
    frames = np.concatenate([ends[0], np.full((6, 16, 16, 3), 99, np.uint8), ends[1]], axis)
    whole = [
        np.array(Image.fromarray(f).resize((16, 16), Image.Resampling.BICUBIC)) for f in frames
    ]
    judge = write_judge(tmp_path)
    for folder, text, expected in [
        (model, SENTENCE, cosines(model, [SENTENCE], whole)[:, 0]),
        (judge, "is the lamp lit?", yes_probabilities(judge, whole)),
    ]:
        assert np.ptp(expected) > 0.001
        rewards = shaping_of(folder, Corridor(frames=frames), text, pay="repeat")
        assert rewards == pytest.approx(expected[PLACES], abs=1e-4)


@pytest.mark.slow
def test_real_siglip_scores_a_false_positive_above_the_goal():
    lake = gym.make("FrozenLake-v1", is_slippery=False, render_mode="rgb_array")
    try:
        lake = wayword.add_reward(
            lake,
            "hf:google/siglip-base-patch16-224",
            instruction="the elf has reached the gift box",
            pay="repeat",
        )
    except wayword.InputError as error:
        if "cannot download" not in str(error):
            raise
        pytest.skip(f"SigLIP cannot be had: {error}")
    lake.reset(seed=0)
    steps = [lake.step(action) for action in (2, 2, 1, 1, 1, 2)]
    scores = {place: info["shaping"] for place, *_, info in steps}
    assert scores[15] == pytest.approx(0.031, abs=0.003)
    assert scores[6] > scores[15]
