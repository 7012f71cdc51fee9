"""`wayword demo`"""

from pathlib import Path

from wayword.cli.output import print_scores, say


def demo(out: Path = Path("wayword-demo"), updates: int = 600) -> None:
    """Train with and without a reward token on random walks through generated houses.

    Args:
        out: The folder for the houses, the runs and the pictures.
        updates: For each of the two agents.
    """
    from wayword.demo import run_demo

    tour = run_demo(out, updates)
    say("\nUnseen generated houses. Both agents learned from random walks, and may not revisit.")
    print_scores(tour.scores)
    say("\nThe beacon ends an episode within 3 m of the goal. Random walks never show a STOP.")
    say("Pictures:\n" + "\n".join(f"  {picture}" for picture in tour.pictures))
