from types import SimpleNamespace

import numpy as np
import pytest
import torch
import toys
from gymnasium import spaces
from torch.distributions import Categorical, Normal

import wayword
from wayword.ppo.actions import ActionSpace
from wayword.ppo.collector import Collector
from wayword.ppo.curves import area_under_wins
from wayword.ppo.encoders import MissionReader
from wayword.ppo.learner import Learner
from wayword.ppo.moments import Moments, ReturnScale
from wayword.ppo.network import ActorCritic
from wayword.ppo.ppo import PPO, gae
from wayword.ppo.preprocessor import Preprocessor
from wayword.ppo.rnd import RND
from wayword.rewards.task import load_task, task_from_env

CPU = torch.device("cpu")


def column(*values):
    return np.array(values, dtype=float)[:, None, None]


def test_the_running_return_is_filtered_along_time():
    scale = ReturnScale(2, 0.5)
    sums = scale.sums(np.array([[1.0, 0], [0, 0], [0, 0]]))
    assert sums.tolist() == [[1, 0], [0.5, 0], [0.25, 0]]
    assert scale.sums(np.zeros((1, 2))).tolist() == [[0.125, 0]]


def test_moments_are_those_of_all_the_batches():
    values, moments = (
        torch.randn(50, 3, generator=torch.Generator().manual_seed(0)) * 3 + 5,
        Moments(3),
    )
    for part in values.split([7, 40, 3]):
        moments.update(part)
    assert torch.allclose(moments.mean, values.mean(0))
    assert torch.allclose(moments.variance, values.var(0, correction=0))


@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32])
def test_the_moments_of_pixels_are_those_of_their_floats(dtype):
    images = torch.randint(250, 256, (70, 4, 50, 50)).to(dtype)
    before, moments = images.clone(), Moments(4, 50, 50)
    for part in images.split([1, 40, 29]):
        moments.update_pixels(part)
    exact = before.double() / 255
    assert torch.allclose(moments.mean.double(), exact.mean(0))
    assert torch.allclose(moments.variance.double(), exact.var(0, correction=0), rtol=1e-3)
    assert torch.equal(images, before)


def test_advantages_have_their_worked_values():
    never = np.zeros((3, 1), dtype=bool)
    series = column(1, 0, 2), column(1, 2, 3), column(2, 3, 4)
    # The errors are 1, -0.5 and 1, and each step back counts a quarter.
    assert gae(*series, never, never, 0.5, 0.5).ravel().tolist() == [0.9375, -0.25, 1]
    second = np.array([[False], [True], [False]])
    assert gae(*series, second, never, 0.5, 0.5).ravel().tolist() == [0.5, -2, 1]
    assert gae(*series, never, second, 0.5, 0.5).ravel().tolist() == [0.875, -0.5, 1]


@pytest.mark.parametrize(("ending", "target"), [("truncated", 9), ("terminated", 0), ("both", 0)])
def test_a_time_limit_is_not_the_end_and_nothing_crosses_a_reset(ending, target):
    make = lambda: toys.Counter(ending)  # noqa: E731
    settings = wayword.ShapeSettings(
        task=make, reward="none", envs=1, gamma=0.9, gae_lambda=1.0, normalise=False, hidden=[3]
    ).completed()
    collector = Collector(load_task(settings), settings)
    ppo = PPO(settings, collector.preprocessor, 1, [], CPU)
    # The value is 10 at the count of 3, and 1000 at a reset, where it must not be read from.
    with torch.no_grad():
        ppo.network.trunk[0].weight[:] = torch.tensor([[1.0], [-1], [0]])
        ppo.network.trunk[0].bias[:] = torch.tensor([-2.0, 1, 0])
        ppo.network.head.weight[2] = torch.tensor([10.0, 1000, 0])
    rollout = collector.collect(ppo.network, 6, np.random.default_rng(0))
    assert rollout.obs["vector"].ravel().tolist() == [0, 1, 2] * 2
    _, returns = ppo.advantages(rollout, None)
    assert returns.ravel().tolist() == pytest.approx(
        [0.81 * target, 0.9 * target, target] * 2, abs=1e-4
    )


def learner_and_rollout(**given):
    torch.manual_seed(0)
    settings = wayword.ShapeSettings(
        task="toys:Corridor", reward="toys:progress", envs=4, normalise=False, **given
    ).completed()
    collector = Collector(task_from_env(toys.Corridor, settings), settings)
    ppo = PPO(settings, collector.preprocessor, 1, [], CPU)
    return ppo, collector.collect(ppo.network, 32, np.random.default_rng(0))


def test_the_weight_of_the_bonus_halves_with_the_wins():
    def weights(wins, **given):
        given |= {"task": "toys:Corridor", "reward": "none", "explore": "rnd", "envs": 4}
        settings = wayword.ShapeSettings(**given).completed()
        learner = Learner(load_task(settings), settings)
        learner.records.arrays["counts"][3] = wins
        (policy,) = learner.learn(64)
        return policy.network.trunk[0].weight

    quarter = weights(20, intrinsic=2.0, half_life=10)
    assert torch.equal(quarter, weights(20, intrinsic=0.5, half_life=0))
    assert not torch.equal(quarter, weights(0, intrinsic=2.0, half_life=10))


def test_an_update_reports_how_far_the_policy_moved():
    """With one minibatch, the second epoch sees the policy that one epoch alone ends with."""
    given = {"minibatches": 1, "clip": 0.1}
    once, rollout = learner_and_rollout(epochs=1, **given)
    wanted = once.advantages(rollout, None)[1].ravel()
    first = once.update(rollout, np.ones(1), 0.02, np.random.default_rng(0))
    assert (first.approx_kl, first.clip_fraction) == pytest.approx((0, 0), abs=1e-6)
    old = torch.from_numpy(rollout.outputs[:-1]).flatten(0, 1)
    errors = wanted - old[:, 3].numpy()
    assert first.explained_variance == pytest.approx(1 - errors.var() / wanted.var(), abs=1e-4)

    new = once.network({"vector": torch.from_numpy(rollout.obs["vector"]).flatten(0, 1)})[:, :3]
    actions = torch.from_numpy(rollout.actions).reshape(-1, 1)
    ratio = (new.softmax(1) / old[:, :3].softmax(1)).gather(1, actions).detach().numpy()
    twice = learner_and_rollout(epochs=2, **given)[0]
    second = twice.update(rollout, np.ones(1), 0.02, np.random.default_rng(0))
    assert second.approx_kl == pytest.approx(np.mean(ratio - 1 - np.log(ratio)), rel=0.01)
    assert second.clip_fraction == pytest.approx(np.mean(abs(ratio - 1) > 0.1), abs=0.01)
    assert second.clip_fraction > 0


BOX = spaces.Box(-1, 1, (3,))


@pytest.mark.parametrize(
    ("space", "counts"),
    [
        (spaces.Discrete(3), [3]),
        (spaces.MultiDiscrete([2, 4, 1]), [2, 4, 1]),
        (spaces.MultiBinary(3), [2, 2, 2]),
        (BOX, None),
    ],
)
@pytest.mark.parametrize("critic", ["shared", "separate"])
def test_the_loss_and_its_gradient_in_numpy_are_autograds(space, counts, critic):
    torch.manual_seed(0)
    given = {"task": "toys:Corridor", "reward": "none", "entropy": 0.3, "critic": critic}
    ppo = PPO(wayword.ShapeSettings(**given).completed(), Preprocessor.of(BOX, space), 2, [], CPU)
    network, rng = ppo.network, np.random.default_rng(0)
    torch.nn.init.orthogonal_(network.head.weight)
    vectors = rng.standard_cauchy((60, 3)).astype(np.float32)
    network.observe({"vector": vectors[:5]})
    outputs, backward = network.minibatches({"vector": vectors})(np.arange(10, 60))
    assert (network.predictor()({"vector": vectors[10:]}) == outputs).all()
    actions = network.sample(outputs, rng)

    theirs = network({"vector": torch.tensor(vectors[10:])})
    if counts:
        parts = [Categorical(logits=part) for part in theirs[:, :-2].split(counts, 1)]
    else:
        parts = [Normal(theirs[:, 3 + i], theirs[:, i].exp()) for i in range(3)]
    log_prob = sum(p.log_prob(a) for p, a in zip(parts, torch.tensor(actions).T, strict=True))
    log_ratio, advantages, *returns = torch.randn(4, 50) / 3
    old = {"log_prob": log_prob.detach() - log_ratio, "returns": torch.stack(returns, 1)}
    ratio = (log_prob - old["log_prob"]).exp()
    expected = (
        -torch.minimum(ratio * advantages, ratio.clamp(0.8, 1.2) * advantages).mean()
        + 0.5 * (theirs[:, -2:] - old["returns"]).square().sum(1).mean()
        - 0.3 * sum(part.entropy().mean() for part in parts)
    )
    gradients = torch.autograd.grad(expected, list(network.parameters()))

    old = {name: tensor.numpy() for name, tensor in (old | {"advantages": advantages}).items()}
    loss, gradient, _ = ppo.loss(outputs, old | {"actions": actions})
    backward(gradient)
    assert loss == pytest.approx(expected.item(), rel=1e-5)
    for weight, wanted in zip(network.parameters(), gradients, strict=True):
        assert torch.allclose(weight.grad, wanted, atol=1e-5)


def test_actions_are_sampled_at_their_probabilities():
    space = spaces.MultiDiscrete([3, 2], start=[0, 3])
    network = ActorCritic(Preprocessor.of(BOX, space), 1, False)
    outputs = np.tile(np.log([0.7, 0.2, 0.1, 0.4, 0.6, 99], dtype=np.float32), (20_000, 1))
    actions = ActionSpace.of(space).for_env(network.sample(outputs, np.random.default_rng(0)))
    shares = np.bincount(actions.ravel()) / 20_000
    assert shares == pytest.approx([0.7, 0.2, 0.1, 0.4, 0.6], abs=0.01)


def rollout_of(**next_obs):
    """One step of as many environments as each array has rows."""
    count = len(next(iter(next_obs.values())))
    return SimpleNamespace(
        next_obs={name: array[None] for name, array in next_obs.items()},
        resetting=np.zeros((1, count), dtype=bool),
        flat=lambda array: array[0],
    )


def test_novelty_falls_for_what_is_seen_and_not_for_the_rest():
    torch.manual_seed(0)
    rnd = RND(Preprocessor.of(spaces.Discrete(4), spaces.Discrete(2)), 4, 0.0)
    before = rnd(rollout := rollout_of(vector=np.eye(4, dtype=np.float32)))
    optimiser = torch.optim.Adam(rnd.predictor.parameters(), 1e-2)
    for _ in range(60):
        optimiser.zero_grad()
        rnd.loss(before, np.arange(3)).backward()
        optimiser.step()
    (after,) = rnd(rollout).reward
    assert before.reward.min() > 0
    assert after[3] > 20 * after[:3].max()


def test_the_mission_reader_gives_a_row_the_same_whatever_its_batch():
    torch.manual_seed(0)
    reader, cells = MissionReader(5), torch.randint(198, (6, 5), dtype=torch.uint8)
    mission = torch.randint(1, 35, (6, 20), dtype=torch.uint8)
    mission[0, 4:], mission[2], mission[3, :19] = 0, mission[1], mission[1, :19]
    cells[3] = cells[1]
    together = reader(cells, mission)
    alone = torch.cat([reader(cells[i, None], mission[i, None]) for i in range(6)])
    assert torch.allclose(together, alone, atol=1e-5)
    assert not torch.allclose(together[1], together[3], atol=1e-5)


def test_the_auc_has_its_worked_values():
    # Over four steps the wins so far are 0, 1, 1 and 3, and the cap is 2.
    assert area_under_wins(np.array([2, 4, 4]), 4, 2) == (0 + 1 + 1 + 2) / 4 / 2
    assert area_under_wins(np.array([], dtype=int), 4, 2) == 0


def test_spaces_become_inputs():
    space = spaces.Tuple(
        [spaces.MultiDiscrete([2, 3], start=[1, 0]), spaces.Box(0, 255, (40, 50, 3), np.uint8)]
    )
    preprocessor = Preprocessor.of(
        space, spaces.Box(np.float32([0, -np.inf]), np.float32([4, np.inf])), 2
    )
    inputs = preprocessor.encode(
        (np.array([[2, 0]]), np.zeros((1, 40, 50, 3), np.uint8)), np.array([1])
    )
    assert inputs["vector"].tolist() == [[0, 1, 1, 0, 0, 0, 1]]
    assert ActorCritic(preprocessor, 1, True).predict(inputs).shape == (1, 2 + 2 + 1)
    assert preprocessor.actions.for_env(np.array([[0.5, 7], [-3, -7]])).tolist() == [
        [3, 7],
        [0, -7],
    ]
    with pytest.raises(wayword.InputError, match=r"observation\['seen'\] is a Sequence"):
        Preprocessor.of(
            spaces.Dict({"seen": spaces.Sequence(spaces.Discrete(2))}), spaces.Discrete(2)
        )


@pytest.mark.parametrize(("channels", "seen"), [(3, 2 / 3), (4, 0)])
def test_novelty_sees_every_colour_or_the_newest_frame(channels, seen):
    pictures = spaces.Box(0, 255, (channels, 40, 40), np.uint8)
    image = torch.zeros(1, channels, 40, 40, dtype=torch.uint8)
    image[:, :2] = 255
    novelty = RND(Preprocessor.of(pictures, spaces.Discrete(2)), 1, 0.0)
    novelty(rollout_of(image=image.numpy()))
    assert novelty.moments.mean.mean().item() == pytest.approx(seen, abs=1e-3)
