"""Where a run executes. None of this is part of its config, so a run may resume elsewhere."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np
import torch

from wayword.common.errors import InputError, require

_OWNED = ContextVar("_OWNED", default=torch.device("cpu"))  # noqa: B039 (a device is immutable)
"""The device whose random state `own_randomness` will give back."""


def pick_device(name: str | None = None) -> torch.device:
    """The named device, or CUDA when there is one."""
    if name is None:
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        return torch.zeros(1, device=name).cpu().new_empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        cause = str(error).splitlines()[0][:200]
        raise InputError(f"the device {name!r} cannot be used ({cause}); try cpu") from None


def device_in_use() -> torch.device:
    """That of the run which is under way, or else CUDA when there is one."""
    return _OWNED.get(None) or pick_device()


def has_foreach(device: torch.device) -> bool:
    """Whether optimisers can take their faster `foreach` and `fused` paths. On MPS they cannot."""
    return device.type in ("cpu", "cuda")


def has_bfloat16(device: torch.device) -> bool:
    """Whether this is a CUDA device with bfloat16 in hardware, as from the A100 on."""
    return device.type == "cuda" and torch.cuda.get_device_capability(device)[0] >= 8


def cpu_has_bfloat16() -> bool:
    """Whether this processor multiplies bfloat16 natively. Emulating it is slower than float32."""
    # Older versions of torch have no public way to ask.
    return bool(getattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)())


@contextmanager
def torch_threads(threads: int | None) -> Iterator[None]:
    """Use some CPU threads, and afterwards give the caller back its own count."""
    require(threads is None or 0 < threads <= 1024, f"threads must be 1 to 1024, not {threads}")
    before = torch.get_num_threads()
    torch.set_num_threads(threads or before)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def own_randomness(device: torch.device) -> Iterator[None]:
    """Afterwards, give the caller back torch's random state, on the CPU and on `device`."""
    others = {} if device.type == "cpu" else {"device_type": device.type}
    before = _OWNED.set(device)
    try:
        with torch.random.fork_rng([device] if others else [], **others):
            yield
    finally:
        _OWNED.reset(before)


def seed_torch(*keys: int) -> None:
    """Seed from a run's seed and a counter. No random state then needs saving to resume exactly.

    Unlike `torch.manual_seed`, it leaves alone every accelerator but the one that the run owns.
    """
    seed, device = int(np.random.SeedSequence(keys).generate_state(1)[0]), _OWNED.get()
    torch.default_generator.manual_seed(seed)
    if device.type != "cpu":
        state = torch.Generator(device).manual_seed(seed).get_state()
        torch.get_device_module(device.type).set_rng_state(state, device)
