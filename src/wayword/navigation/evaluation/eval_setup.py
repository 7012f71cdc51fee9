"""The policy, episodes and views of one evaluation, for a trained run or a user's function.

A user's function is either a batched `Policy` or a text policy, such as a call to a language model.
A text policy's answers are saved to a file, so that an evaluation can resume.
"""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from wayword.common.errors import InputError, require, warn
from wayword.common.plugins import load_plugin, plugin_sources
from wayword.common.runs.progress import note
from wayword.common.runs.settings import refuse_unused
from wayword.navigation.buildings.episodes import Episodes
from wayword.navigation.buildings.observation import Policy
from wayword.navigation.buildings.paths import Paths
from wayword.navigation.buildings.policies import plugin_policy
from wayword.navigation.buildings.rollout import Rules, rollout
from wayword.navigation.buildings.views import Views
from wayword.navigation.datasets.dataset import Dataset
from wayword.navigation.evaluation.answers import FAILURES, hash_constants
from wayword.navigation.evaluation.results import predicted_ids
from wayword.navigation.evaluation.scores import POLICY_BATCH
from wayword.navigation.evaluation.settings import EvalSettings
from wayword.navigation.evaluation.subsets import subset_rows
from wayword.navigation.evaluation.text_policy import TIMEOUT_SECONDS, TextPolicy


@dataclass(frozen=True, kw_only=True)
class CallSettings:
    """How a text policy is called."""

    workers: int = 1
    """The maximum number of calls to a text policy that run at once."""
    timeout: float = TIMEOUT_SECONDS
    """The seconds after which a call to a text policy counts as failed."""
    retry_failed: bool = False
    """Repeat the calls to a text policy that failed in an earlier attempt."""

    def refuse_if_given(self) -> None:
        """Raise `InputError` if any of these settings was given. Only a text policy uses them."""
        refuse_unused(self, dict.fromkeys(vars(self), "it is for a text policy"))


@dataclass(frozen=True, eq=False)
class EvalSetup:
    """A policy, the episodes to evaluate it on, and the captions or features that it observes."""

    policy: Policy
    episodes: Episodes
    views: Views

    def with_episodes(self, episodes: Episodes) -> "EvalSetup":
        """Return the same policy and views with other episodes of the split."""
        return replace(self, episodes=episodes)

    def walk(self, rules: Rules) -> Paths:
        """Roll out the policy under `rules`, and return its paths."""
        return rollout(self.policy, self.episodes, self.views, rules, POLICY_BATCH).paths

    def report_calls(self) -> dict[str, Any]:
        """Print a text policy's call and failure counts, and return `{"text_policy": counts}`.

        Raises `InputError` if failed calls ended over half of the episodes. For any other kind of
        policy, the result is empty.
        """
        if not isinstance(self.policy, TextPolicy):
            return {}
        tally = self.policy.tally()
        note("{answers} answers: {stored} stored earlier, and {calls} calls now".format(**tally))
        kinds = ", ".join(f"{kind.replace('_', ' ')}: {tally[kind]}" for kind in FAILURES)
        failures = (
            f"{tally['failed']} of the policy's {tally['answers']} answers failed ({kinds}), which "
            f"ended {tally['episodes_failed']} of {len(self.episodes)} episodes as a stop would; "
            f"the first time, {tally['first_failure']}; --retry-failed asks again"
        )
        # If over half the episodes failed, the scores would mostly measure the failures.
        require(tally["episodes_failed"] <= len(self.episodes) / 2, f"no result: {failures}")
        if tally["failed"]:
            warn(failures)
        return {"text_policy": tally}

    @contextmanager
    def refusing_stale_answers(
        self, default_answers: Path, result: Path, may_repeat: bool
    ) -> Iterator[None]:
        """Raise `InputError` if a text policy's stored answers would only repeat a finished result.

        Such a result could be out of date. The policy's model, or a file or a variable that the
        policy reads, may have changed undetected.

        Args:
            default_answers: The default answers file for `result`. If the policy uses any other
                answers file, nothing is checked.
            result: The leaderboard file that is written inside this context.
            may_repeat: Whether the user has asked for the stored answers to be used.
        """
        answers = self.policy.answers if isinstance(self.policy, TextPolicy) else None
        if not (answers and answers.path and answers.path.resolve() == default_answers.resolve()):
            yield
            return
        finished = predicted_ids(result) if answers.finished_ids is None else answers.finished_ids
        require(
            may_repeat or not finished.issuperset(self.episodes.ids),
            f"{default_answers}: these episodes are finished, and wayword cannot tell whether the "
            "policy's model, files and environment are still the same; to ask again, choose "
            f"another --out or delete that file; to use its {len(answers.loaded_keys)} stored "
            f"answers, give --answers {default_answers} or --retry-failed",
        )
        yield
        answers.finish(self.episodes.ids)


def select_episodes(episodes: Episodes, settings: EvalSettings) -> Episodes:
    """Apply the settings' subset, instruction shuffle and limit to a split's episodes."""
    episodes = episodes.select(subset_rows(episodes, settings.subset))
    if settings.shuffle_instructions:
        episodes = episodes.with_shuffled_instructions()
    return episodes.select(np.arange(len(episodes))[: settings.limit])


def setup_for_plugin(
    name: str,
    settings: EvalSettings,
    calls: CallSettings,
    answers: Path | None,
    default_answers: Path | None,
) -> EvalSetup:
    """Load a user's `module:object` for evaluation.

    The object is a batched policy if it has a `memory` argument, and otherwise a text policy. A
    text policy's answers are kept in `answers` if the user named that file, and otherwise in
    `default_answers`.
    """
    run_settings = "return_start", "impatience", "device"
    refuse_unused(settings, dict.fromkeys(run_settings, "it is for a trained run"))
    if settings.data is None:
        raise InputError(f"{name}: a policy has no data folder of its own; give --data")
    dataset = Dataset(settings.data, settings.dataset, settings.language)
    episodes = select_episodes(dataset.episodes(settings.split), settings)
    views, plugin = dataset.views(episodes.graph, settings.views), load_plugin(name)
    require(not isinstance(plugin, type), f"{name}: is a class; name an instance or a function")
    if "memory" in inspect.signature(plugin).parameters:
        calls.refuse_if_given()
        return EvalSetup(plugin_policy(name), episodes, views)
    require(views.kind != "features", f"{name}: a text policy takes --views captions or none")
    identity = {"name": name, "source": plugin_sources(name)}
    answers_file = answers or default_answers
    if not answers_file:
        note("the answers are not saved; with --out, a stopped evaluation resumes")
    policy = TextPolicy(plugin, **vars(calls), answers=answers_file, identity=identity)
    policy.answers.check_constants(hash_constants(plugin), bool(answers) or calls.retry_failed)
    return EvalSetup(policy, episodes, views)
