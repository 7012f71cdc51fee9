"""The map and the global actions, in the building of `support` with an edge from e to a."""

from math import exp, tanh

import numpy as np
import pytest
import torch
from support import EDGES, entry, names, write_data_folder

from wayword import AgentSpec, Dataset, LogBatches
from wayword.navigation.agents import features
from wayword.navigation.agents.global_actions import KEY_WIDTH, GlobalActions
from wayword.navigation.agents.packing import Packing
from wayword.navigation.agents.topological_map import TopologicalMap, extend
from wayword.navigation.agents.word_embedding import WordEmbedding
from wayword.navigation.buildings.paths import Paths
from wayword.navigation.buildings.views import Views
from wayword.navigation.logs.log import Log


@pytest.fixture
def walked(tmp_path):
    """From walks such as "abd", their steps and a function that names viewpoint numbers."""

    def steps_of(*walks):
        entries = [entry(number, "ab") for number in range(len(walks))]
        episodes = Dataset(write_data_folder(tmp_path, entries, edges=[*EDGES, "ea"])).episodes(
            "val"
        )
        paths = Paths.from_lists([[episodes.graph.number["s", v] for v in w] for w in walks])
        log = Log.of("test", episodes, paths, np.ones(len(walks), dtype=bool))
        steps = LogBatches(log, Views(), "bc").episodes(np.arange(len(walks))).steps
        return steps, lambda numbers: names(log.graph, numbers)

    return steps_of


def first_moves(steps, name):
    """For the last step, each place on offer from an earlier one, and the move towards it."""
    way = extend(TopologicalMap.empty(steps), steps)[1].first_move[0, -1]
    targets, moves = steps.candidate[0][way > 0], steps.candidate[0, -1][way[way > 0] - 1]
    return dict(zip(name(targets), name(moves), strict=True))


def test_the_map_finds_a_shorter_way_back_than_the_one_walked(walked):
    steps, _ = walked("abde")
    graph, map_view = extend(TopologicalMap.empty(steps), steps)
    assert map_view.metres_back[0, 2, :3].tolist() == [4, 2, 0]
    assert map_view.metres_back[0, 3].tolist() == [2, 4, 2, 0]
    assert graph.depth.tolist() == [[0, 1, 2, 1]]


def test_unvisited_places_stay_on_offer_by_the_first_move_towards_them(walked):
    assert first_moves(*walked("abc")) == {"e": "b", "d": "b"}
    assert first_moves(*walked("abd")) == {"e": "e", "c": "b"}


def global_shares(steps, training=False):
    """The last step's shares, from an untrained `GlobalActions` and equal logits."""
    logits = torch.zeros(steps.allowed.shape).masked_fill(~steps.allowed, -torch.inf)
    keys, state = torch.zeros(*logits.shape, KEY_WIDTH), torch.zeros(*logits.shape[:2], 8)
    map_view = extend(TopologicalMap.empty(steps), steps)[1]
    return GlobalActions(8).train(training)(logits, keys, state, map_view, None)[0][0, -1].exp()


def test_an_agent_on_its_way_back_cannot_turn_round_again(walked):
    steps, name = walked("abcb")
    assert name(steps.candidate[0, -1]) == "acd"
    assert global_shares(steps)[2] < 1e-6 < 1e-2 < global_shares(steps)[1]
    assert global_shares(steps, training=True)[2] > 1e-2
    # From somewhere new, f is on offer again beyond b.
    assert global_shares(walked("abcbd")[0])[1] > 1e-2


def test_a_move_to_a_place_with_a_shorter_way_from_the_start_is_marked(walked):
    steps, name = walked("abd")
    assert name(steps.candidate[0, 2, :2]) == "be"
    seen_before, _, detour = (
        extend(TopologicalMap.empty(steps), steps)[1].features[0, 2, 2, :3].tolist()
    )
    assert (seen_before, detour) == pytest.approx((1, tanh((6 - 2) / 2)))


def test_worked_global_action_shares(walked):
    steps, name = walked("abc")
    assert name(steps.candidate[0, 2, :2]) == "bf"
    # b has no share of its own. Beyond it are d, 2 m back, and e, 4 m back: each one of three.
    beyond = (exp(-2 - 2 / 5) + exp(-2 - 4 / 5)) / 3
    assert global_shares(steps)[:3].tolist() == pytest.approx([0.5, beyond, 0.5], abs=1e-5)


def test_packing_keeps_the_actions_that_exist(walked):
    steps, _ = walked("abc", "fc")
    packing, numbers = Packing(steps), torch.arange(24.0).view(2, 3, 4, 1)
    packed = packing.pack(numbers)
    assert packed.flatten().tolist() == [0, 1, 2, 4, 5, 6, 7, 8, 9, 10, 12, 13, 16, 17, 18, 20]
    assert packing.unpack(packed)[1, :, :, 0].tolist() == [
        [12, 13, 0, 0],
        [16, 17, 18, 0],
        [20, 0, 0, 0],
    ]
    assert packing.mean(packed).flatten().tolist() == [1, 5.5, 9, 12.5, 17, 20]


def test_the_sectors_around_a_move_follow_it_and_its_mirror_image(walked):
    steps, _ = walked("ab")  # It faces +y, and b lies at +x, in sector 2.
    assert features.side_weights(steps)[0, 0, 1, :4].argmax(dim=1).tolist() == [2, 4, 6, 0]
    mirrored = steps.mirror(torch.tensor([True]), steps.words)
    assert features.side_weights(mirrored)[0, 0, 1, :4].argmax(dim=1).tolist() == [2, 0, 6, 4]


def test_words_match_exactly_or_by_their_vectors():
    words, captions = torch.tensor([[2, 3, 5, 0]]), torch.tensor([[[[3, 3, 4], [4, 0, 0]]]])
    _, exact = WordEmbedding(AgentSpec(6)).encode_captions(captions, words)
    torch.testing.assert_close(exact, features.overlap(words, captions, 6))
    embedding = WordEmbedding(AgentSpec(6, vector_width=3))
    embedding.vectors[3:] = torch.tensor([[1, 0, 0], [0.55, 0.835, 0], [0.2, 0, 0.98]])
    expected = torch.tensor([[0, 2.5, 0, 0], [0, 0.5, 0, 0]])
    torch.testing.assert_close(
        embedding.encode_captions(captions, words)[1][0, 0], features.saturate(expected)
    )
