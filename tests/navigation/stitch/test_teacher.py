from math import exp, inf, log

import numpy as np
import pytest
import torch
from support import tiny

import wayword
from wayword.navigation.buildings.graph import Graph
from wayword.navigation.buildings.paths import Paths
from wayword.navigation.logs.log import NO_ACTION
from wayword.navigation.stitch.stitch import (
    ROUND_UPDATES,
    Dagger,
    extra_metres,
    stitch_log,
    teacher_probabilities,
)


def test_worked_extra_metres(episodes):
    a, b, f = (episodes.graph.number["s", name] for name in "abf")
    extra = extra_metres(episodes.graph, np.array([[a, b, f]]), Paths(np.array([[f]])))
    assert extra[0].tolist() == [[7, 0, inf, inf], [5, 4, 0, 4], [0, 6, inf, inf]]


def test_worked_shares():
    extra = np.array([0.6, 0.0, 0.3, inf])
    odds = np.array([exp(-2), 1, exp(-1), 0])
    assert teacher_probabilities(extra, 0.3) == pytest.approx(odds / odds.sum())
    assert teacher_probabilities(extra, 0.0) == pytest.approx([0, 1, 0, 0])


def test_past_a_one_way_door_nothing_is_taught():
    places, position = [("s", name) for name in "abcd"], np.arange(4.0)[:, None] * [1, 0, 0]
    graph = Graph.from_edges(places, position, np.array([[1, 0], [1, 2], [2, 3], [3, 2]]))
    extra = extra_metres(graph, np.array([[1, 2]]), Paths(np.array([[0]])))
    assert teacher_probabilities(extra, 1e6)[0] == pytest.approx(
        np.array([[0.5, 0.5, 0], [0, 0, 0]]), abs=1e-5
    )


@pytest.fixture
def dagger(run, houses):
    def make(**changes):
        data = wayword.Dataset(houses)
        episodes = stitch_log(wayword.make_log(data.episodes("train"), "random"))
        settings = tiny(houses, method="stitch", **changes).completed()
        return Dagger(episodes, data.views(episodes.graph), wayword.load(run).policy, settings)

    return make


@pytest.mark.parametrize("own", [0.0, 1.0])
def test_the_teachers_routes_need_no_correction_and_the_agents_own_walks_do(dagger, own):
    batches, strayed = dagger(own_rollouts=own, soft_targets=0.0), []
    for batch in map(batches.__getitem__, range(ROUND_UPDATES)):
        taken = batch.target.gather(2, batch.action.clamp(min=0)[..., None])[..., 0]
        strayed += (taken[batch.action != NO_ACTION] < 0.1).tolist()
    assert np.mean(strayed) > 0.05 if own else not any(strayed)
    assert len(batches.round["rows"].unique()) == ROUND_UPDATES * 8


def test_worked_losses(dagger):
    batch = dagger().episodes(np.arange(0, 60, 3))
    taught = batch.action != NO_ACTION
    assert not taught.all()
    choices = batch.steps.allowed.sum(dim=2)[taught].tolist()
    loss = batch.loss(torch.zeros_like(batch.target))
    assert loss.item() == pytest.approx(np.mean([log(count) for count in choices]))

    agent = torch.nn.Module()
    assert batch.auxiliary_loss(agent, None) is None
    agent.metres_left = lambda memory: (
        batch.metres_left.clamp(max=20) + torch.where(taught, 2.5, 99)
    )
    assert batch.auxiliary_loss(agent, None).item() == pytest.approx(0.5 * (0.5**2 / 2))
    agent.metres_left = lambda memory: batch.metres_left[0]
    with pytest.raises(wayword.InputError, match=r"metres_left.*\[B, T\]"):
        batch.auxiliary_loss(agent, None)
