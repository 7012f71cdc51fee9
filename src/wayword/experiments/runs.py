"""Train and open any kind of run."""

from __future__ import annotations

from collections.abc import Callable
from os import PathLike
from typing import TYPE_CHECKING, Any

from wayword.common.errors import InputError
from wayword.common.runs.folder import RunFolder
from wayword.experiments.jobs.registry import JOBS, job_of

if TYPE_CHECKING:
    from wayword.navigation.agents.navigator import Navigator
    from wayword.navigation.training.settings import TrainSettings
    from wayword.navigation.training.tokens.registry import ReturnStart
    from wayword.ppo.settings import ShapeSettings
    from wayword.ppo.trained_policy import TrainedPolicy
    from wayword.rewards.matcher.settings import MatcherSettings


def train(
    settings: TrainSettings | ShapeSettings | MatcherSettings,
    out: str | PathLike[str],
    *,
    device: str | None = None,
    threads: int | None = None,
    checkpoint_seconds: float | None = None,
    tensorboard: bool = False,
    callback: Callable[[dict[str, float]], object] | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Train an agent or a matcher into the folder `out`, and return the run's summary.

    The same call resumes a stopped run, and on a CPU with the same number of threads it ends with
    the weights of an unbroken one. Other settings or other data are refused, but more `steps` train
    a shaping run for longer. Where a setting takes `module:object`, it takes the object too.

    Args:
        settings: `TrainSettings` for navigation, `ShapeSettings` or `MatcherSettings`.
        out: The folder to write the run in.
        device: The torch device to compute on. The default is CUDA when there is one, and otherwise
            the CPU.
        threads: The number of threads that torch uses on the CPU. The default is 1, and torch's own
            at the paper's size.
        checkpoint_seconds: The number of seconds between two checkpoints. The default is 10, and
            600 at the paper's size.
        tensorboard: Also write the metrics to the run's `tensorboard` folder.
        callback: A function that gets each row of metrics as a dictionary, for another logger. A
            metric that has no value yet is left out. An error that it raises stops the run.
        **options: For shaping, `cache_megabytes` (0 is no cache), `bfloat16` and `pictures`.

    Returns:
        The run's summary, as `summary.json` has it.
    """
    options |= {"device": device, "threads": threads, "checkpoint_seconds": checkpoint_seconds}
    options |= {"tensorboard": tensorboard, "callback": callback}
    for job in JOBS.values():
        if isinstance(settings, job.settings):
            return job().train(settings, out, **options)
    *others, last = (job.settings.__name__ for job in JOBS.values())
    raise InputError(f"expected {', '.join(others)} or {last}, not {type(settings).__name__}")


def load(
    run: str | PathLike[str], *, device: str | None = "cpu", return_start: ReturnStart = "longest"
) -> Navigator | TrainedPolicy:
    """Open a run folder. It may have been moved, and neither its data nor its log is needed.

    A navigation run gives an agent with `start` and `policy`, and a shaping run one with `act`,
    `predict` and `play`. A run may import a user's module, so open only runs that you trust.

    Args:
        run: The folder of the run.
        device: The torch device to compute on. `None` is CUDA when there is one.
        return_start: For the method `return`, whether the token starts from the length of the
            training split's `longest` reference path, or its `mean` one.
    """
    job = job_of(RunFolder(run).config().text("job"))
    agent: Navigator | TrainedPolicy = job.load(run, device, return_start=return_start)
    return agent
