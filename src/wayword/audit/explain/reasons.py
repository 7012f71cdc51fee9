"""Why a decision is inconclusive, in words."""

from wayword.audit.verdict import Decision, Ranking, Scores


def reason_sentence(decision: Decision, scores: Scores, target: float | None) -> str:
    """What the scores lack for a verdict. It is empty if they lack nothing."""
    ranking = Ranking(scores)

    def did(policy: int) -> str:
        return scored(ranking.objective[policy], ranking.mean_return[policy], scores.is_success)

    if decision.reason == "no task":
        found = "succeeds" if scores.is_success else "does clearly better than the floor"
        return f"No policy was found that {found}."
    if decision.reason == "target":
        return f"Maximising the reward {did(ranking.top)}, short of the target, {target:g}."
    if decision.reason == "returns":
        return (
            f"One policy {did(decision.worst)}, and another {did(ranking.best)}. It is not clear "
            "which kind can earn more."
        )
    return "The regret is too close to the tolerance to call." if decision.reason else ""


def scored(objective: float, mean_return: float, is_success: bool) -> str:
    """How a policy did, as the rest of a sentence about it."""
    score = f"wins {objective:.0%} of episodes" if is_success else f"scores {objective:.4g}"
    return f"{score} and earns {mean_return:z.4g}"
