"""Sample an environment's table of transitions until its verdict is clear, and solve it.

The samples steer to whatever has been tried least. Once all has been tried, half of them follow
the policies in question. Tables that the same samples could have come from are solved too, and
sampling goes on while they disagree on the verdict.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from random import Random

import numpy as np

from wayword.audit.envs.single import AuditedEnv
from wayword.audit.envs.survey import Survey
from wayword.audit.evaluation import play
from wayword.audit.optimisers.protocol import Given, Hints, Proposal, Unsuited
from wayword.audit.optimisers.tabular.mapping import Mapper, TooLarge
from wayword.audit.optimisers.tabular.sample import Estimate
from wayword.audit.optimisers.tabular.sampler import untried
from wayword.audit.optimisers.tabular.solution import Solution
from wayword.audit.optimisers.tabular.states import Recorder
from wayword.audit.policies import Actor, Plan, View
from wayword.audit.problem import Problem
from wayword.audit.settings import AuditSettings
from wayword.audit.verdict import Standing
from wayword.common.arrays import Floats, Ints
from wayword.common.errors import listing
from wayword.envs.actions import Action
from wayword.envs.foreign import ENDLESS_STEPS

_CALLS = 600_000
"""The default budget. Most tables are settled by a twentieth of it."""

_MOST_ROUNDS = 4
"""A table's best policy is partly the one with the luckiest samples. Each round has three times as
many, to wear that off."""

_SURE_FLAWED, _SURE_SOUND = 0.6, 0.25
"""The share of a table's draws that must fail for a `fail`, and the most that may for a `pass`."""

_CHECKING_EPISODES = 30
"""By which the table's predictions are checked."""

_DRAWS = 16


@dataclass(frozen=True, eq=False)
class TablePolicy:
    """An action and a return for each state of a table. In any other state it acts at random."""

    recorder: Recorder
    actions: Ints
    values: Floats | None = None

    def begin(self, env: View, seed: int) -> Actor:
        """See `Policy`."""
        recorder, random = self.recorder, Random(seed)

        def act() -> Action:
            state = self._state()
            if state is None:
                return env.actions.draw(random, env.info)
            return recorder.actions[int(self.actions[state])]

        return act

    def value(self) -> float | None:
        """The return to come from the environment's present state, if the table has it."""
        state = self._state()
        return None if state is None or self.values is None else float(self.values[state])

    def _state(self) -> int | None:
        state = self.recorder.look()
        if state is None or state >= len(self.actions):
            return None
        return state if self.actions[state] in self.recorder.choices[state] else None


def solve_table(problem: Problem, given: Given) -> Iterator[Proposal]:
    """See `Optimiser`."""
    env, survey, budget = problem.env, problem.survey, problem.budget
    if not (env and survey):
        raise Unsuited("it needs a single environment, and not a batch")
    if not env.actions.are_few or (survey.observer.is_continuous and not env.actions.is_text):
        raise Unsuited("its states or its actions are too many to try each")
    if env.has_cells and not survey.is_stochastic:
        raise Unsuited("a room has too many states")
    budget.allow(_CALLS)
    work = _Work(env, survey, problem.settings)
    try:
        with budget.share(0.7):
            for episode in given.episodes:
                work.sampler.watch(Plan(episode.actions), episode.seed)
            for policy in [*given.policies] * 5:
                work.sampler.watch(policy)
            work.run(may_give_up=True)
    except TooLarge:
        raise Unsuited("its states are too many to try each action in") from None
    for _ in range(_MOST_ROUNDS if work.recorder.has_steps else 0):
        yield work.proposal()
        if not work.agrees and work.is_deterministic and problem.settings.optimiser == "auto":
            break  # More samples would not mend it.
        if budget.calls_left < budget.calls or not work.is_task_done:
            break
        try:
            with budget.share(0.6):
                work.run(may_give_up=False, least=3 * len(work.recorder))
        except TooLarge:
            raise Unsuited("what looked like noise in the observation matters") from None
    if not work.agrees and problem.settings.optimiser == "auto":
        raise Unsuited("whole episodes differ from its table")


class _Work:
    def __init__(self, env: AuditedEnv, survey: Survey, settings: AuditSettings) -> None:
        self._env, self._tolerance, self._observer = env, settings.tolerance, survey.observer
        self._mapper = Mapper(env, survey, settings.first_seed)
        self.recorder, self.sampler = self._mapper.recorder, self._mapper.sampler
        self._is_slow, self.agrees = survey.is_slow, True
        self.is_deterministic = not survey.is_stochastic
        self._rng = np.random.default_rng(settings.seed)
        self._latest: Solution | None = None
        self._verdicts: list[bool] = []
        self._solved_at, self._solved_with, self._is_settled = 0, 0, False

    def run(self, may_give_up: bool, least: int = 0) -> None:
        recorder, agreed, has_lasted, self._is_settled = self.recorder, 0, False, False
        while True:
            estimate = self._mapper.map_out(may_give_up)
            if estimate.limit is None and not has_lasted:
                self.sampler.last(estimate.table)
                estimate, has_lasted = self._mapper.estimate(), True
            solution, wanted = self._take(estimate), max(self._mapper.wanted(estimate), least)
            steps, rivals = max(len(recorder) // 3, (wanted - len(recorder)) * 2 // 3), list[Ints]()
            # Under a small budget there must still be time to refine the states, and map them.
            steps = max(min(steps, int(self._env.budget.calls_left / 3)), 50)
            if len(recorder) >= 0.7 * wanted:
                rivals = self._draw(solution)
                agreed = 0 if rivals else agreed + 1
                if agreed >= 2:
                    self._is_settled = True
                    return
            self.sampler.explore(solution.table, steps // 3)
            for policy in solution.optimal, solution.best:
                self.sampler.follow(policy, steps // 8, 0.0)
            for policy in (policies := [solution.optimal, solution.best, *rivals[:2]]):
                self.sampler.follow(policy, steps // 2 // len(policies), 0.1)
            agreed = 0 if self._mapper.refine() else agreed

    @property
    def is_task_done(self) -> bool:
        """Whether the latest table has a policy that is better than the floor."""
        return bool(self._latest and self._latest.best_score > self._latest.floor)

    def proposal(self) -> Proposal:
        """The latest table's two policies."""
        recorder, env = self.recorder, self._env
        # New states have new numbers, which an earlier solution does not know.
        is_renumbered = self._solved_with != len(recorder.kept)
        if is_renumbered or (not self._is_settled and self._solved_at < 0.7 * len(recorder)):
            self._take(self._mapper.estimate())
        assert self._latest is not None
        solution, hints = self._latest, Hints()
        fails, left = solution.regret > self._tolerance, untried(solution.table, recorder.choices)
        with env.budget.to_conclude(0.5):
            self.agrees = self._agrees(solution)
            if not self._verdicts:
                self._draw(solution)
            if fails:
                hints = Hints(sound_gamma=solution.sound_gamma(self._tolerance))
            elif not left and env.objective.is_success:
                loop = solution.paying_loop(self._tolerance)
                hints = Hints(loop=loop and (self._policy(solution, loop[0]), *loop[1:]))
        agrees = self.agrees
        # Without enough draws nothing is sure.
        flawed = float(np.mean(self._verdicts)) if len(self._verdicts) >= _DRAWS / 4 else 0.5
        states, pairs = sum(map(bool, recorder.choices)), sum(map(len, recorder.choices))
        scope = f"all {states:,} states that {len(recorder):,} sampled steps reached"
        if left:
            scope = f"the {states:,} states reached, with {left / pairs:.0%} of actions untried"
        policies = [(self._policy(solution, solution.optimal, agrees), Standing(is_optimal=agrees))]
        if not np.array_equal(solution.optimal, solution.best):
            policies.append((self._policy(solution, solution.best, agrees), Standing()))
        close = "The samples leave it open which policy has the highest return."
        shortfall = close if flawed > _SURE_SOUND else ""
        if not agrees:  # What its policies really do may still show a flaw.
            shortfall = "Whole episodes differ from the table, so its states miss something."
        return Proposal(
            policies=policies,
            method="The environment's states recur, so a table of them was solved.",
            scope=f", in {scope}",
            coverage={"states": states, "untried_actions": left},
            strength="searched" if left else "solved",
            cannot_pass=shortfall,
            cannot_fail=close if agrees and flawed < _SURE_FLAWED else "",
            notes=self._notes(solution),
            hints=hints,
        )

    def _agrees(self, solution: Solution) -> bool:
        """Whether both policies do about what the table predicts, in whole episodes."""
        env, offset = self._env, solution.estimate.offset
        sides = (solution.optimal, solution.optimal_score), (solution.best, solution.best_score)
        scale = max(abs(solution.expected_return(actions)) for actions, _ in sides)
        count = _CHECKING_EPISODES // (4 if self._is_slow else 1)
        for actions, score in sides[: 1 if np.array_equal(sides[0][0], sides[1][0]) else 2]:
            policy = self._policy(solution, actions)
            episodes = [play(env, policy, next(self.sampler.seeds)) for _ in range(count)]
            scores, returns = np.array([(each.objective, each.value) for each in episodes]).T
            spread = scores.std()
            if env.objective.is_success:
                spread = max(spread, np.sqrt(max(score * (1 - score), 0)))
            span = max(solution.best_score, score) - solution.floor
            # A rare ending may be missing from a few dozen episodes, and their spread with it.
            largest = max(np.abs(each.rewards).max() for each in episodes)
            gaps = (
                scores.mean() - score - offset,
                returns.mean() - solution.expected_return(actions),
            )
            errors = 4 * np.array([spread, returns.std()]) / np.sqrt(count)
            if (np.abs(gaps) > errors + [0.1 * span, 0.15 * max(scale, largest)] + 1e-12).any():
                return False
        return True

    def _notes(self, solution: Solution) -> list[str]:
        notes, observer, recorder = [], self._observer, self.recorder
        if observer.clocks or observer.noisy:
            counts = {"a clock": observer.clocks, "noise": observer.noisy}
            parts = [name for name, count in counts.items() if count]
            notes.append(
                f"The observation carries {' and '.join(parts)}, which a state leaves out."
            )
        is_used = solution.table.visits(solution.optimal, self._env.gamma) > 1e-3
        seen = recorder.observed[: len(is_used)][is_used]
        if recorder.hidden and len(set(zip(seen, solution.optimal[is_used], strict=True))) > len(
            set(seen)
        ):
            notes.append(
                f"The policy with the highest return acts on {listing(recorder.hidden)}, which the "
                "observation does not show. A learner that cannot see it may do otherwise."
            )
        return notes

    def _take(self, estimate: Estimate) -> Solution:
        """Solve a table, which is then the latest."""
        env, spec = self._env, self._env.inner.spec
        limit = (spec and spec.max_episode_steps) or ENDLESS_STEPS
        self._latest = Solution(estimate, env.gamma, limit, env.objective.is_success, env.budget)
        self._verdicts, self._solved_at = [], len(self.recorder)
        self._solved_with = len(self.recorder.kept)
        return self._latest

    def _draw(self, solution: Solution) -> list[Ints]:
        """Solve other tables that fit the samples. Return the policies of those that disagree."""
        fails, rivals = solution.regret > self._tolerance, []
        if not solution.estimate.is_stochastic:
            self._verdicts = [fails] * _DRAWS
        while len(self._verdicts) < _DRAWS:
            regret, policy = solution.draw(self._rng)
            self._verdicts.append(regret > self._tolerance)
            if self._verdicts[-1] != fails:
                rivals.append(policy)
        return rivals

    def _policy(self, solution: Solution, policy: Ints, is_trusted: bool = True) -> TablePolicy:
        return TablePolicy(self.recorder, policy, solution.values(policy) if is_trusted else None)
