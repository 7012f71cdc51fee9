"""Choose devices and threads, and manage torch's random state.

A run's config stores neither the device nor the thread count, so a run can resume elsewhere.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np
import torch

from wayword.common.errors import InputError, require

_RUN_DEVICE = ContextVar("_RUN_DEVICE", default=torch.device("cpu"))  # noqa: B039 (a device is immutable)
"""The device of the current run, whose random state `forked_rng` will restore."""


def pick_device(name: str | None = None) -> torch.device:
    """Check and return the named device. The default is CUDA if available, or else the CPU."""
    if name is None:
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        probe = torch.zeros(1, device=name)
        probe.cpu()  # Copying a tensor back proves that the device works.
        return probe.device  # This has the full name, such as `cuda:0` for `cuda`.
    except (RuntimeError, AssertionError, ImportError) as error:
        cause = str(error).splitlines()[0][:200]
        raise InputError(f"the device {name!r} cannot be used ({cause}); try cpu") from None


def device_in_use() -> torch.device:
    """Return the current run's device. Outside a run, return the default device."""
    return _RUN_DEVICE.get(None) or pick_device()


def has_foreach(device: torch.device) -> bool:
    """Return whether optimisers can use their faster `foreach` and `fused` kernels. MPS cannot."""
    return device.type in ("cpu", "cuda")


def has_bfloat16(device: torch.device) -> bool:
    """Return whether this is a CUDA device with native bfloat16 (the A100 or newer)."""
    return device.type == "cuda" and torch.cuda.get_device_capability(device)[0] >= 8


def cpu_has_bfloat16() -> bool:
    """Return whether the CPU has native bfloat16. Emulated bfloat16 is slower than float32."""
    # Older versions of torch have no public way to ask.
    return bool(getattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)())


@contextmanager
def torch_threads(threads: int | None) -> Iterator[None]:
    """Set torch's number of CPU threads inside the block, and restore it afterwards."""
    require(threads is None or 0 < threads <= 1024, f"threads must be 1 to 1024, not {threads}")
    before = torch.get_num_threads()
    torch.set_num_threads(threads or before)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def forked_rng(device: torch.device) -> Iterator[None]:
    """Restore torch's random state after the block, both on the CPU and on `device`."""
    fork_options = {} if device.type == "cpu" else {"device_type": device.type}
    reset_token = _RUN_DEVICE.set(device)
    try:
        with torch.random.fork_rng([device] if fork_options else [], **fork_options):
            yield
    finally:
        _RUN_DEVICE.reset(reset_token)


def seed_torch(*keys: int) -> None:
    """Seed torch from `keys`, such as a run's seed and the number of the current update.

    A resumed run then needs no saved random state.

    This seeds only the CPU and the current run's device. `torch.manual_seed` would seed every GPU.
    """
    seed, device = int(np.random.SeedSequence(keys).generate_state(1)[0]), _RUN_DEVICE.get()
    torch.default_generator.manual_seed(seed)
    if device.type != "cpu":
        state = torch.Generator(device).manual_seed(seed).get_state()
        torch.get_device_module(device.type).set_rng_state(state, device)
