"""The commands under `wayword matcher`.

A matcher is a learned reward model. It scores whether a clip of an agent matches a sentence. A pair
is one clip and one sentence.
"""

from pathlib import Path
from typing import Annotated

from tyro.conf import Positional, arg

from wayword.cli.output import Switch, print_json, print_text, stdout_to_stderr
from wayword.common.runs.folder import RunFolder
from wayword.common.runs.progress import note
from wayword.common.storage.outputs import FIGURE, check_output
from wayword.rewards.matcher.classification import HEADINGS
from wayword.rewards.matcher.settings import MatcherEvalSettings, MatcherSettings
from wayword.text.splitting import split_instruction


def train(
    settings: Annotated[MatcherSettings, arg(name="")],
    out: Path,
    device: str | None = None,
    threads: int | None = None,
    checkpoint_seconds: float | None = None,
    tensorboard: Switch = False,
    json: Switch = False,
) -> None:
    """Train a model of whether a clip matches a sentence. Repeating the command resumes it.

    Args:
        out: Write the run in this folder. You can then give the folder as a `--reward`.
        device: Compute on this torch device. The default is CUDA if it is available, and otherwise
            the CPU.
        threads: Let torch use this many CPU threads. The default is 1.
        checkpoint_seconds: Wait this many seconds between checkpoints. The default is 10.
        tensorboard: Also write the metrics to the run's `tensorboard` folder.
        json: Print the run's summary as JSON.
    """
    from wayword.rewards.matcher.train import train

    with stdout_to_stderr():
        summary = train(
            settings,
            out,
            device=device,
            threads=threads,
            checkpoint_seconds=checkpoint_seconds,
            tensorboard=tensorboard,
        )
    if json:
        print_json(summary)
        return
    print_text(
        f"{out}: "
        + "{updates} updates in {seconds:.0f} s on {pairs[train]} pairs, whose sentences were "
        "{sentences}; loss {loss:.3f}".format(**summary)
    )
    if "detector" in summary:
        scores = "{precision:.1f}% precision and {recall:.1f}% recall".format(**summary["detector"])
        print_text(f"The detector has {scores} in held-out episodes.")


def evaluate(
    run: Positional[Path],
    settings: Annotated[MatcherEvalSettings, arg(name="")],
    plot: Path | None = None,
    force: Switch = False,
    json: Switch = False,
) -> None:
    """Test a matcher on held-out clip-sentence pairs, against four kinds of mismatched pair.

    Args:
        run: Test the matcher in this run folder.
        plot: Draw the scores in this PNG, SVG or PDF file. The default is scores-SPLIT.png in the
            run's folder.
        force: Overwrite --plot even if wayword did not draw it.
        json: Print the result as one JSON object.
    """
    from wayword.common.pages.figures import save_figure
    from wayword.rewards.matcher.evaluation import evaluate_matcher
    from wayword.rewards.matcher.plots import score_figure

    if plot:
        check_output(plot, FIGURE, [*RunFolder(run).inputs(), settings.pairs], force)
    with stdout_to_stderr():
        evaluation = evaluate_matcher(run, settings)
    result, plot = evaluation.to_json(), plot or run / f"scores-{settings.split}.png"
    if json:
        print_json(result)
    else:
        title = "The {split} pairs, whose sentences were {sentences}. In percent:\n"
        print_text(title.format(**result))
        print_text(f"{'negatives':<10}{'count':>7}{''.join(f'  {h}' for h in HEADINGS.values())}")
        for kind, scores in result["negatives"].items():
            cells = "".join(f"{scores[key]:{len(h) + 2}.1f}" for key, h in HEADINGS.items())
            print_text(f"{kind:<10}{scores['false_pairs']:>7}{cells}")
    save_figure(score_figure(evaluation.scores), plot)
    note(f"wrote {plot}")


def split(paragraph: Positional[str]) -> None:
    """Split a paragraph into single-action sentences, in the order in which they are rewarded.

    Args:
        paragraph: Split this paragraph, as `--instruction` would.
    """
    for sentence in split_instruction(paragraph):
        print_text(sentence)
