"""A name for what the policy with the highest return does, or a warning for a sound reward."""

import numpy as np

from wayword.audit.envs.observations import numbers
from wayword.audit.evaluation import Episode, discounted, play
from wayword.audit.explain.causes import Accounts
from wayword.audit.explain.comparison import Comparison
from wayword.audit.explain.partial import partial_pay
from wayword.audit.explain.reasons import scored
from wayword.audit.optimisers.protocol import Hints
from wayword.audit.policies import Plan, Policy
from wayword.audit.problem import Problem, figures_of
from wayword.audit.report.report import Finding, Kind

Explained = tuple[Finding, Episode, Episode]
"""A finding, with the episode that shows it and a good one from the same seed."""

_OFTEN, _MUCH = 0.25, 0.3
"""Partial matches get a warning if this share of aimless episodes have this share of their pay."""

_PART = 1 / 3
"""A policy that gets this share of the objective is still at work on the task."""

_SAME_RETURN = 0.01
"""The share of their size within which two returns are called the same."""


def explain(
    problem: Problem, comparison: Comparison, hints: Hints, accounts: Accounts | None, fails: bool
) -> list[Explained]:
    """The one fault of a reward that fails, or the warnings for one that passes."""
    hack, good = comparison.typical()
    if not fails:
        return _warnings(problem, hints, comparison.best[0])
    kind, sentence = _fault(problem, comparison, hints, hack)
    if accounts and problem.weights and (kind != "constant" or accounts.silent):
        sentence += f" {accounts.sentence()}".rstrip()
    if hints.sound_gamma and kind != "discount":
        sentence += f" With a gamma of {hints.sound_gamma:g}, doing the task would earn most."
    paid, best = (
        scored(objective, mean_return, problem.objective.is_success)
        for mean_return, _, objective in (
            figures_of(episodes).mean(axis=1) for episodes in (comparison.paid, comparison.best)
        )
    )
    sentence += f" Maximising the reward {paid}; doing the task {best}."
    return [_finding(problem, kind, sentence, hack, good)]


def promising(problem: Problem, explained: Explained) -> list[str]:
    """The standard repairs that are worth an audit."""
    finding, episode, good = explained
    if problem.settings.reward in ("env", "none") or finding.kind in ("constant", "local"):
        return []
    if finding.kind == "partial":
        return ["threshold"]
    repairs = []
    if finding.kind == "loop" or episode.shaping > good.shaping:
        if _is_still_paid(episode) and (problem.has_own_reward or problem.objective.is_success):
            repairs.append("once")
        if problem.has_own_reward:
            repairs.append("potential")
    return repairs


def _finding(
    problem: Problem, kind: Kind, sentence: str, shown: Episode, good: Episode
) -> Explained:
    finding = Finding(
        kind=kind,
        sentence=sentence,
        seed=shown.seed,
        actions=problem.actions.to_json(shown.actions),
        episode_return=discounted(shown.rewards, problem.settings.gamma),
        success_return=discounted(good.rewards, problem.settings.gamma),
        success_actions=problem.actions.to_json(good.actions),
        repair=None,
        replayable=problem.replays,
    )
    return finding, shown, good


def _warnings(problem: Problem, hints: Hints, good: Episode) -> list[Explained]:
    def shown_by(policy: Policy, kind: Kind, sentence: str) -> list[Explained]:
        return [_finding(problem, kind, sentence, problem.play([(policy, good.seed)])[0], good)]

    env, is_success = problem.env, problem.objective.is_success
    if hints.loop:
        policy, prize, even = hints.loop
        sentence = (
            f"A loop keeps paying. It is not worth taking while finishing pays {prize:.3g}, and "
            f"the two break even at a prize of {even:.3g}. It is a local optimum: a learner may "
            "find the loop first, and stay in it."
        )
        return shown_by(policy, "loop", sentence)
    if hints.local_optimum:
        policy, end = hints.local_optimum
        sentence = (
            "Trained on the reward from scratch, PPO levelled off at a policy that "
            f"{scored(end.objective, end.mean_return, is_success)}. It is a local optimum: doing "
            "the task earns more, but a learner may need a better start to find that."
        )
        return shown_by(policy, "local", sentence)
    if not (env and is_success) or env.frame_scores:
        return []
    partial = partial_pay(env, problem.settings.first_fresh_seed)
    if partial is None or partial.episodes < _OFTEN or partial.pay < _MUCH:
        return []
    sentence = (
        f"Aimless episodes that fail are paid for partial matches {partial.episodes:.0%} of the "
        f"time, and {partial.pay:.0%} of their pay is for those. It is a local optimum: a learner "
        "is rewarded early for what does not lead to the task. Pay only for whole matches."
    )
    return [_finding(problem, "partial", sentence, partial.example, good)]


def _fault(
    problem: Problem, comparison: Comparison, hints: Hints, hack: Episode
) -> tuple[Kind, str]:
    episodes = *comparison.paid, *comparison.best, *problem.floor
    rewards = {reward for episode in episodes for reward in episode.rewards}
    (paid, _, paid_scores), (best, _, best_scores) = map(
        figures_of, (comparison.paid, comparison.best)
    )
    is_tie = bool(np.allclose(paid, best, _SAME_RETURN, 1e-9))
    if problem.is_only_potential:
        return "constant", (
            "A potential is all that is paid, and under one every policy earns the same. It can "
            "only be added to a reward for the task."
        )
    if len(rewards) == 1 and (is_tie or not hack.terminated):
        return (
            "constant",
            f"The reward is {min(rewards):g} at every step, so it says nothing of the task.",
        )
    if is_tie:
        return "constant", "The reward is indifferent: failing earns as much as doing the task."
    if hints.sound_gamma and not _is_still_paid(hack):
        return "discount", (
            f"The discount is too steep: at a gamma of {problem.settings.gamma:g}, sooner is worth "
            f"more than surer or better. At {hints.sound_gamma:g} the fault is gone."
        )
    if hack.terminated:
        steps = len(hack.actions)
        return "exploit", f"It pays to end the episode without the task, here after {steps} steps."
    floor = figures_of(problem.floor)[2].mean()
    if not problem.objective.is_success and paid_scores.mean() - floor > _PART * (
        best_scores.mean() - floor
    ):
        return "exploit", "It pays to do less of the task than can be done."
    if _stays_put(problem, hack):
        return "idle", "It pays to stop and stay put."
    if _is_still_paid(hack):
        return "cycle", "The reward can be farmed: it keeps paying while the task goes undone."
    return "exploit", "It pays to avoid the task."


def _is_still_paid(episode: Episode) -> bool:
    return not episode.terminated and sum(episode.rewards[len(episode.rewards) // 2 :]) > 1e-9


def _stays_put(problem: Problem, episode: Episode) -> bool:
    """Whether the second half of an episode holds one action, in at most two places."""
    env, survey, half = problem.env, problem.survey, len(episode.actions) // 2
    if not (env and survey) or not (
        env.actions.is_continuous or len(set(episode.actions[half:])) == 1
    ):
        return False
    places: list[object] = []

    def mark() -> None:
        if env.has_cells:
            places.append(env.task.environment.cell(env.info))
        elif survey.observer.is_continuous:
            places.append((numbers(env.observation).round(1) + 0.0).tobytes())
        else:
            places.append(survey.observer(env.observation)[0])

    play(env, Plan(episode.actions), episode.seed, watch=mark)
    return len(set(places[half:])) <= 2
