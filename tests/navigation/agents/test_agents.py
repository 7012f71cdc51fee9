from dataclasses import replace
from math import exp, log

import numpy as np
import pytest
import torch

from wayword import AgentSpec, Dataset, InputError, LogBatches, make_log
from wayword.common.torch.schedule import Schedule
from wayword.navigation.agents.build import build_agent
from wayword.navigation.agents.features import overlap, tokens_since_visit
from wayword.navigation.agents.mtvm import two_way_kl
from wayword.navigation.agents.policy import AgentPolicy
from wayword.navigation.agents.protocol import check_agent
from wayword.navigation.agents.registry import AGENTS
from wayword.navigation.buildings.rollout import rollout
from wayword.navigation.buildings.views import Views
from wayword.navigation.training.learner import Learner
from wayword.navigation.training.presets import RECIPES

every_agent = pytest.mark.parametrize("name", AGENTS)


@pytest.fixture(scope="module")
def batches(houses):
    log = make_log(Dataset(houses).episodes("val_unseen"), "noisy30")
    return LogBatches(log, Dataset(houses).views(log.graph), "sparse", batch_size=6)


def new_agent(name, batches, **changes):
    torch.manual_seed(0)
    return build_agent(name, AgentSpec(len(batches.vocabulary), width=16, **changes)).eval()


@every_agent
def test_an_episode_gets_the_same_logits_alone_in_a_batch_and_step_by_step(name, batches):
    agent, batch = new_agent(name, batches), batches.episodes(np.arange(0, 60, 6))
    check_agent(agent, name, batch.steps, batch.token)
    together, _ = agent(batch.steps, batch.token, None)
    for row in range(10):
        one = batches.episodes(np.array([6 * row]))
        alone, allowed = agent(one.steps, one.token, None)[0][0], one.steps.allowed[0]
        expected = together[row, : len(alone), : alone.shape[1]]
        torch.testing.assert_close(alone[allowed], expected[allowed], atol=1e-5, rtol=1e-4)


@every_agent
def test_skipping_the_episodes_that_have_ended_changes_no_other(name, batches, houses):
    data, agent, sizes = Dataset(houses), new_agent(name, batches), []
    episodes = data.episodes("val_unseen").select(np.arange(0, 60, 6))
    agent.register_forward_hook(lambda _, given, __: sizes.append(len(given[1])))

    def logits_of_the_last_episode():
        policy, found = AgentPolicy(agent, batches.vocabulary, "bc"), []

        def staggered(seen, memory, token):
            logits, memory = policy(seen, memory, token)
            found.append(logits[-1, : 1 + seen.valid[-1].sum()].copy())
            logits[:, 0] = np.where(seen.episode <= 2 * seen.walk.step, 1e9, -1e9)
            return logits, memory

        rollout(staggered, episodes, data.views(episodes.graph))
        return np.concatenate(found)

    skipping = logits_of_the_last_episode()
    assert sizes == [10, 10, 7, 5, 3, 1]
    agent.select_memory = None
    assert logits_of_the_last_episode() == pytest.approx(skipping, abs=1e-4)


@every_agent
@pytest.mark.parametrize("conditioning", ["add", "concat", "scalar"])
def test_the_token_the_words_the_captions_and_the_past_all_reach_the_logits(
    name, conditioning, batches
):
    agent, steps = new_agent(name, batches, conditioning=conditioning, cues=False), batches[0].steps

    def third_step(steps, token=1.0):
        logits, _ = agent(steps, torch.full(steps.step.shape, token), None)
        return logits.masked_fill(~steps.allowed, -torch.inf).softmax(dim=2)[:, 2]

    another_past = steps.turn.clone()
    another_past[:, 0] += 1
    for changed in (
        third_step(steps, token=-1.0),
        third_step(replace(steps, words=steps.words.roll(1, dims=0))),
        third_step(replace(steps, captions=steps.captions.roll(1, dims=2))),
        third_step(replace(steps, turn=another_past)),
    ):
        assert (changed - third_step(steps)).abs().max() > 1e-6


def test_vlnbert_puts_the_token_in_before_both_attentions_of_every_block(batches):
    agent, batch, order = new_agent("vlnbert", batches), batches[0], []
    for block in agent.blocks:
        for part, module in block.named_children():
            module.register_forward_hook(lambda *_, part=part: order.append(part))
    agent(batch.steps.at(0), batch.token[:, :1], None)
    assert order == ["before_cross", "cross", "before_self", "attention", "feedforward"] * 2


@pytest.mark.parametrize("name", ["vlnbert", "mtvm"])
def test_updates_lower_the_loss_in_mixed_precision(name, batches):
    learner = Learner(new_agent(name, batches), RECIPES["cpu"], bfloat16=True)
    losses = [learner.update(batches.episodes(np.arange(2)), 1e-2) for _ in range(12)]
    assert losses[-1] < 0.8 * losses[0]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")
@every_agent
def test_cuda_gives_the_logits_of_the_cpu(name, batches):
    agent, batch = new_agent(name, batches), batches[0]
    expected, there = agent(batch.steps, batch.token, None)[0], batch.to("cuda")
    found = agent.cuda()(there.steps, there.token, None)[0].cpu()
    torch.testing.assert_close(
        found[batch.steps.allowed], expected[batch.steps.allowed], atol=1e-2, rtol=0
    )
    assert np.isfinite(Learner(agent, RECIPES["paper"], bfloat16=True).update(batch, 1e-3))


def test_the_schedule_rises_then_falls_or_stays():
    rates = [Schedule(1.0, 100, is_constant=False)(update) for update in (0, 4, 62, 99)]
    assert rates == pytest.approx([0.2, 1, 0.4, 1 / 95])
    assert Schedule(1e-5, 100, is_constant=True)(99) == 1e-5


def test_worked_overlap():
    words, captions = torch.tensor([[2, 5, 6, 5, 0]]), torch.tensor([[[[5, 5, 7], [6, 0, 0]]]])
    once, twice = 1 - exp(-0.7), 1 - exp(-1.4)
    expected = torch.tensor([[0, twice, 0, twice, 0], [0, 0, once, 0, 0]])
    torch.testing.assert_close(overlap(words, captions, 8)[0, 0], expected)


def test_dense_tokens_since_a_visit_sum_to_what_going_back_would_lose(houses):
    log = make_log(Dataset(houses).episodes("val_unseen"), "random")
    batch = LogBatches(log, Views(), "dense").episodes(np.arange(30))
    token_sums = torch.nn.functional.pad(batch.token.cumsum(dim=1), (1, 0))
    since = tokens_since_visit(token_sums, batch.steps)[..., 1].gather(2, batch.action[..., None])[
        ..., 0
    ]
    age = batch.steps.age.gather(2, batch.action[..., None] - 1)[..., 0]
    assert (age > 1).any()
    torch.testing.assert_close(since * age, -batch.token * (age > 0), atol=1e-4, rtol=0)


def test_worked_two_way_kl():
    p, q = torch.tensor([0.5, 0.5, 0.9]).log(), torch.tensor([0.25, 0.75, 0.1]).log()
    mask = torch.tensor([[True, True, False]])
    both_ways = 0.25 * log(0.5 / 0.25) - 0.25 * log(0.5 / 0.75)
    assert two_way_kl(p[None, :, None], q[None, :, None], mask).item() == pytest.approx(
        both_ways / 2
    )


def test_both_terms_of_mtvms_consistency_loss_have_a_gradient(batches):
    agent, batch = new_agent("mtvm", batches), batches[0]
    loss = agent.extra_loss(batch.steps, batch.token, agent(batch.steps, batch.token, None)[1])
    loss.backward()
    # Only the cross-modal term reaches the cross-modal encoder.
    assert agent.layers[0].cross.query.weight.grad.any()
    # With that encoder's output held constant, only the language term is left.
    agent.layers[-1].register_forward_hook(lambda _, __, output: (output[0], 0 * output[1]))
    agent.zero_grad()
    agent.extra_loss(batch.steps, batch.token, agent(batch.steps, batch.token, None)[1]).backward()
    assert not agent.layers[0].cross.query.weight.grad.any()
    assert agent.language.words.weight.grad.any()


def test_an_agents_extra_loss_reaches_the_update(batches):
    def gradient(**methods):
        agent = new_agent("mtvm", batches)
        vars(agent).update(methods)
        Learner(agent, RECIPES["paper"]).update(batches[0], 0.0)
        return agent.language.words.weight.grad

    assert torch.equal(gradient(extra_loss=None), gradient(extra_loss=None))
    assert not torch.equal(gradient(), gradient(extra_loss=None))


def test_mtvms_bank_holds_a_vector_for_each_move(batches):
    _, memory = new_agent("mtvm", batches)(batches[0].steps, batches[0].token, None)
    assert memory.bank.shape[1] == batches[0].token.shape[1] - 1


@every_agent
def test_without_cues_an_agent_is_not_told_what_it_has_visited(name, batches):
    agent, steps, token = new_agent(name, batches, cues=False), batches[0].steps, batches[0].token
    forgetful = replace(steps, age=0 * steps.age, position=0 * steps.position)
    assert torch.equal(agent(steps, token, None)[0], agent(forgetful, token, None)[0])


class BrokenAgent(torch.nn.Module):
    def __init__(self, answer):
        super().__init__()
        self.answer, self.weight = answer, torch.nn.Parameter(torch.ones(1))

    def forward(self, steps, token, memory):
        return self.answer(steps)


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (lambda steps: steps.turn, r"must return \(logits, memory\)"),
        (lambda steps: (steps.turn, None), r"\[B, T, 1 \+ K\]"),
        (lambda steps: (steps.allowed * torch.nan, None), "NaN"),
        (lambda steps: steps.nothing, "raised AttributeError"),
        (lambda s: (s.allowed * s.last_action.roll(-1, 1)[..., None].float(), None), "later steps"),
    ],
)
def test_an_agent_that_breaks_the_protocol_is_refused(answer, message, batches):
    with pytest.raises(InputError, match=f"mine.*{message}"):
        check_agent(BrokenAgent(answer), "mine", batches[0].steps, batches[0].token)
