from dataclasses import replace
from math import log as ln
from math import sqrt

import numpy as np
import pytest
import torch

from wayword import Dataset, InputWarning, LogBatches, Steps, log_tokens, make_log
from wayword.navigation.buildings.policies import expert
from wayword.navigation.buildings.rollout import rollout
from wayword.navigation.buildings.views import Views
from wayword.navigation.training.tokens.registry import token_of


@pytest.fixture(scope="module")
def logged(houses):
    log = make_log(Dataset(houses).episodes("val_unseen"), "noisy30")
    return log, Dataset(houses).views(log.graph)


def test_worked_tokens_for_a_path_that_first_leads_away(episodes):
    log = make_log(episodes, "expert")
    # a, b, d and e are 2, √8, 2 and 0 m from e in a straight line.
    assert log_tokens(log, "return")[1] == pytest.approx([2, sqrt(8), 2, 0])
    assert log_tokens(log, "dense")[1] == pytest.approx([2 - sqrt(8), sqrt(8) - 2, 2, 0])
    assert log_tokens(log, "sparse")[1].tolist() == [-1, 1, 1, 0]
    assert not log_tokens(log, "bc").any()


def test_tokens_count_height(episodes):
    upstairs = replace(make_log(episodes, "expert"), goal=np.array([[0.0, 0, 3]] * 2))
    assert log_tokens(upstairs, "return")[0, 2] == 5


@pytest.mark.parametrize(
    ("method", "expected"),
    [("bc", [0, 0, 0]), ("sparse", [1, 1, 0]), ("dense", [1, 1, 0]), ("return", [6, 0, 0])],
)
def test_tokens_at_test(method, expected):
    go_on, travelled = np.array([1.0, 1, 0]), np.array([4.0, 12, 4])
    assert token_of(method).at_test(go_on, travelled, start=10).tolist() == expected


def test_a_batch_holds_what_a_rollout_observes(world, episodes):
    views, teacher, seen = Dataset(world).views(episodes.graph), expert(episodes), []
    rollout(lambda *given: seen.append(given[0]) or teacher(*given), episodes, views)
    log = make_log(episodes, "expert")
    batches = LogBatches(log, Dataset(world).views(log.graph), "sparse")
    captions = batches.vocabulary.encode_captions(np.stack([o.captions for o in seen], axis=1))
    acting = Steps.stack(seen, batches.vocabulary.encode(episodes.instructions, 9)[0], captions)
    torch.testing.assert_close(vars(batches.episodes(np.arange(2)).steps), vars(acting))


def test_the_loss_ignores_padding(episodes):
    batch = LogBatches(make_log(episodes, "expert"), Views(), "bc").episodes(np.array([0]))
    logits = torch.where(batch.steps.allowed, 0.0, 99.0)
    # a, b, c and f have 1, 3, 2 and 1 candidates, and STOP.
    assert batch.loss(logits).item() == pytest.approx((ln(2) + ln(4) + ln(3) + ln(2)) / 4)


def test_an_epoch_has_each_episode_once_and_any_batch_can_be_made_again(logged):
    def starts(batch):
        return batch.steps.turn[:, 0].sum(dim=1).tolist()

    batches = LogBatches(*logged, "sparse", batch_size=40, seed=3)
    epoch = [starts(batches[number]) for number in range(8)]
    everything = starts(batches.episodes(np.arange(240)))
    assert np.sort(epoch[:6], axis=None) == pytest.approx(sorted(everything), abs=1e-5)
    assert starts(LogBatches(*logged, "sparse", batch_size=40, seed=3)[7]) == epoch[7] != epoch[1]


def test_mirroring_gives_what_a_reflected_building_would(logged):
    log, views = logged
    batches, rows = LogBatches(log, views, "sparse"), np.arange(20)
    reflected = replace(
        log,
        graph=replace(log.graph, position=log.graph.position * (-1, 1, 1)),
        heading=-log.heading,
    )
    expected = LogBatches(reflected, views, "sparse").episodes(rows).steps
    steps = batches.episodes(rows).steps
    mirrored = steps.mirror(torch.ones(20, dtype=torch.bool), steps.words)
    for name in "turn", "facing", "position":
        torch.testing.assert_close(getattr(mirrored, name).sin(), getattr(expected, name).sin())


def test_mirroring_swaps_the_words_with_the_angles(logged):
    plain, mixed = (LogBatches(*logged, "bc", mirror=mirror) for mirror in (False, True))
    left, right = plain.vocabulary.ids["left"], plain.vocabulary.ids["right"]
    flipped = (plain[0].steps.turn != mixed[0].steps.turn).flatten(1).any(dim=1)
    assert 10 < flipped.sum() < 50
    assert torch.equal(
        plain[0].steps.words[flipped] == left, mixed[0].steps.words[flipped] == right
    )
    assert torch.equal(plain[0].steps.words[~flipped], mixed[0].steps.words[~flipped])


def test_long_instructions_are_cut_and_counted(episodes):
    log = replace(make_log(episodes, "expert"), instructions=("go " * 9, "go"))
    with pytest.warns(InputWarning, match="1 of 2 instructions are longer than the 5 words"):
        assert LogBatches(log, Views(), "bc", max_words=5)[0].steps.words.shape == (2, 5)
