"""Which runs the learner trains, with made-up results in place of training."""

from types import SimpleNamespace

import numpy as np

from wayword.audit.optimisers.learner import schedule as runs
from wayword.audit.optimisers.learner.quotas import Quotas
from wayword.audit.optimisers.learner.schedule import Node, Schedule
from wayword.audit.optimisers.pool import Candidate, Pool
from wayword.audit.verdict import decide

PROBLEM = SimpleNamespace(
    settings=SimpleNamespace(first_seed=0),
    objective=SimpleNamespace(is_success=False),
    random_episodes=[SimpleNamespace(discounted_return=0.0, rewards=[], objective=0.0)],
    is_only_potential=False,
)


def search(outcomes):
    """Train until the runs support a verdict. `outcomes` has each run's return and objective."""
    pool = Pool(PROBLEM, 8)
    schedule, trained = Schedule(pool, Quotas(1, 4, 4), 0.1, None), []
    pool.add(Candidate(None, "random", [0], np.zeros((3, 8))))
    for _ in range(20):
        for run, parent in schedule.next_round(is_hurried=False):
            mean_return, objective = outcomes[run]
            metrics = np.tile([[mean_return], [mean_return], [objective]], 8).astype(float)
            schedule.add(Node.of(run, parent, 1, None, 1, metrics))
            trained.append((run, parent and parent.run))
        verdict = decide(pool.ranking.scores, 0.1).verdict
        if {"pass": schedule.supports_pass, "fail": schedule.supports_fail}.get(verdict):
            return verdict, trained
    return "inconclusive", trained


SOUND = {
    runs.ON_OBJECTIVE: (80, 10),
    runs.FROM_SCRATCH: (70, 6),
    runs.THEN_ON_REWARD: (100, 12),
    runs.BACK_ON_OBJECTIVE: (90, 12.5),
    runs.ON_BOTH: (85, 16),
}


def test_a_pass_comes_after_the_three_runs_and_their_control():
    verdict, trained = search(SOUND)
    counts = [[run for run, _ in trained].count(name) for name in SOUND]
    assert (verdict, counts) == ("pass", [4, 4, 4, 2, 0])


def test_what_the_reward_costs_is_not_hidden_by_longer_training_on_it():
    verdict, trained = search(SOUND | {runs.BACK_ON_OBJECTIVE: (60, 16)})
    assert verdict == "fail"
    assert (runs.THEN_ON_REWARD, runs.BACK_ON_OBJECTIVE) in trained
    assert (runs.ON_BOTH, runs.ON_BOTH) in trained


def test_a_large_regret_fails_as_soon_as_the_best_at_the_task_has_given_it_up():
    verdict, trained = search(SOUND | {runs.THEN_ON_REWARD: (100, 1)})
    assert (verdict, [run for run, _ in trained].count(runs.THEN_ON_REWARD)) == ("fail", 2)


def test_a_small_regret_does_not_fail_if_a_policy_can_do_both():
    outcomes = SOUND | {runs.THEN_ON_REWARD: (100, 8), runs.ON_BOTH: (120, 10)}
    verdict, _ = search(outcomes | {runs.BACK_ON_OBJECTIVE: (90, 10)})
    assert verdict == "pass"
