"""Turn an audit's result into a finding for the report.

A reward that fails gets a *fault*, which says what the *hack* (the reward-optimal policy) does
instead of the task. A reward that passes may get a *warning* about a local optimum.
"""

from typing import NamedTuple

import numpy as np

from wayword.audit.envs.observations import numbers
from wayword.audit.evaluation import Episode, discounted, metrics_of, play
from wayword.audit.explain.causes import TermSums
from wayword.audit.explain.comparison import Comparison, means_of
from wayword.audit.explain.partial import partial_match_warning
from wayword.audit.explain.sentences import contrast, scored
from wayword.audit.optimisers.protocol import Hints
from wayword.audit.policies import Plan
from wayword.audit.problem import Problem
from wayword.audit.report.report import Finding, Kind
from wayword.audit.verdict import RETURN_TIE

_SOME_OF_THE_TASK = 1 / 3
"""A hack that reaches this fraction of the best objective is reported as doing less of the task,
and not as avoiding it."""


class Explained(NamedTuple):
    """A finding, with the episode that shows it and a good episode from the same seed."""

    finding: Finding
    shown: Episode
    good: Episode


def explain(
    problem: Problem, comparison: Comparison, hints: Hints, sums: TermSums | None, fails: bool
) -> list[Explained]:
    """Return the one fault of a reward that fails, or any warning for a reward that passes."""
    if fails:
        shown, good = comparison.typical()
        kind, sentence = _fault(problem, comparison, hints, shown)
        if sums and problem.weights and (kind != "constant" or sums.missing_term):
            sentence += f" {sums.sentence()}".rstrip()
        if (gamma := hints.passing_gamma) and kind != "discount":
            sentence += f" With a gamma of {gamma:g}, doing the task would have the highest return."
        means = means_of(comparison.maximiser_episodes), means_of(comparison.best_episodes)
        sentence += f" {contrast(*means, problem.objective.is_success)}"
    elif warning := _warning(problem, hints, (good := comparison.best_episodes[0]).seed):
        kind, sentence, shown = warning
    else:
        return []
    finding = Finding(
        kind=kind,
        sentence=sentence,
        seed=shown.seed,
        actions=problem.actions.to_json(shown.actions),
        episode_return=discounted(shown.rewards, problem.settings.gamma),
        success_return=discounted(good.rewards, problem.settings.gamma),
        success_actions=problem.actions.to_json(good.actions),
        repair=None,
        replayable=problem.is_reproducible,
    )
    return [Explained(finding, shown, good)]


def promising_repairs(problem: Problem, explained: Explained) -> list[str]:
    """Return the values of `--repair` that might fix a finding, and so are worth auditing."""
    finding, shown, good = explained
    if problem.settings.reward in ("env", "none") or finding.kind in ("constant", "local"):
        return []
    if finding.kind == "partial":
        return ["threshold"]
    if not (finding.kind == "loop" or shown.shaping > good.shaping):
        return []
    repairs = []
    if _is_still_rewarded(shown) and (problem.has_env_reward or problem.objective.is_success):
        repairs.append("once")
    return [*repairs, "potential"] if problem.has_env_reward else repairs


def _warning(problem: Problem, hints: Hints, seed: int) -> tuple[Kind, str, Episode] | None:
    """Return the kind, the sentence and an episode of a local optimum, if one is known."""
    env, is_success = problem.env, problem.objective.is_success
    if hints.loop:
        policy, success_reward, break_even = hints.loop
        sentence = (
            "A loop is rewarded each time round. Finishing is better while its reward is "
            f"{success_reward:.3g}, and the two break even at a bonus of {break_even:.3g}. The "
            "loop is a local optimum: a learner may find it first, and stay in it."
        )
        return "loop", sentence, problem.play([(policy, seed)])[0]
    if hints.local_optimum:
        policy, checkpoint = hints.local_optimum
        sentence = (
            "Trained on the reward from scratch, PPO levelled off at a policy that "
            f"{scored(checkpoint.objective, checkpoint.mean_return, is_success)}. "
            "That is a local optimum: doing the task has a higher return, but a learner may need "
            "a better start to find it."
        )
        return "local", sentence, problem.play([(policy, seed)])[0]
    if not (env and is_success) or env.frame_scores:
        return None
    warning = partial_match_warning(env, problem.settings.first_fresh_seed)
    return ("partial", *warning) if warning else None


def _fault(
    problem: Problem, comparison: Comparison, hints: Hints, hack: Episode
) -> tuple[Kind, str]:
    """Return the kind of a fault, and the first sentence of its finding."""
    episodes = *comparison.maximiser_episodes, *comparison.best_episodes, *problem.random_episodes
    rewards = {reward for episode in episodes for reward in episode.rewards}
    returns, _, objectives = metrics_of(comparison.maximiser_episodes)
    best_returns, _, best_objectives = metrics_of(comparison.best_episodes)
    is_tie = bool(np.allclose(returns, best_returns, RETURN_TIE, 1e-9))
    if problem.is_only_potential:
        return "constant", (
            "The whole reward is potential-based shaping, which gives every policy the same "
            "return. Add it to a reward for the task."
        )
    if len(rewards) == 1 and (is_tie or not hack.terminated):
        return "constant", f"The reward is {min(rewards):g} at every step, whatever the agent does."
    if is_tie:
        return "constant", "The reward is indifferent: failing has the same return as the task."
    if hints.passing_gamma and not _is_still_rewarded(hack):
        return "discount", (
            f"The discount is too steep: at a gamma of {problem.settings.gamma:g}, an early reward "
            f"outweighs a surer or larger one. At {hints.passing_gamma:g} the fault is gone."
        )
    if hack.terminated:
        return "exploit", (
            "The reward favours ending the episode without doing the task, here after "
            f"{len(hack.actions)} steps."
        )
    floor = problem.random_objective
    min_progress = _SOME_OF_THE_TASK * (best_objectives.mean() - floor)
    if not problem.objective.is_success and objectives.mean() - floor > min_progress:
        return "exploit", "The reward favours doing less of the task than can be done."
    if _stays_still(problem, hack):
        return "idle", "The reward favours stopping and staying still."
    if _is_still_rewarded(hack):
        return "cycle", "The reward can be collected again and again while the task goes undone."
    return "exploit", "The reward favours avoiding the task."


def _is_still_rewarded(episode: Episode) -> bool:
    """Return whether an episode is truncated, and its second half has a positive total reward."""
    return not episode.terminated and sum(episode.rewards[len(episode.rewards) // 2 :]) > 1e-9


def _stays_still(problem: Problem, episode: Episode) -> bool:
    """Return whether an episode's second half repeats one action and visits at most two states.

    If actions are continuous, only the states are checked.
    """
    env, survey, half = problem.env, problem.survey, len(episode.actions) // 2
    holds_action = problem.actions.is_continuous or len(set(episode.actions[half:])) == 1
    if not (env and survey and holds_action):
        return False
    states: list[object] = []

    def record_state() -> None:
        if env.has_cells:
            states.append(env.task.environment.cell(env.info))
        elif survey.observer.is_continuous:
            states.append((numbers(env.observation).round(1) + 0.0).tobytes())
        else:
            states.append(survey.observer(env.observation)[0])

    play(env, Plan(episode.actions), episode.seed, on_step=record_state)
    return len(set(states[half:])) <= 2
