"""Estimate a tabular model (a "table") of an environment, and solve it to audit the reward.

Two policies are compared: the reward-optimal one, and the best one at the objective, which measures
how well the task is done. The reward fails if the first policy's regret (the objective that it
loses) exceeds the tolerance. The floor is the baseline objective, at which the regret is 1.

Sampling first heads for the least tried actions. Once every action has been tried, about half of
the samples follow the two policies. Bootstrap resamples of the model are solved too, and sampling
continues while they disagree on the verdict.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from random import Random

import numpy as np

from wayword.audit.envs.single import AuditedEnv
from wayword.audit.envs.survey import Survey
from wayword.audit.evaluation import play
from wayword.audit.optimisers.protocol import Given, Hints, Proposal, Unsuited
from wayword.audit.optimisers.tabular.mapper import Mapper, TooLarge
from wayword.audit.optimisers.tabular.recorder import Recorder
from wayword.audit.optimisers.tabular.sample import Model
from wayword.audit.optimisers.tabular.solution import Solution
from wayword.audit.policies import Actor, Plan, View
from wayword.audit.problem import Problem
from wayword.audit.settings import AuditSettings
from wayword.audit.verdict import Standing
from wayword.common.arrays import Floats, Ints
from wayword.common.errors import join_first
from wayword.envs.actions import Action
from wayword.envs.foreign import ENDLESS_STEPS

_DEFAULT_CALLS = 600_000  # Reward calls. Most audits need only a twentieth of these.
_FIRST_SHARE, _LATER_SHARE = 0.7, 0.6  # The share of the remaining budget that a round may use.
_GIVEN_POLICY_EPISODES = 5

_MAX_ROUNDS = 4
"""A model overrates its optimal policy, because that policy exploits the sampling errors. Each
further round triples the samples to reduce this bias."""

_RESAMPLES = 16

_MIN_FAILING_FOR_FAIL, _MAX_FAILING_FOR_PASS = 0.6, 0.25
"""Bounds on the fraction of resamples in which the reward fails, to support each verdict."""

_NEARLY_ALL = 0.7  # A model has enough data with this fraction of the steps that it needs.

_EPSILON = 0.1  # The probability of a random action, when sampling around a policy.
_MIN_STEPS_PER_ITERATION = 50

_CHECK_EPISODES = 30

_STANDARD_ERRORS, _OBJECTIVE_SLACK, _RETURN_SLACK = 4, 0.1, 0.15
"""The mean of real episodes may differ from the model's prediction by `_STANDARD_ERRORS` standard
errors, plus a slack. For the objective, the slack is a fraction of the range from the floor to the
best. For the return, it is a fraction of the return's magnitude."""


@dataclass(frozen=True, eq=False)
class TablePolicy:
    """A policy with one action, and optionally one value, per state. It is random in new states."""

    recorder: Recorder
    actions: Ints
    values: Floats | None = None

    def begin(self, env: View, seed: int) -> Actor:
        random = Random(seed)

        def act() -> Action:
            state = self._state()
            if state is None:
                return env.actions.sample(random, env.info)
            return self.recorder.actions[int(self.actions[state])]

        return act

    def value(self) -> float | None:
        """Return the value of the environment's current state, if the table has one."""
        state = self._state()
        return None if state is None or self.values is None else float(self.values[state])

    def _state(self) -> int | None:
        state = self.recorder.find_state()
        if state is None or state >= len(self.actions):
            return None
        return state if self.actions[state] in self.recorder.choices[state] else None


def solve_table(problem: Problem, given: Given) -> Iterator[Proposal]:
    """Yield the policies of a tabular model, which is estimated from more samples each time."""
    env, survey, budget = problem.env, problem.survey, problem.budget
    if not (env and survey):
        raise Unsuited("it needs a single environment, and not a batch")
    if not env.actions.is_enumerable or (survey.observer.is_continuous and not env.actions.is_text):
        raise Unsuited("the environment has too many states or actions to try them all")
    if env.has_cells and not survey.is_stochastic:
        raise Unsuited("a room has too many states")
    budget.allow(_DEFAULT_CALLS)
    solver, is_auto = _Solver(env, survey, problem.settings), problem.settings.optimiser == "auto"
    try:
        with budget.share(_FIRST_SHARE):
            for episode in given.episodes:
                solver.sampler.record_episode(Plan(episode.actions), episode.seed)
            for _ in range(_GIVEN_POLICY_EPISODES):
                for policy in given.policies:
                    solver.sampler.record_episode(policy)
            solver.sample_until_stable(may_give_up=True)
    except TooLarge:
        raise Unsuited("the environment has too many states to try every action in each") from None
    if not solver.recorder.has_steps:
        return
    for _ in range(_MAX_ROUNDS):
        yield solver.proposal()
        if is_auto and not (solver.is_accurate or survey.is_stochastic):
            break  # More samples of a deterministic environment would give the same model.
        if budget.calls_left < budget.calls or not solver.beats_floor:
            break
        try:
            with budget.share(_LATER_SHARE):
                solver.sample_until_stable(may_give_up=False, min_steps=3 * len(solver.recorder))
        except TooLarge:
            raise Unsuited("what looked like noise in the observation matters") from None
    if is_auto and not solver.is_accurate:
        raise Unsuited("evaluation episodes disagree with the table")


class _Solver:
    """The samples of one audit, and the solution of their latest model.

    Attributes:
        is_accurate: Whether evaluation episodes agreed with the latest proposal's model.
    """

    _solution: Solution

    def __init__(self, env: AuditedEnv, survey: Survey, settings: AuditSettings) -> None:
        self._env, self._survey, self._tolerance = env, survey, settings.tolerance
        # The fallback is the search for plans, which needs a deterministic environment.
        has_fallback = not survey.is_stochastic
        self._mapper = Mapper(env, survey, settings.first_seed, has_fallback=has_fallback)
        self.recorder, self.sampler = self._mapper.recorder, self._mapper.sampler
        self.is_accurate, self._is_stable = True, False
        self._rng = np.random.default_rng(settings.seed)
        self._resample_fails: list[bool] = []
        self._solved_steps = self._solved_features = 0

    @property
    def beats_floor(self) -> bool:
        """Whether the latest model has a policy whose objective is above the floor."""
        return self._solution.best_objective > self._solution.floor

    def sample_until_stable(self, may_give_up: bool, min_steps: int = 0) -> None:
        """Sample and solve until every resample agrees on the verdict, twice in a row."""
        recorder, mapper, sampler = self.recorder, self._mapper, self.sampler
        agreements, has_sought_limit, self._is_stable = 0, False, False
        while True:
            model = mapper.explore(may_give_up)
            if model.time_limit is None and not has_sought_limit:
                sampler.seek_time_limit(model.mdp)
                model, has_sought_limit = mapper.fit(), True
            self._solve(model)
            steps_needed = max(mapper.steps_needed(model), min_steps)
            steps = max(len(recorder) // 3, (steps_needed - len(recorder)) * 2 // 3)
            # A small budget must still leave time to refine the states and explore them.
            steps = max(min(steps, int(self._env.budget.calls_left / 3)), _MIN_STEPS_PER_ITERATION)
            dissenting_policies = []
            if len(recorder) >= _NEARLY_ALL * steps_needed:
                dissenting_policies = self._solve_resamples()
                agreements = 0 if dissenting_policies else agreements + 1
                if agreements == 2:
                    self._is_stable = True
                    return
            sampler.explore(model.mdp, steps // 3)
            policies = [self._solution.optimal, self._solution.best]
            for policy in policies:
                sampler.follow(policy, steps // 8)
            policies += dissenting_policies[:2]
            for policy in policies:
                sampler.follow(policy, steps // 2 // len(policies), _EPSILON)
            if mapper.refine():
                agreements = 0

    def proposal(self) -> Proposal:
        """Propose the latest model's reward-optimal policy and its best policy at the task."""
        recorder = self.recorder
        # A new feature renumbers the states, so that an earlier solution no longer applies.
        is_renumbered = self._solved_features != len(recorder.state_features)
        is_outdated = not self._is_stable and self._solved_steps < _NEARLY_ALL * len(recorder)
        if is_renumbered or is_outdated:
            self._solve(self._mapper.fit())
        solution, hints = self._solution, Hints()
        untried = self._mapper.untried_pairs(solution.mdp)
        may_warn = not untried and self._env.objective.is_success
        with self._env.budget.allow_extra_calls(time_share=0.5):
            self.is_accurate = self._episodes_agree()
            if not self._resample_fails:
                self._solve_resamples()
            if solution.regret > self._tolerance:
                hints = Hints(passing_gamma=solution.passing_gamma(self._tolerance))
            elif may_warn and (loop := solution.rewarded_loop(self._tolerance)):
                actions, success_reward, break_even = loop
                hints = Hints(loop=(self._policy(actions), success_reward, break_even))
        is_accurate = self.is_accurate
        policies = [(self._policy(solution.optimal, is_accurate), Standing(is_optimal=is_accurate))]
        if not np.array_equal(solution.optimal, solution.best):
            policies.append((self._policy(solution.best, is_accurate), Standing()))
        states = sum(map(bool, recorder.choices))
        scope = f" in the {states:,} states reached by {len(recorder):,} sampled steps"
        if untried:
            share = untried / self._mapper.pairs
            scope = f" in the {states:,} states reached, with {share:.0%} of actions untried"
        cannot_pass, cannot_fail = self._doubts()
        return Proposal(
            policies=policies,
            method="The environment's states recur, so a table of them was solved.",
            scope=scope,
            coverage={"states": states, "untried_actions": untried},
            strength="searched" if untried else "solved",
            cannot_pass=cannot_pass,
            cannot_fail=cannot_fail,
            notes=list(self._notes()),
            hints=hints,
        )

    def _doubts(self) -> tuple[str, str]:
        """Return why the model cannot support a pass, and why not a fail. Each is "" if it can."""
        if not self.is_accurate:  # Real episodes can still support a fail.
            return "Evaluation episodes disagree with the table, so its states are incomplete.", ""
        has_enough_resamples = len(self._resample_fails) >= _RESAMPLES / 4
        failing_fraction = float(np.mean(self._resample_fails)) if has_enough_resamples else 0.5
        unclear = "The samples do not settle which policy has the highest return."
        return (
            unclear if failing_fraction > _MAX_FAILING_FOR_PASS else "",
            unclear if failing_fraction < _MIN_FAILING_FOR_FAIL else "",
        )

    def _episodes_agree(self) -> bool:
        """Return whether both policies' episodes have about the predicted objective and return."""
        env, solution = self._env, self._solution
        predictions = [(solution.optimal, solution.optimal_objective)]
        if not np.array_equal(solution.optimal, solution.best):
            predictions.append((solution.best, solution.best_objective))
        return_size = max(abs(solution.expected_return(actions)) for actions, _ in predictions)
        count = _CHECK_EPISODES // 4 if self._survey.is_slow else _CHECK_EPISODES
        for actions, predicted in predictions:
            policy = self._policy(actions)
            episodes = [play(env, policy, next(self.sampler.seeds)) for _ in range(count)]
            objectives, returns = np.array([(e.objective, e.discounted_return) for e in episodes]).T
            objective_std = objectives.std()
            if env.objective.is_success:
                objective_std = max(objective_std, np.sqrt(max(predicted * (1 - predicted), 0)))
            objective_gap = objectives.mean() - predicted - solution.model.offset
            gaps = objective_gap, returns.mean() - solution.expected_return(actions)
            errors = _STANDARD_ERRORS * np.array([objective_std, returns.std()]) / np.sqrt(count)
            # A few dozen episodes may miss a rare ending, and so understate the standard error.
            span = max(solution.best_objective, predicted) - solution.floor
            size = max(return_size, *(np.abs(each.rewards).max() for each in episodes))
            slack = _OBJECTIVE_SLACK * span, _RETURN_SLACK * size
            if (np.abs(gaps) > errors + slack + 1e-12).any():
                return False
        return True

    def _notes(self) -> Iterator[str]:
        observer, recorder, policy = self._survey.observer, self.recorder, self._solution.optimal
        columns = {"a clock": observer.clocks, "noise": observer.noisy}
        if ignored := " and ".join(name for name, count in columns.items() if count):
            yield f"The observation contains {ignored}, which the table's states leave out."
        is_visited = self._solution.mdp.occupancy(policy, self._env.gamma) > 1e-3
        observations = recorder.observation_codes[: len(policy)][is_visited]
        decisions = set(zip(observations, policy[is_visited], strict=True))
        if recorder.unobserved_features and len(decisions) > len(set(observations)):
            yield (
                "The policy with the highest return depends on "
                f"{join_first(recorder.unobserved_features)}, which the observation does not show. "
                "A learner that sees only the observation may behave differently."
            )

    def _solve(self, model: Model) -> None:
        env, spec = self._env, self._env.inner.spec
        limit = (spec and spec.max_episode_steps) or ENDLESS_STEPS
        self._solution = Solution(model, env.gamma, limit, env.objective.is_success, env.budget)
        self._resample_fails, self._solved_steps = [], len(self.recorder)
        self._solved_features = len(self.recorder.state_features)

    def _solve_resamples(self) -> list[Ints]:
        """Solve bootstrap resamples. Return the optimal policies of those whose verdict differs."""
        fails, dissenters = self._solution.regret > self._tolerance, []
        if not self._solution.model.is_stochastic:
            self._resample_fails = [fails] * _RESAMPLES
        while len(self._resample_fails) < _RESAMPLES:
            regret, policy = self._solution.bootstrap(self._rng)
            self._resample_fails.append(regret > self._tolerance)
            if self._resample_fails[-1] != fails:
                dissenters.append(policy)
        return dissenters

    def _policy(self, actions: Ints, with_values: bool = True) -> TablePolicy:
        values = self._solution.values(actions) if with_values else None
        return TablePolicy(self.recorder, actions, values)
