import json

import numpy as np
import pytest
import torch
from support import tiny

import wayword
from wayword import AgentSpec, Dataset, LogBatches, make_log
from wayword.navigation.agents.build import build_agent
from wayword.navigation.buildings.observation import STOP
from wayword.navigation.buildings.rollout import rollout
from wayword.navigation.training.trained import load_trained


@pytest.mark.parametrize("name", ["lstm", "vlnbert", "mtvm"])
@pytest.mark.parametrize("lengths", [False, True])
def test_without_lengths_stretching_each_edge_changes_no_logit(name, lengths, houses):
    log = make_log(Dataset(houses).episodes("val_unseen"), "noisy30")
    views, candidates = Dataset(houses).views(log.graph), log.graph.candidates
    batches = LogBatches(log, views, "dense")
    before = batches.episodes(np.arange(8))
    candidates.distance[:] *= np.random.default_rng(0).uniform(0.5, 2, candidates.distance.shape)
    after = batches.episodes(np.arange(8))
    assert not torch.allclose(before.steps.position, after.steps.position)

    agent = build_agent(name, AgentSpec(len(batches.vocabulary), width=16, lengths=lengths)).eval()
    first, second = (agent(batch.steps, before.token, None)[0] for batch in (before, after))
    assert torch.equal(first, second) != lengths


@pytest.mark.parametrize(
    ("agent", "method", "expected"),
    [
        ("vlnbert", "bc", False),
        ("mtvm", "sparse", False),
        ("lstm", "dense", False),
        ("lstm", "sparse", True),
        ("vlnbert", "stitch", True),
    ],
)
def test_who_sees_lengths_by_default(agent, method, expected):
    for size in "cpu", "paper":
        given = wayword.TrainSettings(
            data=".", logs="random", method=method, agent=agent, size=size
        )
        assert given.completed().lengths == expected


@pytest.mark.parametrize(("logs", "stops"), [("random", False), ("expert", True)])
def test_an_agent_stops_only_if_its_log_did(logs, stops, houses, tmp_path):
    wayword.train(tiny(houses, logs=logs, method="dense", updates=1), tmp_path)
    assert not json.loads((tmp_path / "config.json").read_text())["settings"]["lengths"]
    trained, episodes = load_trained(tmp_path), Dataset(houses).episodes("val_unseen")

    def favour_stop(_, __, output):
        output[0][..., STOP] += 100

    trained.agent.register_forward_hook(favour_stop)
    paths = rollout(trained.policy(), episodes, Dataset(houses).views(episodes.graph)).paths
    assert set(paths.lengths.tolist()) == {1 if stops else 16}
