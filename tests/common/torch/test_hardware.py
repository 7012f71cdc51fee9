import pytest
import torch
from support import tiny

import wayword

CORRIDOR = {"task": "toys:Corridor", "reward": "none", "steps": 64, "envs": 4}


def train_both(houses, folder):
    wayword.train(tiny(houses, updates=1), folder / "nav", device="cpu")
    wayword.train(wayword.ShapeSettings(**CORRIDOR), folder / "shape", device="cpu", pictures=False)


def test_a_run_on_the_cpu_seeds_no_other_device(houses, tmp_path, monkeypatch):
    seeded = []
    monkeypatch.setattr(torch.cuda, "manual_seed_all", seeded.append)
    before = torch.get_rng_state()
    train_both(houses, tmp_path)
    assert not seeded
    assert torch.equal(torch.get_rng_state(), before)


def test_training_runs_where_torch_has_no_foreach_kernels(houses, tmp_path, monkeypatch):
    for name in "_device_has_foreach_support", "_has_foreach_support":
        monkeypatch.setattr(torch.nn.utils.clip_grad, name, lambda *_, **__: False)
    with pytest.raises(RuntimeError, match="foreach"):
        clip_with_foreach()  # As on MPS.
    train_both(houses, tmp_path)


def clip_with_foreach():
    weight = torch.ones(1, requires_grad=True)
    weight.sum().backward()
    torch.nn.utils.clip_grad_norm_([weight], 1, foreach=True)
