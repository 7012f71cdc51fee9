"""Evaluate a trained run or a user's policy on a split, or write its leaderboard file.

A run is the folder that training writes. A protocol is a rule for ending an episode: under
`self-stop` the agent must choose STOP, and under `beacon` the episode also ends near the goal.
"""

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
from wayword.navigation.evaluation.calibration import Calibration, UncertaintyRecorder
from wayword.navigation.evaluation.eval_setup import (
    CallSettings,
    EvalSetup,
    select_episodes,
    setup_for_plugin,
)
from wayword.navigation.evaluation.predictions import Predictions
from wayword.navigation.evaluation.results import (
    ANSWERS_FILE,
    SCORES_FILE,
    lock_evaluation,
    predicted_ids,
)
from wayword.navigation.evaluation.scores import (
    PROTOCOLS,
    rollout_protocols,
    score_policy,
    score_with_controls,
    scored_rows,
    successes,
)
from wayword.navigation.evaluation.settings import EvalSettings
from wayword.navigation.evaluation.subsets import evenly_spaced
from wayword.navigation.evaluation.text_policy import TextPolicy
from wayword.navigation.training.trained import Trained, load_trained

_DEFAULT_CALLS = CallSettings()
_MAX_CALIBRATION_EPISODES = 1500
"""A calibration is fitted on at most this many episodes, to bound its running time."""


def setup_for_run(trained: Trained, settings: EvalSettings) -> EvalSetup:
    """Load a split for evaluating a run. A setting that is `None` takes its training value."""
    dataset = evaluation_dataset(trained, settings)
    episodes = select_episodes(_split_episodes(trained, dataset, settings.split), settings)
    return setup_for_episodes(trained, dataset, episodes, settings)


def evaluation_dataset(trained: Trained, settings: EvalSettings) -> Dataset:
    """Return the data folder that a run is evaluated on."""
    train_settings = trained.settings
    require(
        settings.data or not trained.folder.is_exported,
        f"{trained.folder.path}: an exported agent comes without data, so it needs --data; "
        "`wayword data fetch r2r --out DIR` fetches R2R",
    )
    require(
        settings.data or train_settings.data.is_dir(),
        f"{trained.folder.path}: its data folder {train_settings.data} is gone; give --data",
    )
    folder = settings.data or train_settings.data
    language = settings.language or train_settings.language
    dataset = Dataset(folder, settings.dataset or train_settings.dataset, language)
    return dataset if dataset.splits or settings.dataset else Dataset(folder, None, language)


def setup_for_episodes(
    trained: Trained, dataset: Dataset, episodes: Episodes, settings: EvalSettings
) -> EvalSetup:
    """Prepare a run's policy, and its captions or image features, for the given episodes."""
    train_settings = trained.settings
    if not trained.token.needs_start:
        reason = f"it is for the method return, not {train_settings.method}"
        refuse_unused(settings, {"return_start": reason})
    views_name = settings.views or str(train_settings.views)
    uses_training_features = settings.views is None and trained.spec.views == "features"
    # If the run's feature file has moved, look for its name in the data folder.
    if uses_training_features and not Path(views_name).is_file():
        views_name = Path(views_name).name
    if views_name == "captions":
        trained.require_captions(dataset)
    views = dataset.views(episodes.graph, views_name, trained.feature_width)
    trained.check_views(views, settings.views is not None)
    trained.vocabulary.warn_of_unreadable(episodes.instructions, trained.spec.max_words)
    policy = trained.policy(settings.return_start)
    if settings.impatience is not None:
        require(
            trained.usual_moves,
            f"{trained.folder.path}: records no usual length of a route, which --impatience needs",
        )
        policy = replace(policy, impatience=settings.impatience)
    return EvalSetup(policy, episodes, views)


def evaluate_run(
    run: str | PathLike[str],
    settings: EvalSettings,
    *,
    beacon_token: bool = False,
    radius: float = SUCCESS_RADIUS,
    each_episode: bool = False,
    calls: CallSettings = _DEFAULT_CALLS,
    out: Path | None = None,
    answers: Path | None = None,
) -> dict[str, Any]:
    """Evaluate a run or a `module:object`. Return the scores and the settings used.

    With `each_episode`, the result also has `successes`: one bit per episode, for each protocol.
    If `out` is given, the result and a leaderboard file for each protocol are written to that
    folder. The answers of a `TextPolicy`, such as a language model, are saved in the file
    `answers`, which defaults to a file in `out`.
    """
    protocols: list[ProtocolName] = [*PROTOCOLS, "beacon-token"] if beacon_token else [*PROTOCOLS]
    shared_rules = Rules("self-stop", settings.revisits, radius, settings.max_moves)
    all_rules = [replace(shared_rules, protocol=protocol) for protocol in protocols]
    setup, trained = _load_agent(run, settings, calls, answers, out and out / ANSWERS_FILE)
    with ExitStack() as stack:
        if out:
            config = _evaluation_config(fspath(run), trained, setup, settings, radius)
            stack.enter_context(lock_evaluation(out, config, setup.episodes.ids, protocols))
            may_repeat = bool(answers) or calls.retry_failed
            stack.enter_context(
                setup.refusing_stale_answers(out / ANSWERS_FILE, out / "self-stop.json", may_repeat)
            )
        walks = rollout_protocols(all_rules, setup.policy, setup.episodes, setup.views)
        result = {
            **score_with_controls(walks, setup.episodes, shared_rules),
            "split": settings.split,
            "file": Path(setup.episodes.source).name,
            "language": settings.language,
            "subset": settings.subset,
            "shuffled_instructions": settings.shuffle_instructions,
            **(_run_metadata(trained, settings, setup) if trained else setup.report_calls()),
        }
        if each_episode:
            result["successes"] = {
                rules.protocol: packed_bits(successes(rules, setup.episodes, paths))
                for rules, paths in walks.items()
            }
        if out:
            for rules, paths in walks.items():
                Predictions(setup.episodes, paths).write(out / f"{rules.protocol}.json")
            write_json(out / SCORES_FILE, result, indent=2)
    return result


def predict(
    run: str | PathLike[str],
    settings: EvalSettings,
    out: str | PathLike[str],
    calls: CallSettings = _DEFAULT_CALLS,
    answers: Path | None = None,
    force: bool = False,
) -> int:
    """Write a leaderboard file under `self-stop`, and return how many episodes it holds.

    A text policy's answers are kept in `answers`, or else beside `out`. If `out` already holds
    episodes that the new file would lack, it is replaced only with `force`.
    """
    out = Path(out)
    default_answers = out.with_name(f"{out.name}.{ANSWERS_FILE}")
    if (answers or default_answers).resolve() == out.resolve():
        raise InputError(f"{out}: is --answers too; rename one")
    setup, trained = _load_agent(run, settings, calls, answers, default_answers)
    require_no_loss(out, predicted_ids(out), setup.episodes.ids, force)
    rules = Rules("self-stop", settings.revisits, max_moves=settings.max_moves)
    with setup.refusing_stale_answers(default_answers, out, bool(answers) or calls.retry_failed):
        calibration = calibration_for(trained, settings) if trained else None
        predictions = predict_paths(setup, rules, calibration)
        setup.report_calls()
        predictions.write(out)
    return len(predictions.paths)


def predict_paths(setup: EvalSetup, rules: Rules, calibration: Calibration | None) -> Predictions:
    """Roll out an agent and, given a calibration, predict its probability of success."""
    if calibration is None:
        return Predictions(setup.episodes, setup.walk(rules))
    paths, recorder = _record_uncertainty(setup, rules)
    return Predictions(setup.episodes, paths, recorder.success_probabilities(calibration))


def calibrate(trained: Trained, settings: EvalSettings) -> Calibration:
    """Fit a model of a run's success probability, on a split that the run was not trained on."""
    require(settings.split != "train", "calibrate on a split that the run was not trained on")
    setup = setup_for_run(trained, settings)
    setup = setup.with_episodes(evenly_spaced(setup.episodes, _MAX_CALIBRATION_EPISODES))
    scored_rows(setup.episodes, SUCCESS_RADIUS)  # Refuses episodes that cannot be scored.
    rules = Rules(revisits=settings.revisits, max_moves=settings.max_moves)
    paths, recorder = _record_uncertainty(setup, rules)
    succeeded = setup.episodes.at_goal(paths.end)
    limit = settings.max_moves or setup.episodes.max_moves
    fitted = recorder.calibration(succeeded, Path(settings.split).name, limit)
    weights = digest(trained.agent.state_dict())
    return replace(fitted, weights_sha256=weights, decoding=settings.decoding())


def store_calibration(
    run: str | PathLike[str], settings: EvalSettings, force: bool = False
) -> tuple[Path, Calibration]:
    """Fit and save a run's calibration, unless that would replace a fit on more episodes."""
    trained = load_trained(run, settings.device, settings.data)
    trained.folder.require_finished()
    fitted, file, stored = calibrate(trained, settings), trained.calibration_file, None
    with suppress(InputError):  # A damaged calibration is overwritten.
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
    """Fit a calibration on the run's held-out buildings or, if it has none, on `val_seen`.

    A calibration predicts the agent's probability of success. The result is `None` if the fit
    fails, for example because the split is missing.

    Only the data location and the action-selection settings are read from `settings`.
    """
    base_settings = settings or EvalSettings(split="")
    calibration_settings = EvalSettings(
        split="holdout" if trained.held_out else "val_seen",
        data=base_settings.data,
        dataset=base_settings.dataset,
        views=base_settings.views,
        **base_settings.decoding(),
    )
    try:
        # Any warnings would be about a split that the user did not ask for.
        with warnings.catch_warnings(action="ignore", category=InputWarning):
            return calibrate(trained, calibration_settings)
    except InputError as error:
        note(f"no chance of success is fitted, until `nav calibrate` is run: {error}")
        return None


def calibration_for(trained: Trained, settings: EvalSettings) -> Calibration | None:
    """Return the run's stored calibration if it is valid for these settings, or else fit one."""
    return trained.calibration(settings) or default_calibration(trained, settings)


def _record_uncertainty(setup: EvalSetup, rules: Rules) -> tuple[Paths, UncertaintyRecorder]:
    recorder = UncertaintyRecorder(setup.policy, cast(AgentPolicy, setup.policy).metres_left, rules)
    return replace(setup, policy=recorder).walk(rules), recorder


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

    setup = setup_for_run(load_trained(run, settings.device, settings.data), settings)
    one_episode = setup.episodes.of([episode or setup.episodes.ids[0]])
    rules = Rules(protocol, settings.revisits, max_moves=settings.max_moves)
    paths = setup.with_episodes(one_episode).walk(rules)
    draw_episode(one_episode, 0, {"agent": paths.row(0)}, out)


def selection_score(trained: Trained, split: str) -> Callable[[], float]:
    """Return a function that gives the success rate under `beacon`, to select a checkpoint."""
    setup = setup_for_run(trained, EvalSettings(split=split))
    episodes = setup.episodes
    require(
        not episodes.at_goal(episodes.reference.start).all(),
        f"{episodes.source}: every episode starts at the beacon, so it cannot select a checkpoint",
    )
    return lambda: score_policy(setup.policy, setup.episodes, setup.views, Rules("beacon"))["sr"]


def _load_agent(
    run: str | PathLike[str],
    settings: EvalSettings,
    calls: CallSettings,
    answers: Path | None,
    default_answers: Path | None,
) -> tuple[EvalSetup, Trained | None]:
    """Load a run or a `module:object` for evaluation. Only a run has a `Trained`."""
    trained = None
    if is_plugin(fspath(run)) and not Path(run).exists():
        setup = setup_for_plugin(fspath(run), settings, calls, answers, default_answers)
    else:
        calls.refuse_if_given()
        trained = load_trained(run, settings.device, settings.data)
        setup = setup_for_run(trained, settings)
    require(
        answers is None or isinstance(setup.policy, TextPolicy),
        "--answers would have no effect: it is for a text policy; leave it out",
    )
    return setup, trained


def _run_metadata(trained: Trained, settings: EvalSettings, setup: EvalSetup) -> dict[str, Any]:
    """Return the fields that an evaluation records about a run and its action selection."""
    train_settings = trained.settings
    metadata: dict[str, Any] = {
        "language": settings.language or train_settings.language,
        "checkpoint": trained.checkpoint,
    }
    if trained.token.needs_start:
        metadata["return_start"] = settings.return_start
        metadata["return_metres"] = cast(AgentPolicy, setup.policy).start_return
    if settings.impatience is not None or train_settings.impatience:
        requested = settings.impatience
        metadata["impatience"] = train_settings.impatience if requested is None else requested
    return metadata


def _evaluation_config(
    name: str, trained: Trained | None, setup: EvalSetup, settings: EvalSettings, radius: float
) -> dict[str, Any]:
    """Return the settings and hashes that an evaluation's scores depend on, except `--limit`."""
    graph, split_digest = setup.episodes.graph, file_digest(Path(setup.episodes.source))
    return {
        "agent": digest(trained.agent.state_dict()) if trained else [name, plugin_sources(name)],
        "radius": radius,
        **{k: v for k, v in to_json(settings).items() if k not in ("limit", "data", "device")},
        "data": fingerprint(split_digest, graph.position, graph.edges, setup.views.fingerprint),
    }


def _split_episodes(trained: Trained, dataset: Dataset, split: str) -> Episodes:
    if split != "holdout":
        return dataset.episodes(split)
    require(trained.held_out, f"{trained.folder.path}: it held no buildings out; see --holdout")
    episodes = dataset.episodes("train")
    rows = np.flatnonzero(episodes.graph.is_in(episodes.reference.start, trained.held_out))
    require(len(rows), f"{episodes.source}: has none of the buildings that the run held out")
    return episodes.select(rows)
