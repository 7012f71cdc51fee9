"""Calibrate a pretrained model's threshold on demonstrations of the task."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from wayword.common.arrays import Floats
from wayword.common.errors import require, warn
from wayword.common.storage.records import Record
from wayword.envs.actions import Actions
from wayword.envs.demos import Demo, read_demo
from wayword.envs.foreign import seeded_globals
from wayword.envs.protocol import Env
from wayword.envs.transitions import Infos, Transitions, copy_data
from wayword.rewards.clips import ClipMatcher
from wayword.rewards.matcher.classification import conformal_threshold
from wayword.rewards.success import Success
from wayword.rewards.task import Task, reporting_env_errors

_SINGLE_ENV_MASK = np.ones(1, dtype=bool)

_SCORE_TOLERANCE = 1e-6
"""Thresholds are lowered by this, since batching changes a frame's score by about 1e-7."""


@dataclass(frozen=True)
class CalibrationDemos:
    """Demonstrations, the task to replay them in, and the success test that each must pass."""

    records: Sequence[Record]
    task: Task
    success: Success


def demo_scores(demos: CalibrationDemos, matcher: ClipMatcher) -> Floats:
    """Replay the demonstrations, and return the scores `[demos, sentences]`.

    The last sentence is scored at the step where the task succeeds, and every other sentence by its
    maximum over the episode. `matcher` must be for one environment.
    """
    environment = demos.task.environment
    with closing(environment.make(frames=matcher.needs_frames, sticky=False)) as env:
        actions = Actions(env.action_space)
        parsed = [read_demo(record, actions) for record in demos.records]
        successful = [demo for demo in parsed if demo.should_succeed]
        require(
            successful,
            "a conformal threshold needs demos that do the task, and none of these does",
        )
        return np.array([_replay(demo, env, actions, matcher, demos) for demo in successful])


def conformal_thresholds(scores: Floats, coverage: float) -> Floats:
    """Return thresholds `[S]` that a new successful episode passes with probability `coverage`."""
    if (max_coverage := len(scores) / (len(scores) + 1)) < coverage - 1e-9:
        warn(
            f"the threshold is the lowest score of {len(scores)} demos, which gives a coverage of "
            f"{max_coverage:.2f} and not {coverage:g}; give more demos, or a lower --coverage"
        )
    thresholds = [conformal_threshold(column, min(coverage, max_coverage)) for column in scores.T]
    return np.array([threshold - _SCORE_TOLERANCE for threshold in thresholds])


def _replay(
    demo: Demo, env: Env, actions: Actions, matcher: ClipMatcher, demos: CalibrationDemos
) -> Floats:
    success, best_scores, succeeded = demos.success, np.full(matcher.steps, -np.inf), False
    require(demo.actions, f"{demo.where}: it has no actions")
    with reporting_env_errors(demos.task, "a demo"), seeded_globals(demo.seed):
        obs, info = env.reset(seed=demo.seed)
        for tracker in matcher, success:
            tracker.begin(_SINGLE_ENV_MASK, Infos([info], 1))
        for number, action in enumerate(map(actions.for_env, demo.actions), start=1):
            before, step = copy_data(obs), env.step(action)
            obs, *_ = step
            frame = env.render() if env.render_mode == "rgb_array" else None
            transitions = Transitions.single(before, action, step, frame)
            transitions.truncated |= number == len(demo.actions)
            succeeded = bool(success(transitions)[0])
            is_last = succeeded or transitions.terminated[0] or transitions.truncated[0]
            if is_last or matcher.steps > 1:
                scores = matcher(transitions)[0, :, 0]
                best_scores = np.maximum(best_scores, scores)
            if is_last:
                break
    require(
        succeeded or not success.is_measured,
        f"{demo.where}: played from the seed {demo.seed}, it does not succeed, so it cannot "
        "show the model the goal",
    )
    return np.append(best_scores[:-1], scores[-1])
