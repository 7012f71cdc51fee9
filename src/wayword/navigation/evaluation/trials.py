"""An agent set before the episodes of a split, whether it is a trained run or a user's function."""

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
from wayword.navigation.buildings.policies import users_policy
from wayword.navigation.buildings.rollout import Rules, rollout
from wayword.navigation.buildings.views import Views
from wayword.navigation.datasets.dataset import Dataset
from wayword.navigation.evaluation.answers import FAILURES, constants_of
from wayword.navigation.evaluation.results import ids_in
from wayword.navigation.evaluation.scores import POLICY_BATCH
from wayword.navigation.evaluation.subsets import subset_rows
from wayword.navigation.evaluation.text_policy import TIMEOUT, TextPolicy
from wayword.navigation.training.settings import EvalSettings


@dataclass(frozen=True, kw_only=True)
class CallSettings:
    """How a text policy is called."""

    workers: int = 1
    """For a text policy, the most calls at once."""
    timeout: float = TIMEOUT
    """For a text policy, the seconds after which a call is given up."""
    retry_failed: bool = False
    """For a text policy, put again the questions that it failed to answer in an earlier try."""

    def refuse_any(self) -> None:
        """Refuse each that was given, as the agent is no text policy."""
        refuse_unused(self, dict.fromkeys(vars(self), "it is for a text policy"))


@dataclass(frozen=True, eq=False)
class Trial:
    """An agent, set before some episodes with views that it can read."""

    policy: Policy
    episodes: Episodes
    views: Views

    def on(self, episodes: Episodes) -> "Trial":
        """The same before other episodes of the split."""
        return replace(self, episodes=episodes)

    def walk(self, rules: Rules) -> Paths:
        """Where it goes."""
        return rollout(self.policy, self.episodes, self.views, rules, POLICY_BATCH).paths

    def tally(self) -> dict[str, Any]:
        """For a text policy, say how its calls went, and return that as `text_policy`."""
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
        # Past a half, the result says more about the failures than about the policy.
        require(tally["episodes_failed"] <= len(self.episodes) / 2, f"no result: {failures}")
        if tally["failed"]:
            warn(failures)
        return {"text_policy": tally}

    @contextmanager
    def answering(self, own: Path, result: Path, may_repeat: bool) -> Iterator[None]:
        """Refuse to make a finished result again from a text policy's stored answers alone.

        Its model, or a file or a variable that it reads, may have changed unseen since then.

        Args:
            own: The file of answers that belongs to the result. No other is guarded.
            result: The leaderboard file that is written inside this context.
            may_repeat: Whether the user has asked for the stored answers to be used.
        """
        answers = self.policy.answers if isinstance(self.policy, TextPolicy) else None
        if answers is None or answers.path is None or answers.path.resolve() != own.resolve():
            yield
            return
        finished = ids_in(result) if answers.finished is None else answers.finished
        require(
            may_repeat or not finished.issuperset(self.episodes.ids),
            f"{own}: these episodes are finished, and wayword cannot tell whether the policy's "
            "model, files and environment are still the same; to ask again, choose another --out "
            f"or delete that file; to use its {len(answers.stored)} stored answers, give "
            f"--answers {own} or --retry-failed",
        )
        yield
        answers.finish(self.episodes.ids)


def chosen(episodes: Episodes, settings: EvalSettings) -> Episodes:
    """The episodes of a split that some settings keep."""
    episodes = episodes.select(subset_rows(episodes, settings.subset))
    if settings.shuffle_instructions:
        episodes = episodes.with_shuffled_instructions()
    return episodes.select(np.arange(len(episodes))[: settings.limit])


def plugin_trial(
    name: str, settings: EvalSettings, calls: CallSettings, answers: Path | None, own: Path | None
) -> Trial:
    """The trial of `module:object`: a batched policy if it takes a `memory`, else a text policy.

    A text policy's answers are kept in `answers`, which the user named, or else in `own`.
    """
    refuse_unused(
        settings, dict.fromkeys(("return_start", "impatience", "device"), "it is for a trained run")
    )
    if settings.data is None:
        raise InputError(f"{name}: a policy has no data folder of its own; give --data")
    dataset = Dataset(settings.data, settings.dataset, settings.language)
    episodes = chosen(dataset.episodes(settings.split), settings)
    views, found = dataset.views(episodes.graph, settings.views), load_plugin(name)
    require(not isinstance(found, type), f"{name}: is a class; name an instance or a function")
    if "memory" in inspect.signature(found).parameters:
        calls.refuse_any()
        return Trial(users_policy(name), episodes, views)
    require(views.kind != "features", f"{name}: a text policy takes --views captions or none")
    identity = {"name": name, "source": plugin_sources(name)}
    if not (answers or own):
        note("the answers are not saved; with --out, a stopped evaluation resumes")
    policy = TextPolicy(found, **vars(calls), answers=answers or own, identity=identity)
    policy.answers.check_constants(constants_of(found), bool(answers) or calls.retry_failed)
    return Trial(policy, episodes, views)
