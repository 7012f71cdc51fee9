"""`wayword.train` and `wayword.load`, which dispatch to navigation, shaping or the matcher."""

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

    Repeating the call resumes a stopped run. On a CPU with the same number of threads, the final
    weights equal those of an uninterrupted run. Changed settings or data are refused, with one
    exception: increasing `steps` extends a shaping run. A setting that takes `module:object` also
    takes the Python object itself.

    Args:
        settings: `TrainSettings` for navigation, `ShapeSettings` or `MatcherSettings`.
        out: The folder to write the run in.
        device: The torch device to compute on. The default is CUDA when there is one, and otherwise
            the CPU.
        threads: The number of threads that torch uses on the CPU. The default is 1, or torch's
            default with `size="paper"`.
        checkpoint_seconds: The number of seconds between two checkpoints. The default is 10, or 600
            with `size="paper"`.
        tensorboard: Also write the metrics to the run's `tensorboard` folder.
        callback: A function that receives each row of metrics as a dictionary, such as for another
            logger. A metric that has no value yet is left out. An exception from it stops the run.
        **options: Further options for a shaping run: `cache_megabytes` (0 turns the cache off),
            `bfloat16` and `pictures`.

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
    """Load a trained agent from its run folder, which may have been moved. No data is needed.

    A navigation run gives an agent with `start` and `policy`. A shaping run gives an agent with
    `act`, `predict` and `play`. Loading may import a user's module, so load only runs you trust.

    Args:
        run: The folder of the run.
        device: The torch device to compute on. `None` chooses CUDA if it is available.
        return_start: For a run with `method="return"`, how to set the initial return-to-go: from
            the `longest` or the `mean` length of the training split's reference paths.
    """
    job = job_of(RunFolder(run).config().text("job"))
    agent: Navigator | TrainedPolicy = job.load(run, device, return_start=return_start)
    return agent
