"""The optimisers by name. To add one, write a file with an `Optimiser` and add a line here."""

OPTIMISERS = {
    "table": "wayword.audit.optimisers.tabular.optimiser:solve_table",
    "plans": "wayword.audit.optimisers.go_explore.optimiser:search_plans",
    "learner": "wayword.audit.optimisers.learner.optimiser:train_policies",
    "given": "wayword.audit.optimisers.given:rank_given",
}
"""Each `Optimiser` as `module:object`. `--optimiser auto` tries them in this order."""
