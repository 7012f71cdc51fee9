"""Checkpoints: groups of tensors and a JSON state in one safetensors file, replaced atomically."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn

from wayword.common.arrays import Arrays
from wayword.common.errors import InputError, require
from wayword.common.storage.atomic import atomic_write
from wayword.common.storage.fingerprints import fingerprint
from wayword.common.storage.formats import check_version

CHECKPOINT_FORMAT = 1

Tensors = dict[str, Tensor]
Parts = Mapping[str, nn.Module | torch.optim.Optimizer]


@dataclass(frozen=True)
class Checkpoint:
    """Named groups of tensors, such as `model` and `optimiser`, and JSON values beside them."""

    groups: dict[str, Tensors]
    state: dict[str, Any]


def save_checkpoint(path: Path, checkpoint: Checkpoint) -> None:
    """Write a checkpoint. The old file is replaced only once the new one is complete."""
    flat = {
        f"{group}/{name}": tensor
        for group, tensors in checkpoint.groups.items()
        for name, tensor in snapshot(tensors).items()
    }
    header = {
        "format": CHECKPOINT_FORMAT,
        "sha256": {group: digest(tensors) for group, tensors in checkpoint.groups.items()},
        "state": checkpoint.state,
    }
    # safetensors' `save_file` is avoided. Its temporary file is readable only by its owner, and is
    # left behind if the process is killed.
    with atomic_write(path) as scratch:
        scratch.write_bytes(save(flat, metadata={"wayword": json.dumps(header)}))


def load_checkpoint(path: Path, only: Iterable[str] | None = None) -> Checkpoint:
    """Read a checkpoint, or `only` some of its groups, and verify what was read."""
    require(path.is_file(), f"{path}: no such checkpoint; repeat the training command to make it")
    try:
        with safe_open(path, "pt") as file:
            header = json.loads((file.metadata() or {}).get("wayword", "{}"))
            check_version(path, "checkpoint", header.get("format"), CHECKPOINT_FORMAT)
            names = set(header["sha256"]) if only is None else set(header["sha256"]) & set(only)
            groups: dict[str, Tensors] = {group: {} for group in names}
            for key in file.keys():  # noqa: SIM118 (it is not a mapping)
                group, _, name = key.partition("/")
                if group in groups:
                    # A copy, since Windows cannot replace a file that is still mapped.
                    groups[group][name] = file.get_tensor(key).clone()
            state = header["state"]
    except (SafetensorError, OSError, json.JSONDecodeError, KeyError) as error:
        raise InputError(f"{path}: cut short or damaged ({error})") from None
    for group, tensors in groups.items():
        require(digest(tensors) == header["sha256"][group], f"{path}: its {group} is damaged")
    return Checkpoint(groups, state)


def digest(tensors: Mapping[str, Tensor]) -> str:
    """Return a SHA-256 of the names, shapes and bytes of some tensors."""
    parts: list[object] = []
    for name, tensor in sorted(tensors.items()):
        flat = tensor.detach().cpu().contiguous().reshape(-1)
        raw = flat.view(torch.uint8) if len(flat) else torch.empty(0, dtype=torch.uint8)
        parts += [name, list(tensor.shape), raw.numpy()]
    return fingerprint(*parts)


def snapshot(tensors: Mapping[str, Tensor]) -> Tensors:
    """Copy tensors to the CPU. The copies share no memory, which safetensors requires."""
    return {
        name: tensor.detach().to("cpu", copy=True, memory_format=torch.contiguous_format)
        for name, tensor in tensors.items()
    }


def as_tensors(arrays: Arrays) -> Tensors:
    return {name: torch.tensor(array) for name, array in arrays.items()}


def as_arrays(tensors: Mapping[str, Tensor]) -> Arrays:
    """Convert named tensors to NumPy arrays, which may share their memory."""
    return {name: tensor.cpu().numpy() for name, tensor in tensors.items()}


def tensors_of(parts: Parts) -> dict[str, Tensors]:
    """Return a checkpoint group for each model and optimiser. The tensors are not copies."""
    return {
        name: part.state_dict() if isinstance(part, nn.Module) else _optimiser_tensors(part)
        for name, part in parts.items()
    }


def restore_parts(parts: Parts, saved: Checkpoint) -> None:
    """Load models and optimisers from a checkpoint.

    An optimiser may share memory with the tensors in `saved`, so training can modify them.
    """
    for name, part in parts.items():
        if isinstance(part, nn.Module):
            part.load_state_dict(saved.groups[name])
        else:
            _restore_optimiser(part, saved.groups[name])


def _optimiser_tensors(optimiser: torch.optim.Optimizer) -> Tensors:
    """Return an optimiser's moments and step counts. Its settings are in the run's config."""
    state = optimiser.state_dict()["state"]
    return {f"{index}/{name}": value for index in state for name, value in state[index].items()}


def _restore_optimiser(optimiser: torch.optim.Optimizer, tensors: Tensors) -> None:
    weights = [weight for group in optimiser.param_groups for weight in group["params"]]
    state: dict[int, Tensors] = {}
    for key, tensor in tensors.items():
        index, _, name = key.partition("/")
        weight = weights[int(index)]
        # A fused optimiser assumes that a moment is laid out in memory as its weight is.
        if tensor.shape == weight.shape and not weight.is_contiguous():
            tensor = torch.empty_like(weight).copy_(tensor)
        state.setdefault(int(index), {})[name] = tensor
    optimiser.load_state_dict(optimiser.state_dict() | {"state": state})
