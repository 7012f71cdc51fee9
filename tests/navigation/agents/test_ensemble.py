import numpy as np
import torch
from support import tiny

import wayword
from wayword.common.runs.folder import RunFolder
from wayword.navigation.agents.ensemble import members_of
from wayword.navigation.training.inputs import gather_inputs


def test_an_ensemble_trains_every_member_and_acts_by_their_mean(houses, tmp_path):
    agents = []
    for updates in 1, 3:
        wayword.train(tiny(houses, members=2, updates=updates), tmp_path / str(updates))
        agents.append(wayword.load(tmp_path / str(updates)).trained.agent)
    inputs = gather_inputs(tiny(houses), RunFolder(tmp_path / "new"))
    batch = wayword.LogBatches(inputs.log, inputs.views, "sparse").episodes(np.arange(3))

    def log_probs(agent):
        logits = agent(batch.steps, batch.token, None)[0]
        return logits.masked_fill(~batch.steps.allowed, -1e4).log_softmax(dim=2)

    (first, second), earlier = ([log_probs(m) for m in members_of(agent)] for agent in agents[::-1])
    assert not any(map(torch.allclose, (first, second, first), (*earlier, second)))
    mean, allowed = ((first + second) / 2).log_softmax(dim=2), batch.steps.allowed
    assert torch.allclose(log_probs(agents[1])[allowed], mean[allowed], atol=1e-4)
