"""Walk a trained run, or a user's policy, through a split: for scores or a leaderboard file."""

import warnings
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import replace
from os import PathLike, fspath
from pathlib import Path
from typing import Any, cast

import numpy as np

from wayword.common.errors import InputError, InputWarning, require
from wayword.common.plugins import is_plugin, plugin_sources
from wayword.common.runs.progress import note
from wayword.common.runs.settings import refuse_unused, to_json
from wayword.common.storage.atomic import write_json
from wayword.common.storage.bits import packed_bits
from wayword.common.storage.fingerprints import file_digest, fingerprint
from wayword.common.storage.outputs import require_no_loss
from wayword.common.torch.checkpoint import digest
from wayword.navigation.agents.policy import AgentPolicy
from wayword.navigation.buildings.episodes import SUCCESS_RADIUS, Episodes
from wayword.navigation.buildings.paths import Paths
from wayword.navigation.buildings.rollout import ProtocolName, Rules
from wayword.navigation.datasets.dataset import Dataset
from wayword.navigation.evaluation.chance import Calibration, Watched
from wayword.navigation.evaluation.predictions import Predictions
from wayword.navigation.evaluation.results import ANSWERS_FILE, SCORES_FILE, claim, ids_in
from wayword.navigation.evaluation.scores import (
    PROTOCOLS,
    beside_controls,
    counted,
    score_policy,
    successes,
    walk_under,
)
from wayword.navigation.evaluation.subsets import evenly_spaced
from wayword.navigation.evaluation.text_policy import TextPolicy
from wayword.navigation.evaluation.trials import CallSettings, Trial, chosen, plugin_trial
from wayword.navigation.training.settings import EvalSettings
from wayword.navigation.training.trained import Trained, load_trained

_NO_CALLS = CallSettings()
_ENOUGH_TO_CALIBRATE = 1500


def set_trial(trained: Trained, settings: EvalSettings) -> Trial:
    """Read a split for a run. Whatever `settings` leaves out is as it was in training."""
    dataset = dataset_of(trained, settings)
    episodes = chosen(_episodes(trained, dataset, settings.split), settings)
    return trial_on(trained, dataset, episodes, settings)


def dataset_of(trained: Trained, settings: EvalSettings) -> Dataset:
    """The data folder that a run is evaluated on."""
    own = trained.settings
    require(
        settings.data or own.data.is_dir(),
        f"{trained.folder.path}: its data folder {own.data} is gone; give --data",
    )
    folder, language = settings.data or own.data, settings.language or own.language
    dataset = Dataset(folder, settings.dataset or own.dataset, language)
    return dataset if dataset.splits or settings.dataset else Dataset(folder, None, language)


def trial_on(
    trained: Trained, dataset: Dataset, episodes: Episodes, settings: EvalSettings
) -> Trial:
    """Set a run before any episodes in the buildings of a data folder."""
    own = trained.settings
    if not trained.token.needs_start:
        refuse_unused(settings, {"return_start": f"it is for the method return, not {own.method}"})
    which = settings.views or str(own.views)
    if settings.views is None and trained.spec.views == "features" and not Path(which).is_file():
        which = Path(which).name
    views = dataset.views(episodes.graph, which, trained.feature_width)
    trained.check_views(views, settings.views is not None)
    trained.vocabulary.warn_of_unreadable(episodes.instructions, trained.spec.max_words)
    policy = trained.policy(settings.return_start)
    if settings.impatience is not None:
        require(
            trained.usual_moves,
            f"{trained.folder.path}: records no usual length of a route, which --impatience needs",
        )
        policy = replace(policy, impatience=settings.impatience)
    return Trial(policy, episodes, views)


def evaluate_run(
    run: str | PathLike[str],
    settings: EvalSettings,
    *,
    beacon_token: bool = False,
    radius: float = SUCCESS_RADIUS,
    each_episode: bool = False,
    calls: CallSettings = _NO_CALLS,
    out: Path | None = None,
    answers: Path | None = None,
) -> dict[str, Any]:
    """What `evaluate` gives for a run or a `module:object`, and what exactly was evaluated.

    With `each_episode`, `successes` has a bit for each episode under each protocol. The folder
    `out` gets the result, a leaderboard file for each protocol, and a text policy's answers,
    unless those are kept in `answers`.
    """
    protocols: tuple[ProtocolName, ...] = (
        (*PROTOCOLS, "beacon-token") if beacon_token else PROTOCOLS
    )
    shared = Rules("self-stop", settings.revisits, radius, settings.max_moves)
    rules = [replace(shared, protocol=protocol) for protocol in protocols]
    trial, trained = _open(run, settings, calls, answers, out and out / ANSWERS_FILE)
    with ExitStack() as held:
        if out:
            config = _config(fspath(run), trained, trial, settings, radius)
            held.enter_context(claim(out, config, trial.episodes.ids, protocols))
            may_repeat = bool(answers) or calls.retry_failed
            held.enter_context(
                trial.answering(out / ANSWERS_FILE, out / "self-stop.json", may_repeat)
            )
        walks = walk_under(rules, trial.policy, trial.episodes, trial.views)
        result = {
            **beside_controls(walks, trial.episodes, shared),
            "split": settings.split,
            "file": Path(trial.episodes.source).name,
            "language": settings.language,
            "subset": settings.subset,
            "shuffled_instructions": settings.shuffle_instructions,
            **(_as_run(trained, settings, trial) if trained else trial.tally()),
        }
        if each_episode:
            won = {r.protocol: successes(r, trial.episodes, paths) for r, paths in walks.items()}
            result["successes"] = {protocol: packed_bits(bits) for protocol, bits in won.items()}
        if out:
            for under, paths in walks.items():
                Predictions(trial.episodes, paths).write(out / f"{under.protocol}.json")
            write_json(out / SCORES_FILE, result, indent=2)
    return result


def predict(
    run: str | PathLike[str],
    settings: EvalSettings,
    out: str | PathLike[str],
    calls: CallSettings = _NO_CALLS,
    answers: Path | None = None,
    force: bool = False,
) -> int:
    """Write a leaderboard file under `self-stop`, and return how many episodes it holds.

    A text policy's answers are kept in `answers`, or else beside that file. Only with `force` does
    it replace a file that has other episodes.
    """
    out = Path(out)
    own = out.with_name(f"{out.name}.{ANSWERS_FILE}")
    require((answers or own).resolve() != out.resolve(), f"{out}: is --answers too; rename one")
    trial, trained = _open(run, settings, calls, answers, own)
    require_no_loss(out, ids_in(out), trial.episodes.ids, force)
    rules = Rules("self-stop", settings.revisits, max_moves=settings.max_moves)
    with trial.answering(own, out, bool(answers) or calls.retry_failed):
        found = predicted(trial, rules, calibration_for(trained, settings) if trained else None)
        trial.tally()
        found.write(out)
    return len(found.paths)


def predicted(trial: Trial, rules: Rules, calibration: Calibration | None) -> Predictions:
    """Where an agent goes and, for a calibrated run, its chances of success."""
    if calibration is None:
        return Predictions(trial.episodes, trial.walk(rules))
    paths, watched = _watch(trial, rules)
    return Predictions(trial.episodes, paths, watched.chances(calibration))


def calibrate(trained: Trained, settings: EvalSettings) -> Calibration:
    """Fit a run's chance of success on a split that it was not trained on."""
    require(settings.split != "train", "calibrate on a split that the run was not trained on")
    trial = set_trial(trained, settings)
    trial = trial.on(evenly_spaced(trial.episodes, _ENOUGH_TO_CALIBRATE))
    counted(trial.episodes, SUCCESS_RADIUS)
    paths, watched = _watch(trial, Rules(revisits=settings.revisits, max_moves=settings.max_moves))
    won, limit = trial.episodes.at_goal(paths.end), settings.max_moves or trial.episodes.max_moves
    fitted = watched.calibration(won, Path(settings.split).name, limit)
    weights = digest(trained.agent.state_dict())
    return replace(fitted, weights_sha256=weights, decoding=settings.decoding())


def store_calibration(
    run: str | PathLike[str], settings: EvalSettings, force: bool = False
) -> tuple[Path, Calibration]:
    """Fit a run's chance of success and write it, unless that would lose a larger fit."""
    trained = load_trained(run, settings.device, settings.data)
    trained.folder.require_finished()
    fitted, file, stored = calibrate(trained, settings), trained.calibration_file, None
    with suppress(InputError):  # A damaged one is written again.
        stored = trained.calibration(settings)
    if stored and stored.split == fitted.split and not force:
        require(
            fitted.episodes >= stored.episodes,
            f"{file}: was fitted on {stored.episodes} episodes of {stored.split}, and this fit has "
            f"only {fitted.episodes}; --force replaces it",
        )
    fitted.write(file)
    return file, fitted


def default_calibration(
    trained: Trained, settings: EvalSettings | None = None
) -> Calibration | None:
    """Fit it on the buildings that the run held out, or else on val_seen, if there is one.

    `settings` says only where the data is, and how the agent decodes.
    """
    given = settings or EvalSettings(split="")
    where = EvalSettings(
        split="holdout" if trained.held_out else "val_seen",
        data=given.data,
        dataset=given.dataset,
        views=given.views,
        **given.decoding(),
    )
    try:
        with warnings.catch_warnings():  # They would be of a split that the user did not ask for.
            warnings.simplefilter("ignore", InputWarning)
            return calibrate(trained, where)
    except InputError as error:
        note(f"no chance of success is fitted, until `nav calibrate` is run: {error}")
        return None


def calibration_for(trained: Trained, settings: EvalSettings) -> Calibration | None:
    """The run's stored calibration if it holds for these settings, or else a new one."""
    return trained.calibration(settings) or default_calibration(trained, settings)


def _watch(trial: Trial, rules: Rules) -> tuple[Paths, Watched]:
    watched = Watched(trial.policy, cast(AgentPolicy, trial.policy).metres_left, rules)
    return replace(trial, policy=watched).walk(rules), watched


def draw_run(
    run: str | PathLike[str],
    settings: EvalSettings,
    out: str | PathLike[str],
    episode: str | None = None,
    protocol: ProtocolName = "self-stop",
) -> None:
    """Save a picture of the run's agent in one episode, by default the first."""
    # Matplotlib is slow to import.
    from wayword.navigation.evaluation.floor_plan import draw_episode

    trial = set_trial(load_trained(run, settings.device, settings.data), settings)
    one = trial.episodes.of([episode or trial.episodes.ids[0]])
    paths = trial.on(one).walk(Rules(protocol, settings.revisits, max_moves=settings.max_moves))
    draw_episode(one, 0, {"agent": paths.row(0)}, out)


def selection_score(trained: Trained, split: str) -> Callable[[], float]:
    """A function that gives the agent's present SR under `beacon`, the paper's way to select."""
    trial = set_trial(trained, EvalSettings(split=split))
    episodes = trial.episodes
    require(
        not episodes.at_goal(episodes.reference.start).all(),
        f"{episodes.source}: every episode starts at the beacon, so it cannot select a checkpoint",
    )
    return lambda: score_policy(trial.policy, trial.episodes, trial.views, Rules("beacon"))["sr"]


def _open(
    run: str | PathLike[str],
    settings: EvalSettings,
    calls: CallSettings,
    answers: Path | None,
    own: Path | None,
) -> tuple[Trial, Trained | None]:
    trained = None
    if is_plugin(fspath(run)) and not Path(run).exists():
        trial = plugin_trial(fspath(run), settings, calls, answers, own)
    else:
        calls.refuse_any()
        trained = load_trained(run, settings.device, settings.data)
        trial = set_trial(trained, settings)
    require(
        answers is None or isinstance(trial.policy, TextPolicy),
        "--answers would have no effect: it is for a text policy; leave it out",
    )
    return trial, trained


def _as_run(trained: Trained, settings: EvalSettings, trial: Trial) -> dict[str, Any]:
    """What an evaluation records of the run, and of how it decoded."""
    own = trained.settings
    context: dict[str, Any] = {
        "language": settings.language or own.language,
        "checkpoint": trained.checkpoint,
    }
    if trained.token.needs_start:
        context["return_start"] = settings.return_start
        context["return_metres"] = cast(AgentPolicy, trial.policy).start_return
    if settings.impatience is not None or own.impatience:
        given = settings.impatience
        context["impatience"] = own.impatience if given is None else given
    return context


def _config(
    name: str, trained: Trained | None, trial: Trial, settings: EvalSettings, radius: float
) -> dict[str, Any]:
    """What an evaluation's scores depend on, but for its limit. The data counts by its content."""
    graph, split = trial.episodes.graph, file_digest(Path(trial.episodes.source))
    return {
        "agent": digest(trained.agent.state_dict()) if trained else [name, plugin_sources(name)],
        "radius": radius,
        **{k: v for k, v in to_json(settings).items() if k not in ("limit", "data", "device")},
        "data": fingerprint(split, graph.position, graph.edges, trial.views.fingerprint),
    }


def _episodes(trained: Trained, dataset: Dataset, split: str) -> Episodes:
    if split != "holdout":
        return dataset.episodes(split)
    require(trained.held_out, f"{trained.folder.path}: it held no buildings out; see --holdout")
    episodes = dataset.episodes("train")
    rows = np.flatnonzero(episodes.graph.is_in(episodes.reference.start, trained.held_out))
    require(len(rows), f"{episodes.source}: has none of the buildings that the run held out")
    return episodes.select(rows)
