"""The command `wayword demo`."""

from pathlib import Path
from textwrap import indent

from wayword.cli.output import print_scores, print_text


def demo(out: Path = Path("wayword-demo"), updates: int = 600, steps: int = 160_000) -> None:
    """Try navigation, reward shaping and an audit in a few minutes, with nothing to download.

    Args:
        out: Write the houses, the runs, the pictures and the report in this folder.
        updates: Train each navigation agent for this many updates. The agent that uses --method
            stitch is trained for a third as many.
        steps: Train each agent in Montezuma's Revenge for this many steps.
    """
    from wayword.demo import run_navigation_demo, run_shaping_demo, write_demo_report

    navigation, shaping = run_navigation_demo(out, updates), run_shaping_demo(out, steps)
    print_text(
        "\n1. Unseen generated houses. The agents learned from random walks, and may not revisit."
    )
    print_scores(navigation.scores)
    print_text(
        "\nThe beacon ends an episode within 3 m of the goal. Only stitch learns when to stop."
    )

    print_text(
        f"\n2. Room A1 of Montezuma's Revenge, in the last 100 episodes of {steps:,} steps.\n"
    )
    for name, summary in shaping.summaries.items():
        wins, shaping_reward = summary["final_win_rate"], summary["final_shaping_reward"]
        print_text(
            f"  {name:<15}{wins:>5.0%} wins, and {shaping_reward:.1f} of language reward an episode"
        )

    print_text("\n3. A lap race that rewards each buoy. Its audit needs no training.\n")
    print_text(indent(str(shaping.audit), "  "))
    print_text("\nPictures:")
    for file in navigation.pictures + shaping.pictures:
        print_text(f"  {file}")
    print_text(f"\nThe report:\n  {write_demo_report(out, navigation, shaping)}")
