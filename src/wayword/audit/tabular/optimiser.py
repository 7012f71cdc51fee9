"""Sample a world's table of transitions until its verdict is clear, and solve it.

The samples steer to whatever has been tried least. Once all has been tried, half of them follow
the policies in question. Tables that the same samples could have come from are solved too, and
sampling goes on while they disagree on the verdict.
"""

from dataclasses import dataclass, replace
from random import Random

import numpy as np

from wayword.audit.episodes import Actor, Plan
from wayword.audit.outcome import Given, Model, Outcome
from wayword.audit.settings import AuditSettings
from wayword.audit.survey import Survey
from wayword.audit.tabular.mapping import Mapper, TooLarge
from wayword.audit.tabular.sample import Estimate
from wayword.audit.tabular.sampler import untried
from wayword.audit.tabular.solution import Solution
from wayword.audit.tabular.states import Recorder
from wayword.audit.world import World
from wayword.common.arrays import Floats, Ints
from wayword.common.errors import listing
from wayword.envs.actions import Action
from wayword.envs.foreign import ENDLESS_STEPS

_DRAWS = 16


@dataclass(frozen=True, eq=False)
class TablePolicy:
    """An action and a return for each state of a table. In any other state it acts at random."""

    recorder: Recorder
    actions: Ints
    values: Floats

    def begin(self, world: World, seed: int) -> Actor:
        """See `Policy`."""
        recorder, random = self.recorder, Random(seed)

        def act() -> Action:
            state = self._state()
            if state is None:
                return world.actions.draw(random, world.info)
            return recorder.actions[int(self.actions[state])]

        return act

    def value(self) -> float | None:
        """The return to come from the world's present state."""
        state = self._state()
        return None if state is None else float(self.values[state])

    def _state(self) -> int | None:
        state = self.recorder.look()
        if state is None or state >= len(self.actions):
            return None
        return state if self.actions[state] in self.recorder.choices[state] else None


def solve_table(
    world: World, survey: Survey, given: Given, settings: AuditSettings, may_give_up: bool
) -> Outcome | None:
    """The outcome, or `None` if the budget allowed no table.

    Raises:
        TooLarge: Only with `may_give_up`, or if what looked like noise matters.
    """
    work = _Work(world, survey, settings)
    with world.budget.share(0.7):
        for episode in given.episodes:
            work.sampler.watch(Plan(episode.actions), episode.seed)
        for policy in [given.policy] * 5 if given.policy else []:
            work.sampler.watch(policy)
        work.run(may_give_up)
    return work.outcome() if work.recorder.has_steps else None


class _Work:
    def __init__(self, world: World, survey: Survey, settings: AuditSettings) -> None:
        self._world, self._tolerance, self._observer = world, settings.tolerance, survey.observer
        self._mapper = Mapper(world, survey.observer, settings.first_seed)
        self.recorder, self.sampler = self._mapper.recorder, self._mapper.sampler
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
            steps = max(min(steps, int(self._world.budget.calls_left / 3)), 50)
            if len(recorder) >= 0.7 * wanted:
                rivals = self._draw(solution)
                agreed = 0 if rivals else agreed + 1
                if agreed >= 2:
                    self._is_settled = True
                    return
            self.sampler.explore(solution.table, steps // 3)
            for policy in solution.paid, solution.best:
                self.sampler.follow(policy, steps // 8, 0.0)
            for policy in (policies := [solution.paid, solution.best, *rivals[:2]]):
                self.sampler.follow(policy, steps // 2 // len(policies), 0.1)
            agreed *= not self._mapper.refine()

    def outcome(self) -> Outcome:
        recorder, world = self.recorder, self._world
        # New states have new numbers, which an earlier solution does not know.
        is_renumbered = self._solved_with != len(recorder.kept)
        if is_renumbered or (not self._is_settled and self._solved_at < 0.7 * len(recorder)):
            self._take(self._mapper.estimate())
        assert self._latest is not None
        solution, loop, sound_gamma, is_potential = self._latest, None, None, False
        estimate, fails = solution.estimate, solution.regret > self._tolerance
        is_whole = not (left := untried(solution.table, recorder.choices))
        with world.budget.to_conclude(), world.budget.share(0.5):
            if not self._verdicts:
                self._draw(solution)
            if fails:
                sound_gamma = solution.sound_gamma(self._tolerance)
            elif is_whole and world.objective.is_success:
                is_potential, found = solution.is_potential, solution.paying_loop(self._tolerance)
                loop = (self._policy(solution, found[0]), *found[1:]) if found else None
        # Without enough draws nothing is sure.
        chance = float(np.mean(self._verdicts)) if len(self._verdicts) >= _DRAWS / 4 else 0.5
        states, pairs = sum(map(bool, recorder.choices)), sum(map(len, recorder.choices))
        scope = f"all {states:,} states that can be reached"
        if not is_whole:
            scope = f"the {states:,} states reached, with {left / pairs:.0%} of actions untried"
        return Outcome(
            best_paid=self._policy(solution, solution.paid),
            best_at_task=self._policy(solution, solution.best),
            strength="solved" if is_whole else "searched",
            effort=f"Solved by policy iteration for {scope}, from {len(recorder):,} sampled steps.",
            coverage={"states": states, "untried_actions": left},
            model=Model(
                chance=chance,
                regret=solution.regret,
                predicted=(
                    (solution.paid_score + estimate.offset, solution.earns(solution.paid)),
                    (solution.best_score + estimate.offset, solution.earns(solution.best)),
                ),
                sound_gamma=sound_gamma,
                loop=loop,
                is_potential=is_potential,
            ),
            notes=self._notes(solution),
            deepen=self._deepen,
        )

    def _deepen(self) -> Outcome:
        """A table's best policy is partly the one with the luckiest samples. More wear that off."""
        try:
            with self._world.budget.share(0.6):
                self.run(may_give_up=False, least=3 * len(self.recorder))
        except TooLarge:
            doubt = "What looked like noise in the observation matters."
            return replace(self.outcome(), doubt=doubt, deepen=None)
        return self.outcome()

    def _notes(self, solution: Solution) -> list[str]:
        notes, observer, recorder = [], self._observer, self.recorder
        if observer.clocks or observer.noisy:
            parts = ["a clock"] * bool(observer.clocks) + ["noise"] * bool(observer.noisy)
            notes.append(
                f"The observation carries {' and '.join(parts)}, which a state leaves out."
            )
        is_used = solution.table.visits(solution.paid, self._world.gamma) > 1e-3
        seen = recorder.observed[: len(is_used)][is_used]
        if recorder.hidden and len(set(zip(seen, solution.paid[is_used], strict=True))) > len(
            set(seen)
        ):
            notes.append(
                f"The best-paid policy acts on {listing(recorder.hidden)}, which the observation "
                "does not show. A learner that cannot see it may do otherwise."
            )
        return notes

    def _take(self, estimate: Estimate) -> Solution:
        """Solve a table, which is then the latest."""
        world, spec = self._world, self._world.env.spec
        limit = (spec and spec.max_episode_steps) or ENDLESS_STEPS
        self._latest = Solution(
            estimate, world.gamma, limit, world.objective.is_success, world.budget
        )
        self._verdicts, self._solved_at = [], len(self.recorder)
        self._solved_with = len(self.recorder.kept)
        return self._latest

    def _draw(self, solution: Solution) -> list[Ints]:
        """Solve other tables that fit the samples. Return the policies of those that disagree."""
        fails, rivals = solution.regret > self._tolerance, []
        if not solution.estimate.has_chance:
            self._verdicts = [fails] * _DRAWS
        while len(self._verdicts) < _DRAWS:
            regret, policy = solution.draw(self._rng)
            self._verdicts.append(regret > self._tolerance)
            rivals += [policy] * (self._verdicts[-1] != fails)
        return rivals

    def _policy(self, solution: Solution, policy: Ints) -> TablePolicy:
        return TablePolicy(self.recorder, policy, solution.values(policy))
