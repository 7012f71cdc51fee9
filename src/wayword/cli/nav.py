"""`wayword nav ...`

Commands import what needs torch or Matplotlib when they run, so the others start quickly.
"""

from pathlib import Path
from typing import Annotated

from tyro.conf import Positional, arg

from wayword.cli.output import (
    Switch,
    only_results,
    print_differences,
    print_json,
    print_scores,
    say,
)
from wayword.common.errors import require
from wayword.common.plugins import is_plugin
from wayword.common.runs.folder import RunFolder
from wayword.common.storage.outputs import EPISODE_SCORES, FIGURE, PREDICTIONS, check_output
from wayword.navigation.buildings.episodes import SUCCESS_RADIUS
from wayword.navigation.buildings.rollout import ProtocolName, Revisits
from wayword.navigation.datasets.dataset import Dataset
from wayword.navigation.evaluation.predictions import holds_predictions
from wayword.navigation.evaluation.scores import score_file
from wayword.navigation.evaluation.subsets import Subset
from wayword.navigation.evaluation.trials import CallSettings
from wayword.navigation.training.settings import EvalSettings, TrainSettings

Train = Annotated[TrainSettings, arg(name="")]
Eval = Annotated[EvalSettings, arg(name="")]
Calls = Annotated[CallSettings, arg(name="")]


def train(
    settings: Train,
    out: Path,
    device: str | None = None,
    threads: int | None = None,
    checkpoint_seconds: float | None = None,
    tensorboard: Switch = False,
    json: Switch = False,
) -> None:
    """Train an agent on a log. The same command resumes a run that was stopped.

    Args:
        out: The folder to write the run in.
        device: The torch device to compute on. The default is CUDA when there is one, and otherwise
            the CPU.
        threads: The number of threads that torch uses on the CPU. The default is 1, and every core
            at the paper's size.
        checkpoint_seconds: The number of seconds between two checkpoints. The default is 10, and
            600 at the paper's size.
        tensorboard: Also write the metrics to the run's `tensorboard` folder.
        json: Print the run's summary as JSON.
    """
    from wayword.navigation.training.train import train

    with only_results():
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
        say(f"{out}: " + "{updates} updates in {seconds:.0f} s, loss {loss:.3f}".format(**summary))


def evaluate(
    run: Positional[Path],
    settings: Eval,
    calls: Calls,
    beacon_token: Switch = False,
    radius: float = SUCCESS_RADIUS,
    out: Path | None = None,
    answers: Path | None = None,
    json: Switch = False,
) -> None:
    """Score a run or your own policy under each protocol, beside two untrained controls.

    Args:
        run: The folder of the run, or a policy of yours as module:object.
        out: A folder for the scores, each protocol's trajectories and a text policy's answers. The
            same command then resumes an evaluation that was stopped.
        answers: A file of a text policy's answers to use, and to add new ones to. The default is
            answers.jsonl in --out.
        beacon_token: Add the protocol in which the beacon only sets the token to 0.
        radius: The distance from the goal, in metres, at which the beacon fires. Success is always
            within 3 m.
        json: Print the result as one JSON object.
    """
    from wayword.navigation.evaluation.runs import evaluate_run

    with only_results():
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
    say(f"{run} on {settings.split} ({result['file']}, {settings.subset}{shuffled})")
    about = f"checkpoint: {result['checkpoint']}; " if "checkpoint" in result else ""
    if "text_policy" in result:
        about = "{failed} of {answers} answers failed, and {stored} were stored earlier; "
        about = about.format(**result["text_policy"])
    reach = "in sight" if "object_in_sight" in result["protocols"]["beacon"] else f"{radius:g} m"
    say(
        f"{about}revisits: {settings.revisits}; beacon: {reach}; "
        f"at most {result['max_moves']} moves"
    )
    print_scores({"agent": result["protocols"], **result["controls"]})


def predict(
    run: Positional[Path],
    settings: Eval,
    calls: Calls,
    out: Path,
    answers: Path | None = None,
    force: Switch = False,
) -> None:
    """Write the trajectories of a run or your own policy as a leaderboard file, under self-stop.

    Args:
        run: The folder of the run, or a policy of yours as module:object.
        out: The JSON file to write. It is gzipped if its name ends in .gz.
        answers: The file in which a text policy's answers are kept, so that the same command
            resumes. The default is the name of --out, followed by .answers.jsonl.
        force: Replace a file that is not a leaderboard file, or one with episodes that the new one
            lacks.
    """
    from wayword.navigation.evaluation.runs import predict

    check_output(out, PREDICTIONS, _inputs(run, settings), force)
    with only_results():
        count = predict(run, settings, out, calls, answers, force)
    say(f"wrote {out}: {count} trajectories")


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
        file: The file of predicted trajectories, in the leaderboard's format, or a folder of such
            files, as MapGPT writes.
        data: The data folder, with the splits and the maps.
        split: The split that the predictions are for.
        beacon: Cut each trajectory where it first comes near the goal, as the beacon protocol does.
        radius: The distance from the goal, in metres, at which the beacon fires. The default is 3,
            and success is always within 3 m.
        subset: Keep only some of the episodes, chosen by how often their path moves away from the
            goal.
        dataset: The dataset to read where the folder holds several: r2r, r4r, rxr or reverie.
        language: Keep only the instructions in these languages, such as en or en-IN,hi.
        partial: Score the episodes that the file has, and say how many it lacks.
        per_episode: Write a row for each instruction to this CSV or JSON Lines file.
        force: Let --per-episode replace a file of another kind, or one with episodes that it lacks.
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
        a: A leaderboard file from any agent, a folder of such files, or the folder of a run.
        b: The leaderboard file or the run whose scores are subtracted.
        data: The data folder, with the splits and the maps.
        split: The split that both are compared on.
        partial: Compare files that lack some episodes, on those that both have.
        subset: Keep only some of the episodes, chosen by how often their path moves away from the
            goal.
        dataset: The dataset to read where the folder holds several: r2r, r4r, rxr or reverie.
        language: Keep only the instructions in these languages, such as en or en-IN,hi.
        out: The folder to write report.html in, with breakdowns and the episodes that differ.
        force: Replace a report.html, or tables beside it, that wayword did not write.
        json: Print the result as one JSON object.
    """
    from wayword.navigation.evaluation.comparison import compare

    with only_results():
        result = compare(
            *(a, b, data, split),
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
    say(f"A: {a}\nB: {b}")
    print_differences(result)
    if out is not None:
        say(f"\nwrote {out / 'report.html'}")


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
    """Follow a typed instruction, and draw the route with its chance of success.

    Args:
        run: The folder of the run.
        instruction: The text to follow.
        start: The viewpoint to start from, by its name or as X,Y or X,Y,Z in metres.
        building: The building to walk in. The default is the only one.
        heading: The way that the agent faces at the start, in radians: 0 is +y, and positive turns
            right.
        out: The PNG, SVG or PDF file to draw the route in.
        data: The data folder to read. The default is the one that the run was trained on.
        views: A feature file to read in place of the run's own.
        revisits: With forbid, the agent may not return to a viewpoint unless it has no other way.
        max_moves: The most moves that it may take. The default is the data folder's limit.
        force: Replace a file that wayword did not draw.
        json: Print the result as one JSON object.
    """
    from wayword.navigation.evaluation.follow import follow

    where = EvalSettings(split="", data=data, views=views, revisits=revisits, max_moves=max_moves)
    check_output(out, FIGURE, _inputs(run, where), force)
    with only_results():
        result = follow(run, instruction, start, where, building=building, heading=heading, out=out)
    if json:
        print_json(result)
        return
    ending = "and stopped" if result["stopped"] else "and ran out of moves"
    say(f"{' > '.join(result['route'])}\nit walked {result['metres']:.1f} m, {ending}")
    if result["calibrated_on"]:
        basis = "fitted on {episodes} episodes of {split}".format(**result["calibrated_on"])
        say(f"chance of success: {result['chance_of_success']:.0%} ({basis})")
    say(f"wrote {out}")


def calibrate(run: Positional[Path], settings: Eval, force: Switch = False) -> None:
    """Fit a run's chance of success on a split that it was not trained on, and store that.

    Args:
        run: The folder of the run, which gets calibration.json.
        force: Replace a fit on more episodes of the same split.
    """
    from wayword.navigation.evaluation.runs import store_calibration

    with only_results():
        file, fitted = store_calibration(run, settings, force)
    say(f"wrote {file}: fitted on {fitted.episodes} episodes of {fitted.split}")


def draw(
    run: Positional[Path],
    settings: Eval,
    out: Path,
    episode: str | None = None,
    protocol: ProtocolName = "self-stop",
    force: Switch = False,
) -> None:
    """Draw one episode of a run or a leaderboard file on its floor plan, beside the instruction.

    Args:
        run: The folder of the run, or a leaderboard file from any agent.
        out: The PNG, SVG or PDF file to write.
        episode: The id of the instruction to draw. The default is the first of the split.
        protocol: The protocol that decides how the episode ends.
        force: Replace a file that wayword did not draw.
    """
    check_output(out, FIGURE, _inputs(run, settings), force)
    if holds_predictions(run):
        from wayword.navigation.evaluation.floor_plan import draw_file

        draw_file(run, settings, out, episode, protocol)
    else:
        from wayword.navigation.evaluation.runs import draw_run

        draw_run(run, settings, out, episode, protocol)
    say(f"wrote {out}")


def _inputs(run: Path, settings: EvalSettings) -> list[str | Path | None]:
    own = [str(run)] if holds_predictions(run) or is_plugin(str(run)) else RunFolder(run).inputs()
    return [*own, settings.data, settings.views]
