"""The command `wayword reward compare`."""

from pathlib import Path

from tyro.conf import Positional

from wayword.cli.output import Switch, print_json, print_text, stdout_to_stderr


def compare(
    a: Positional[str],
    b: Positional[str],
    task: str,
    replace: Switch = False,
    gamma: float = 0.99,
    max_steps: int | None = None,
    seconds: float = 30.0,
    seed: int = 0,
    out: Path | None = None,
    json: Switch = False,
) -> None:
    """Measure whether two rewards would rank an agent's policies in the same order.

    Args:
        a: Name the first reward as in `wayword audit`: env (the environment's reward), a built-in
            rule such as rule1, a matcher's run folder, or a module:object.
        b: The second reward is named in the same way as the first.
        task: Compare the rewards on this task, which is named as for `wayword audit`.
        replace: Use each reward alone, instead of adding it to the environment's own reward.
        gamma: Discount rewards by this factor, which should equal the discount that you train with.
        max_steps: End an episode of a Gymnasium task after this many steps, overriding the
            environment's time limit.
        seconds: Spend at most this many seconds on collecting episodes.
        seed: Draw the random episodes from this seed.
        out: Write comparison.json and report.html in this folder.
        json: Print the result as one JSON object.
    """
    from wayword.audit.distances.compare import compare_rewards

    with stdout_to_stderr():
        result = compare_rewards(
            task,
            a,
            b,
            replace=replace,
            gamma=gamma,
            max_steps=max_steps,
            seconds=seconds,
            seed=seed,
            out=out,
        )
    if json:
        print_json(result.to_json())
    else:
        print_text(f"{result}\nSaved in {out}" if out else str(result))
