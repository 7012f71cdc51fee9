"""Sentences of the report, shared by the audit of an environment and the audit of a log.

A *hack* is a policy that maximises the reward without doing the task.
"""

from wayword.audit.verdict import Decision, Ranking, Scores

NOTHING_TO_FIT = "No weights were fitted, since no hack has been measured."


def reason_sentence(decision: Decision, scores: Scores, target: float | None) -> str:
    """Return a sentence on why a verdict is inconclusive, or "" if it is not."""
    ranking = Ranking(scores)
    maximiser, best = ranking.best_at_reward, ranking.best_at_task

    def result(policy: int) -> str:
        return scored(ranking.objective[policy], ranking.mean_return[policy], scores.is_success)

    if decision.reason == "no task":
        found = "succeeds" if scores.is_success else "does clearly better than random actions"
        return f"No policy was found that {found}."
    if decision.reason == "target":
        return f"Maximising the reward {result(maximiser)}, short of the target, {target:g}."
    if decision.reason == "returns":
        return (
            f"One policy {result(decision.worst)}, and another {result(best)}. It is not "
            "clear which kind can reach the higher return."
        )
    return "The regret is too close to the tolerance to call." if decision.reason else ""


def scored(objective: float, mean_return: float, is_success: bool) -> str:
    """Return a phrase such as "wins 80% of episodes with a return of 1.5"."""
    score = f"wins {objective:.0%} of episodes" if is_success else f"scores {objective:.4g}"
    return f"{score} with a return of {mean_return:z.4g}"


def contrast(hack: tuple[float, float], good: tuple[float, float], is_success: bool) -> str:
    """Return a sentence that compares two policies, each given as `(objective, return)`."""
    first, second = scored(*hack, is_success), scored(*good, is_success)
    return f"Maximising the reward {first}; doing the task {second}."


def pass_claim(objective: str, mean: float) -> str:
    """Return the clause that follows a pass, given the reward-optimal policy's mean objective.

    The caller appends how far the search went, such as ", as far as training reached".
    """
    if objective == "success":
        return f"and the reward-optimal policy wins {mean:.0%} of episodes. No flaw was found"
    return f"with no flaw up to {objective} = {mean:.4g}"


def zero_term_note(name: str) -> str:
    return f"The term {name!r} was 0 throughout the audit."


def no_weights_note(hacks: int, has_terms: bool) -> str:
    """Return the note that no weights, or no bonus for the task, can repair the reward."""
    return (
        f"No {'weights of these terms' if has_terms else 'bonus'} can give doing the task a higher "
        f"return than {'the hack' if hacks == 1 else f'all {hacks} hacks found'}. "
        "The reward needs a term that tells them apart."
    )


def unconfirmed_note(change: str) -> str:
    """Return the note that a suggested change was not confirmed by another audit."""
    return (
        f"With {change}, doing the task would have a higher return than the hack. That is not "
        "confirmed, since no search has looked for another hack."
    )
