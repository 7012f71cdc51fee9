"""The commands under `wayword nav` that train and evaluate agents.

A protocol is the rule that ends an episode. Under the `self-stop` protocol, the agent must choose
STOP. Under the `beacon` protocol, the episode ends as soon as the agent comes near the goal.

Each command imports torch or Matplotlib only when it runs, so that other commands start quickly.
"""

from pathlib import Path
from typing import Annotated

from tyro.conf import Positional, arg

from wayword.cli.output import (
    Switch,
    print_differences,
    print_json,
    print_scores,
    print_text,
    stdout_to_stderr,
)
from wayword.common.errors import require
from wayword.common.plugins import is_plugin
from wayword.common.runs.folder import RunFolder
from wayword.common.storage.outputs import EPISODE_SCORES, FIGURE, PREDICTIONS, check_output
from wayword.navigation.buildings.episodes import SUCCESS_RADIUS
from wayword.navigation.buildings.rollout import ProtocolName, Revisits
from wayword.navigation.datasets.dataset import Dataset
from wayword.navigation.evaluation.eval_setup import CallSettings
from wayword.navigation.evaluation.predictions import holds_predictions
from wayword.navigation.evaluation.scores import score_file
from wayword.navigation.evaluation.settings import EvalSettings
from wayword.navigation.evaluation.subsets import Subset
from wayword.navigation.training.settings import TrainSettings

# `arg(name="")` makes each field of a dataclass a flag, with no prefix.
EvalFlags = Annotated[EvalSettings, arg(name="")]
PolicyCallFlags = Annotated[CallSettings, arg(name="")]


def train(
    settings: Annotated[TrainSettings, arg(name="")],
    out: Path,
    device: str | None = None,
    threads: int | None = None,
    checkpoint_seconds: float | None = None,
    tensorboard: Switch = False,
    json: Switch = False,
) -> None:
    """Train an agent on a log. Repeating the command resumes a run that was stopped.

    Args:
        out: Write the run in this folder.
        device: Compute on this torch device. The default is CUDA if it is available, and otherwise
            the CPU.
        threads: Let torch use this many CPU threads. The default is 1, or every core with --size
            paper.
        checkpoint_seconds: Wait this many seconds between checkpoints. The default is 10, or 600
            with --size paper.
        tensorboard: Also write the metrics to the run's `tensorboard` folder.
        json: Print the run's summary as JSON.
    """
    from wayword.navigation.training.train import train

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
    else:
        outcome = "{updates} updates in {seconds:.0f} s, loss {loss:.3f}".format(**summary)
        print_text(f"{out}: {outcome}")


def evaluate(
    run: Positional[Path],
    settings: EvalFlags,
    calls: PolicyCallFlags,
    beacon_token: Switch = False,
    radius: float = SUCCESS_RADIUS,
    out: Path | None = None,
    answers: Path | None = None,
    json: Switch = False,
) -> None:
    """Score a run or your own policy, and two untrained baselines, under each stopping rule.

    Args:
        run: Evaluate the run in this folder, or your own policy given as module:object.
        out: Save the scores and the trajectories in this folder, with the answers of a text policy
            (such as a language model). Repeating the command then resumes an evaluation that was
            stopped.
        answers: Reuse a text policy's answers from this file, and add new answers to it. The
            default is answers.jsonl in --out.
        beacon_token: Also score a protocol in which coming near the goal does not end the episode,
            but sets the agent's conditioning token to 0.
        radius: Under the beacon protocol, end an episode within this many metres of the goal. The
            radius for success is always 3 m.
        json: Print the result as one JSON object.
    """
    from wayword.navigation.evaluation.runs import evaluate_run

    with stdout_to_stderr():
        result = evaluate_run(
            run,
            settings,
            beacon_token=beacon_token,
            radius=radius,
            calls=calls,
            out=out,
            answers=answers,
        )
    if json:
        print_json(result)
        return
    shuffled = ", instructions shuffled" if settings.shuffle_instructions else ""
    print_text(f"{run} on {settings.split} ({result['file']}, {settings.subset}{shuffled})")
    source_note = f"checkpoint: {result['checkpoint']}; " if "checkpoint" in result else ""
    if "text_policy" in result:
        source_note = "{failed} of {answers} answers failed, and {stored} were stored earlier; "
        source_note = source_note.format(**result["text_policy"])
    beacon_scores = result["protocols"]["beacon"]
    beacon_range = "in sight" if "object_in_sight" in beacon_scores else f"{radius:g} m"
    print_text(
        f"{source_note}revisits: {settings.revisits}; beacon: {beacon_range}; "
        f"at most {result['max_moves']} moves"
    )
    print_scores({"agent": result["protocols"], **result["controls"]})


def predict(
    run: Positional[Path],
    settings: EvalFlags,
    calls: PolicyCallFlags,
    out: Path,
    answers: Path | None = None,
    force: Switch = False,
) -> None:
    """Write a leaderboard file for a run or your own policy. The agent decides when to stop.

    Args:
        run: Predict with the run in this folder, or with your own policy given as module:object.
        out: Write this JSON file, which is gzipped if its name ends in .gz.
        answers: Save the answers of a text policy (such as a language model) in this file, so that
            repeating the command resumes where it stopped. The default is OUT.answers.jsonl.
        force: Overwrite --out even if it is not a leaderboard file, or has episodes that the new
            file lacks.
    """
    from wayword.navigation.evaluation.runs import predict

    check_output(out, PREDICTIONS, _inputs(run, settings), force)
    with stdout_to_stderr():
        count = predict(run, settings, out, calls, answers, force)
    print_text(f"wrote {out}: {count} trajectories")


def score(
    file: Positional[Path],
    data: Path,
    split: str,
    beacon: Switch = False,
    radius: float | None = None,
    subset: Subset = "all",
    dataset: str | None = None,
    language: str | None = None,
    partial: Switch = False,
    per_episode: Path | None = None,
    force: Switch = False,
    json: Switch = False,
) -> None:
    """Check and score a leaderboard file from any agent.

    Args:
        file: Score this file of trajectories in the leaderboard's format, or a folder of such
            files, as MapGPT writes.
        data: Read the splits and the graphs from this data folder.
        split: The predictions belong to this split.
        beacon: Cut each trajectory where it first comes near the goal, as the beacon protocol does.
        radius: With --beacon, cut a trajectory within this many metres of the goal. The default is
            3. The radius for success is always 3 m.
        subset: Keep only some of the episodes, chosen by how often their path moves away from the
            goal.
        dataset: If the data folder holds several datasets, read this one: r2r, r4r, rxr or reverie.
        language: Keep only the instructions in these languages, such as en or en-IN,hi.
        partial: Score the episodes that the file has, and say how many it lacks.
        per_episode: Write a row for each instruction to this CSV or JSON Lines file.
        force: Overwrite --per-episode even if it is another kind of file, or has episodes that the
            new file lacks.
        json: Print the result as one JSON object.
    """
    episodes = Dataset(data, dataset, language).episodes(split)
    require(beacon or radius is None, "--radius needs --beacon")
    if beacon and radius is None:
        radius = SUCCESS_RADIUS
    if per_episode is not None:
        check_output(per_episode, EPISODE_SCORES, [file, data], force)
    scores = score_file(
        file, episodes, radius, subset, partial=partial, per_episode=per_episode, force=force
    )
    if json:
        print_json(scores)
    else:
        print_scores({file.name: {"beacon" if beacon else "as given": scores}})


def compare(
    a: Positional[Path],
    b: Positional[Path],
    data: Path,
    split: str,
    partial: Switch = False,
    subset: Subset = "all",
    dataset: str | None = None,
    language: str | None = None,
    out: Path | None = None,
    force: Switch = False,
    json: Switch = False,
) -> None:
    """Compare two agents on the same episodes, with intervals for their differences.

    Args:
        a: Agent A is a leaderboard file from any agent, a folder of such files, or a run's folder.
        b: Agent B is given in the same way as agent A. Its scores are subtracted from A's.
        data: Read the splits and the graphs from this data folder.
        split: Compare the agents on this split.
        partial: If a file lacks some episodes, compare the agents on the episodes that both have.
        subset: Keep only some of the episodes, chosen by how often their path moves away from the
            goal.
        dataset: If the data folder holds several datasets, read this one: r2r, r4r, rxr or reverie.
        language: Keep only the instructions in these languages, such as en or en-IN,hi.
        out: Write report.html in this folder, with breakdowns and the episodes on which the agents
            differ.
        force: Replace a report.html, or tables beside it, that wayword did not write.
        json: Print the result as one JSON object.
    """
    from wayword.navigation.evaluation.comparison import compare

    with stdout_to_stderr():
        result = compare(
            a,
            b,
            data,
            split,
            partial=partial,
            subset=subset,
            dataset=dataset,
            language=language,
            out=out,
            force=force,
        )
    if json:
        print_json(result)
        return
    print_text(f"A: {a}\nB: {b}")
    print_differences(result)
    if out is not None:
        print_text(f"\nwrote {out / 'report.html'}")


def follow(
    run: Positional[Path],
    instruction: Positional[str],
    start: str,
    building: str | None = None,
    heading: float = 0.0,
    out: Path = Path("route.png"),
    data: Path | None = None,
    views: str | None = None,
    revisits: Revisits = "allow",
    max_moves: int | None = None,
    force: Switch = False,
    json: Switch = False,
) -> None:
    """Follow a typed instruction, and draw the route with its probability of success.

    Args:
        run: Use the agent in this run folder.
        instruction: The agent follows this text.
        start: Start at this viewpoint, given by its name or as X,Y or X,Y,Z in metres.
        building: Walk in this building. It may be left out if the data folder has only one.
        heading: Start with this heading, in radians. 0 faces +y, and positive angles turn right.
        out: Draw the route in this PNG, SVG or PDF file.
        data: Read this data folder. The default is the one that the run was trained on.
        views: Read this file of image features instead of the file that the run was trained on.
        revisits: With --revisits forbid, the agent may return to a viewpoint only if it has no
            other move.
        max_moves: Stop the agent after this many moves. The default is the data folder's limit.
        force: Overwrite --out even if wayword did not draw it.
        json: Print the result as one JSON object.
    """
    from wayword.navigation.evaluation.follow import follow

    settings = EvalSettings(
        split="", data=data, views=views, revisits=revisits, max_moves=max_moves
    )
    check_output(out, FIGURE, _inputs(run, settings), force)
    with stdout_to_stderr():
        result = follow(
            run, instruction, start, settings, building=building, heading=heading, out=out
        )
    if json:
        print_json(result)
        return
    ending = "and stopped" if result["stopped"] else "and ran out of moves"
    print_text(f"{' > '.join(result['route'])}\nit walked {result['metres']:.1f} m, {ending}")
    if calibrated_on := result["calibrated_on"]:
        calibration_note = "fitted on {episodes} episodes of {split}".format(**calibrated_on)
        print_text(f"chance of success: {result['chance_of_success']:.0%} ({calibration_note})")
    print_text(f"wrote {out}")


def calibrate(run: Positional[Path], settings: EvalFlags, force: Switch = False) -> None:
    """Calibrate a run's probability of success on a split that it was not trained on.

    Args:
        run: Calibrate the run in this folder, and write calibration.json there. An exported agent,
            such as agents/r2r, is read-only, so its calibration is written to your cache folder.
        force: Overwrite a calibration even if it was fitted on more episodes of the same split.
    """
    from wayword.navigation.evaluation.runs import store_calibration

    with stdout_to_stderr():
        file, fitted = store_calibration(run, settings, force)
    print_text(f"wrote {file}: fitted on {fitted.episodes} episodes of {fitted.split}")


def draw(
    run: Positional[Path],
    settings: EvalFlags,
    out: Path,
    episode: str | None = None,
    protocol: ProtocolName = "self-stop",
    force: Switch = False,
) -> None:
    """Draw one episode of a run or a leaderboard file on its floor plan, beside the instruction.

    Args:
        run: Draw an episode of the run in this folder, or of a leaderboard file from any agent.
        out: Write this PNG, SVG or PDF file.
        episode: Draw the instruction with this id. The default is the first of the split.
        protocol: End the episode by this stopping rule.
        force: Overwrite --out even if wayword did not draw it.
    """
    check_output(out, FIGURE, _inputs(run, settings), force)
    if holds_predictions(run):
        from wayword.navigation.evaluation.floor_plan import draw_file

        draw_file(run, settings, out, episode, protocol)
    else:
        from wayword.navigation.evaluation.runs import draw_run

        draw_run(run, settings, out, episode, protocol)
    print_text(f"wrote {out}")


def _inputs(run: Path, settings: EvalSettings) -> list[str | Path | None]:
    """Return the paths that a command reads, which its output must not overwrite."""
    if holds_predictions(run) or is_plugin(str(run)):
        return [str(run), settings.data, settings.views]
    return [*RunFolder(run).inputs(), settings.data, settings.views]
