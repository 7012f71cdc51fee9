"""Convert between a log of trajectories and a Minari dataset of `NavigationEnv` episodes."""

import json
import re
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.envs.registration import EnvSpec

from wayword.common.errors import InputError, require
from wayword.common.plugins import import_extra
from wayword.common.runs.progress import progress
from wayword.common.storage.atomic import PARTIAL, locked_folder, writing
from wayword.common.storage.formats import check_version
from wayword.common.storage.outputs import FileKind
from wayword.common.storage.records import Record, read_record
from wayword.navigation.buildings.environment import NavigationEnv
from wayword.navigation.buildings.observation import STOP
from wayword.navigation.buildings.paths import Paths, check_moves, number_path
from wayword.navigation.datasets.dataset import Dataset
from wayword.navigation.logs.log import NO_ACTION, Log, actions_along
from wayword.navigation.logs.routes.rebuild import select_routes

MINARI_FORMAT = 1

_ENV_ID, _ENTRY_POINT = "wayword/Navigation-v0", "wayword:NavigationEnv"
_METADATA_FILE = "metadata.json"
_EXPORTED_METADATA = FileKind(
    "a dataset that wayword exported", (".json",), rb'"wayword": \{"format": '
)


def export_minari(
    log: Log,
    out: Path,
    data: Path | None,
    split: str | None,
    flat: bool = True,
    force: bool = False,
) -> None:
    """Replay a log's episodes in `NavigationEnv`, and store the transitions in the folder `out`.

    The data folder and the split default to those that the log was made from.
    """
    minari = import_extra("minari", "minari")
    require(not out.is_file(), f"{out}: is a file; a Minari dataset is a folder")
    require(not out.suffix, f"{out}: a Minari dataset is a folder; name it as in my-log-v0")
    is_empty = all(entry.is_dir() and not any(entry.iterdir()) for entry in out.glob("[!.]*"))
    require(
        force or is_empty or _EXPORTED_METADATA.matches(out / "data" / _METADATA_FILE),
        f"{out}: already exists, and is not {_EXPORTED_METADATA.name}; --force writes over it",
    )
    arguments = _data_arguments(log, data, split)
    arguments |= {"reward": "progress", "flat": flat}
    most_actions = int((log.paths.lengths - 1 + log.stopped).max())
    env = NavigationEnv(**arguments)
    env.max_moves = max(env.max_moves, most_actions)
    arguments |= {"max_moves": env.max_moves}
    # d3rlpy needs a limit in the spec. The environment truncates one step before that limit.
    spec = EnvSpec(_ENV_ID, _ENTRY_POINT, max_episode_steps=env.max_moves + 1, kwargs=arguments)
    name = out.resolve().name
    with locked_folder(out, "another export is writing here"), writing(out):
        for leftover in out.glob(f".*{PARTIAL}"):
            shutil.rmtree(leftover, ignore_errors=True)
        # Minari cannot compute the size of a dataset whose path is relative.
        with tempfile.TemporaryDirectory(PARTIAL, ".", out.resolve()) as scratch:
            storage = minari.dataset.minari_storage.MinariStorage.new(
                scratch, env.observation_space, env.action_space, spec
            )
            storage.update_metadata(
                {
                    "dataset_id": name if re.search(r"-v\d+$", name) else f"{name}-v0",
                    "minari_version": minari.__version__,
                    "algorithm_name": log.kind,
                    "wayword": {"format": MINARI_FORMAT, "kind": log.kind, "made_by": log.made_by},
                }
            )
            episode_buffer = minari.data_collector.EpisodeBuffer
            storage.update_episodes(episode_buffer(**fields) for fields in _episodes(log, env))
            _move_into_place(Path(scratch), out / "data")


def _move_into_place(scratch: Path, folder: Path) -> None:
    """Move a dataset's files into `folder`.

    The old episodes are deleted, then the metadata is replaced, then the new episodes are moved in.
    If the process is killed at any point, the folder is still recognisable as a wayword export, and
    its metadata and episodes never come from different exports.
    """
    folder.mkdir(exist_ok=True)
    episodes = [file.name for file in scratch.iterdir() if file.name != _METADATA_FILE]
    for name in episodes:
        (folder / name).unlink(missing_ok=True)
    for name in _METADATA_FILE, *episodes:
        (scratch / name).replace(folder / name)


def import_minari(folder: Path, data: Path | None) -> Log:
    """Make a log of any dataset that was recorded in `NavigationEnv`, by replaying its actions."""
    minari = import_extra("minari", "minari")
    folder = folder / "data" if (folder / "data").is_dir() else folder
    metadata_file = folder / _METADATA_FILE
    require(metadata_file.is_file(), f"{folder}: not a Minari dataset (no {_METADATA_FILE})")
    metadata = read_record(metadata_file)
    header = metadata.record("wayword").fields if "wayword" in metadata else {}
    check_version(folder, "Minari", header.get("format", MINARI_FORMAT), MINARI_FORMAT)
    env = _environment(metadata, data)
    try:
        dataset = minari.MinariDataset(folder)
        episode_metadata = list(dataset.storage.get_episode_metadata(dataset.episode_indices))
        replays = [
            _replay_episode(env, entry, episode, f"{folder}, episode {episode.id}")
            for entry, episode in zip(episode_metadata, dataset.iterate_episodes(), strict=True)
        ]
    except InputError:
        raise
    except (OSError, KeyError, ValueError, AssertionError) as error:
        raise InputError(f"{folder}: cut short or damaged ({error})") from None
    require(replays, f"{folder}: holds no episodes")
    rows, paths, stopped = zip(*replays, strict=True)
    episodes = env.episodes.select(np.array(rows))
    reset_options = [entry.get("options", {}) for entry in episode_metadata]
    ids = [
        options.get("log_id", f"{episodes.ids[row]}/{row + 1}")
        for row, options in enumerate(reset_options)
    ]
    require(len(set(ids)) == len(ids), f"{folder}: some of its episodes have the same log_id")
    episodes = replace(episodes, ids=tuple(ids))
    kind = header.get("kind", "imported")
    log = Log.of(kind, episodes, Paths.from_lists(paths), np.array(stopped))
    goal = np.array([reset_options[row].get("goal", log.goal[row]) for row in range(len(log))])
    made_by = header.get("made_by", {"file": metadata.fields.get("dataset_id")} | log.made_by)
    log = replace(log, goal=goal, made_by=made_by)
    return select_routes(log, np.arange(len(log))) if log.kind == "routes" else log


def _data_arguments(log: Log, data: Path | None, split: str | None) -> dict[str, Any]:
    """Return the `NavigationEnv` arguments that select a log's data folder, dataset and split."""
    file = Path(log.made_by.get("split", ""))
    require(
        data or file.is_file(),
        "a Minari dataset's environment needs the data folder of the log's episodes; give --data",
    )
    default_folder = file.parent.parent if file.parent.name == "annotations" else file.parent
    dataset_match = re.match("r2r|r4r|rxr|reverie", file.name.lower())
    dataset = Dataset(data or default_folder, dataset_match and dataset_match[0])
    split_by_file_name = {path.name: name for name, path in dataset.splits.items()}
    return {
        "data": str((data or default_folder).resolve()),
        "dataset": dataset.name,
        "split": split or split_by_file_name.get(file.name, file.name) or "train",
    }


def _episodes(log: Log, env: NavigationEnv) -> Iterator[dict[str, Any]]:
    """Yield each of a log's episodes as the fields of a Minari `EpisodeBuffer`."""
    episodes, graph = env.episodes, env.episodes.graph
    with progress("exporting", len(log)) as report:
        for row, name in enumerate(log.ids):
            where = f"the log's episode {name}"
            # An instruction's second and later trajectories have ids such as `<instr_id>/2`.
            instr_id = name if name in episodes.row_of else name.rpartition("/")[0] or name
            index = episodes.find(instr_id)
            places = [log.graph.places[viewpoint] for viewpoint in log.paths.row(row)]
            scans, viewpoint_names = zip(*places, strict=True)
            path = Paths.from_lists([number_path(graph, scans[0], viewpoint_names, where)])
            check_moves(graph, path, [where])
            require(
                path.start[0] == episodes.reference.start[index]
                and log.instructions[row] == episodes.instructions[index]
                and log.heading[row] == episodes.heading[index],
                f"{where} has another start or instruction in {episodes.source}; check --data",
            )
            actions = actions_along(graph, path, log.stopped[row : row + 1])[0]
            actions = actions[actions != NO_ACTION]
            require(len(actions), f"{where} has no action, and Minari cannot hold such an episode")
            options = {"instr_id": episodes.ids[index], "log_id": name, "goal": log.goal[row]}
            yield _record_episode(env, options, actions)
            report(row + 1, "episodes")


def _record_episode(env: NavigationEnv, options: dict[str, Any], actions: Any) -> dict[str, Any]:
    """Step the environment through one episode's actions, and return the transitions."""
    first_obs, _ = env.reset(options=options)
    later_obs, rewards, terminated, *_ = zip(*map(env.step, actions), strict=True)
    obs, is_last = [first_obs, *later_obs], np.arange(len(actions)) == len(actions) - 1
    observations: Any
    if isinstance(first_obs, dict):
        observations = {key: np.array([step[key] for step in obs]) for key in first_obs}
    else:
        observations = np.array(obs)
    return {
        "options": options,
        "observations": observations,
        "actions": actions,
        "rewards": np.array(rewards),
        "terminations": np.array(terminated),
        "truncations": is_last & ~np.array(terminated),
    }


def _environment(metadata: Record, data: Path | None) -> NavigationEnv:
    """Make the environment that a dataset was recorded in.

    `gymnasium.make` is not used, because it would import any module that the dataset names.
    """
    try:
        spec = json.loads(metadata.text("env_spec"))
        is_navigation = spec["entry_point"].endswith(":NavigationEnv")
        arguments = dict(spec["kwargs"])
    except (ValueError, LookupError, TypeError, AttributeError):
        is_navigation, arguments = False, {}
    # If the metadata lacked the spaces, Minari would call `gymnasium.make` to find them.
    if not (is_navigation and "observation_space" in metadata and "action_space" in metadata):
        raise metadata.error(f"it was not recorded in {_ENV_ID}, so its episodes have no buildings")
    allowed_keys = "split", "views", "flat", "max_moves", "dataset"
    options = {key: arguments[key] for key in allowed_keys if key in arguments}
    folder = data or Path(str(arguments.get("data")))
    require(folder.is_dir(), f"{metadata.where}: its data folder {folder} is not here; give --data")
    return NavigationEnv(folder, **options)


def _replay_episode(
    env: NavigationEnv, metadata: dict[str, Any], episode: Any, where: str
) -> tuple[int, list[int], bool]:
    """Replay a stored episode. Return its index in the split, its path, and whether it stopped."""
    options = metadata.get("options", {})
    require(
        "instr_id" in options or metadata.get("seed") is not None,
        f"{where}: has neither a seed nor an instr_id, so its instruction is unknown",
    )
    obs, info = env.reset(seed=metadata.get("seed"), options=options)
    row, names = env.episodes.find(info["instr_id"]), [info["viewpoint"]]
    for action in episode.actions:
        require("is_success" not in info, f"{where}: has actions after its last step")
        obs, *_, info = env.step(int(action))
        names.append(info["viewpoint"])
    # Compare the last stored observation with the replayed one, if both have the same format.
    stored = episode.observations
    if isinstance(stored, dict) == isinstance(obs, dict):
        if isinstance(obs, dict):
            expected, actual = stored["candidates"][-1], obs["candidates"]
        else:
            expected, actual = stored[-1], obs
        require(
            expected.shape == actual.shape and np.allclose(expected, actual, atol=1e-4),
            f"{where}: replaying its actions in {env.episodes.source} gives other observations; "
            "check --data",
        )
    graph = env.episodes.graph
    scan = graph.places[env.episodes.reference.start[row]][0]
    return row, number_path(graph, scan, names, where), bool(episode.actions[-1] == STOP)
