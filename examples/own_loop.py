"""Train in a loop of your own, on wayword's batches, and score the result.

From this folder: python own_loop.py DATA [UPDATES]
"""

import sys
from itertools import islice

import torch
from my_agent import MyAgent

import wayword


def main(folder: str, updates: int = 300) -> None:
    data = wayword.Dataset(folder)
    log = wayword.make_log(data.episodes("train"), "noisy30")
    batches = wayword.LogBatches(log, data.views(log.graph), "sparse", batch_size=32)

    torch.manual_seed(0)
    agent = MyAgent(wayword.AgentSpec(words=len(batches.vocabulary)))
    optimiser = torch.optim.AdamW(agent.parameters(), lr=3e-3)
    for batch in islice(batches, updates):
        logits, _ = agent(batch.steps, batch.token, None)
        optimiser.zero_grad()
        batch.loss(logits).backward()
        optimiser.step()

    unseen = data.episodes("val_unseen")
    policy = wayword.AgentPolicy(agent, batches.vocabulary, "sparse")
    result = wayword.evaluate(policy, unseen, data.views(unseen.graph))
    print(f"agent:    {result['protocols']['beacon']['sr']:.1f} SR under the beacon")
    print(f"explorer: {result['controls']['explorer']['beacon']['sr']:.1f}")


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))
