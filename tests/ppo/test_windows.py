"""Convolving each distinct window once gives what the dense convolutions give."""

import numpy as np
import pytest
import torch
from gymnasium import spaces

import wayword
from wayword.ppo.network import ActorCritic
from wayword.ppo.preprocessor import Preprocessor
from wayword.ppo.windows import Windows


@pytest.fixture(scope="module")
def room():
    envs, rng = wayword.make_env("montezuma/a1", 4, obs="pixels"), np.random.default_rng(0)
    envs.reset(seed=0)
    return np.concatenate([envs.step(rng.integers(8, size=4))[0] for _ in range(16)])


def sprites(shape, dtype=np.uint8, count=24):
    """One background of noise, and on it a square that moves."""
    rng = np.random.default_rng(0)
    images = np.tile(rng.uniform(0, 255, shape).astype(dtype), (count, 1, 1, 1))
    for image, (y, x) in zip(images, rng.integers(shape[1:], size=(count, 2)), strict=True):
        image[-1, y : y + 5, x : x + 5] = 7
    return images


def one_pixel_apart(y, x):
    images = np.full((2, 4, 84, 84), 90, np.uint8)
    images[1, 2, y, x] += 1
    return images


def outputs_and_gradients(network, images, rows):
    network.zero_grad()
    outputs = network({"vector": torch.empty(len(rows), 0), "image": images.index_select(0, rows)})
    (outputs * torch.linspace(-1, 2, outputs.numel()).view_as(outputs)).mean().backward()
    return [outputs.detach(), *(weight.grad for weight in network.parameters())]


def check(images, rows, normalise=True):
    torch.manual_seed(0)
    space = spaces.Box(0, 255, images.shape[1:], np.uint8)
    network = ActorCritic(Preprocessor.of(space, spaces.Discrete(3)), 1, normalise, hidden=(16,))
    torch.nn.init.orthogonal_(network.head.weight)
    for layer in network.eyes.layers[::2]:
        torch.nn.init.normal_(layer.bias, std=0.1)
    network.observe({"image": images})
    rows = torch.tensor(rows)
    dense = outputs_and_gradients(network, torch.from_numpy(images), rows)
    fast = outputs_and_gradients(network, Windows.of(images), rows)
    for ours, theirs in zip(fast, dense, strict=True):
        assert (ours - theirs).abs().max() <= 1e-5 * min(theirs.abs().max(), 1)
    return fast[0]


@pytest.mark.parametrize("normalise", [False, True])
def test_a_rooms_frames(room, normalise):
    check(room, [40, 3, 63, 3, 17, 18, 19, 50], normalise)


@pytest.mark.parametrize("pixel", [(0, 0), (41, 6), (83, 83)])
def test_two_frames_that_differ_in_one_pixel(pixel):
    first, second = check(one_pixel_apart(*pixel), [0, 1])
    assert not torch.equal(first, second)


@pytest.mark.parametrize(
    ("shape", "dtype"), [((1, 36, 36), np.uint8), ((3, 47, 62), np.uint8), ((2, 50, 41), "float32")]
)
def test_any_size_and_type(shape, dtype):
    check(sprites(shape, dtype), [5, 1, 23, 8])


def test_the_share_of_repeats_chooses_the_path(room):
    noise = np.random.default_rng(0).integers(256, size=room.shape, dtype=np.uint8)
    space = spaces.Box(0, 255, room.shape[1:], np.uint8)
    eyes = ActorCritic(Preprocessor.of(space, spaces.Discrete(3)), 1, True, hidden=(4,)).eyes
    assert eyes.distinct_share(noise) == 1
    assert eyes.distinct_share(room[[0] * 8]) == 1 / 8
    assert isinstance(eyes.prepare(noise), torch.Tensor)
    assert isinstance(eyes.prepare(room), Windows)
