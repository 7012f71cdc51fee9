"""The optimisers by name. A new one is a file with an `Optimiser`, and a line here."""

from typing import Any

from wayword.common.registry import Registry

OPTIMISERS: Registry[Any] = Registry(
    {
        "table": "wayword.audit.optimisers.tabular.optimiser:solve_table",
        "plans": "wayword.audit.optimisers.go_explore.optimiser:search_plans",
        "learner": "wayword.audit.optimisers.learner.optimiser:train_policies",
        "given": "wayword.audit.optimisers.given:rank_given",
    }
)
"""`--optimiser auto` takes the first of these that suits the problem."""
