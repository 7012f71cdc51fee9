"""Read atari-lang (Goyal, Niekum and Mooney 2019): human descriptions of human Atari play."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from wayword.common.arrays import Bools, Ints
from wayword.common.errors import InputError, listing, require, warn
from wayword.common.storage.fingerprints import file_digest, fingerprint
from wayword.common.storage.text import read_lines
from wayword.rewards.matcher.pairs import BUTTONS, CLIP_FRAMES, SPLITS, FrameSet, Pairs, Picture

CLIP_LENGTH = 150
"""The number of game frames in a clip."""

MAX_SENTENCE_LENGTH = 1000
MAX_LINES = 200_000

_CLIP_SPACING = 50
"""The number of game frames from the start of one clip to the start of the next."""

_SENTENCE = re.compile(r"([^/\s]+)/(\d{1,9})-\d+\.mp4(?:\s+(.*))?", re.DOTALL)
_ACTIONS = re.compile(r"([^/\s]+)/clip_(\d{1,9})\.mp4(?:\s+(.*))?", re.DOTALL)
# The csv module cannot be used, since the published file has quotes that never close.
_QUOTED = re.compile(r'"(?:[^"]|"")*+"')
_CELL = re.compile(_QUOTED.pattern + r"(?![^\t])|[^\t]+")
_ACTION_IDS = {str(action): action for action in range(len(BUTTONS))}
_FRAME_FOLDERS = ("frames", "screens/revenge")

Clip = tuple[str, int]
"""A game's id, and the number of the clip's first frame in that game."""

Faults = dict[str, list[int]]


def read_atari_lang(
    folder: Path, test_games: Sequence[str], validation_games: Sequence[str], frames: bool = True
) -> Pairs:
    """Read a folder's pairs, and split them by game. Unusable lines are reported in a warning."""
    require(
        (folder / "annotations.txt").is_file(),
        f"{folder}: has no annotations.txt; --pairs takes emulator, or the folder that "
        "`wayword data fetch atari-lang` writes",
    )
    actions = _read_actions(folder / "action_labels.txt")
    pairs = _read_sentences(folder / "annotations.txt", actions)
    clips = sorted({clip for clip, _ in pairs})
    number = {clip: index for index, clip in enumerate(clips)}
    taken = np.array([actions[clip] for clip in clips])
    return Pairs(
        sentences=tuple(sentence for _, sentence in pairs),
        clip=np.array([number[clip] for clip, _ in pairs]),
        split=_split(folder, [game for (game, _), _ in pairs], validation_games, test_games),
        actions=taken,
        is_directed=_is_directed(taken),
        frame_set=_read_frame_set(folder, clips) if frames else None,
    )


def _read_actions(path: Path) -> dict[Clip, list[int]]:
    clips: dict[Clip, list[int]] = {}
    faults: Faults = defaultdict(list)
    for number, game, index, rest in _lines(path, _ACTIONS, "GAME/clip_N.mp4 and its actions"):
        words, clip = rest.split(), (game, index * _CLIP_SPACING)
        if unknown := next((word for word in words if word not in _ACTION_IDS), None):
            faults[f"the unknown action {unknown[:20]!r}"].append(number)
        elif len(words) != CLIP_LENGTH:
            faults[f"not {CLIP_LENGTH} actions"].append(number)
        elif clip in clips:
            faults["a clip that is listed above"].append(number)
        else:
            clips[clip] = [_ACTION_IDS[word] for word in words]
    _report(path, faults, len(clips))
    return clips


def _read_sentences(path: Path, clips: dict[Clip, list[int]]) -> list[tuple[Clip, str]]:
    pairs = []
    faults: Faults = defaultdict(list)
    for number, game, first, rest in _lines(path, _SENTENCE, "GAME/FIRST-LAST.mp4 and a sentence"):
        if not any(map(str.isalnum, rest)):
            faults["an empty sentence"].append(number)
        elif len(rest) > MAX_SENTENCE_LENGTH:
            faults[f"a sentence of over {MAX_SENTENCE_LENGTH} characters"].append(number)
        elif (game, first) not in clips:
            faults["a sentence with no clip"].append(number)
        else:
            pairs.append(((game, first), " ".join(rest.split())))
    _report(path, faults, len(pairs))
    return pairs


def _lines(path: Path, pattern: re.Pattern[str], expected: str) -> list[tuple[int, str, int, str]]:
    found: list[tuple[int, str, int, str]] = []
    for number, line in read_lines(path):
        cells = list(filter(None, map(_unquoted, _CELL.findall(line))))
        require(
            len(cells) < 3 or pattern is _ACTIONS,
            f"{path}, line {number}: has {len(cells)} columns between tabs; keep only {expected}",
        )
        if (match := pattern.fullmatch(" ".join(cells))) is None:
            raise InputError(f"{path}, line {number}: expected {expected}, not {line[:40]!r}")
        require(len(found) < MAX_LINES, f"{path}: more than the limit of {MAX_LINES:,} lines")
        found.append((number, match[1], int(match[2]), match[3] or ""))
    return found


def _unquoted(cell: str) -> str:
    return (cell[1:-1].replace('""', '"') if _QUOTED.fullmatch(cell) else cell).strip()


def _report(path: Path, faults: Faults, kept: int) -> None:
    counts = [
        f"{len(lines)} with {fault} (line {listing(lines)})" for fault, lines in faults.items()
    ]
    require(kept, f"{path}: no line can be used: {listing(counts, 8) or 'it is empty'}")
    require(
        sum(map(len, faults.values())) <= kept,
        f"{path}: most of its lines cannot be used: {listing(counts, 8)}; check that "
        "annotations.txt and action_labels.txt are whole, and belong together",
    )
    if counts:
        warn(f"{path}: lines left out: {listing(counts, 8)}")


def _split(folder: Path, games: list[str], *held_out: Sequence[str]) -> Ints:
    split = np.zeros(len(games), dtype=np.int64)
    for number, wanted in enumerate(held_out, start=1):
        require(
            set(wanted) <= set(games),
            f"{folder}: has no game {listing(sorted(set(wanted) - set(games)))}; choose "
            f"--{SPLITS[number]}-games from {listing(sorted(set(games)), 30)}",
        )
        split[np.isin(games, wanted)] = number
    require((split == 0).any(), f"{folder}: every game is held out, so none is left to train on")
    return split


def _is_directed(actions: Ints) -> Bools:
    """Return whether the two halves of each clip differ in at least half of their actions."""
    counts = [np.eye(len(BUTTONS))[half].mean(axis=1) for half in np.split(actions, 2, axis=1)]
    is_directed: Bools = abs(counts[0] - counts[1]).sum(axis=1) >= 1
    return is_directed


def frames_folder(folder: Path) -> Path | None:
    """Return the subfolder that holds the frames as `GAME/NUMBER.png`, or `None`."""
    roots = (folder / name for name in _FRAME_FOLDERS)
    return next((root for root in roots if any(root.glob("*/[0-9]*.png"))), None)


def _read_frame_set(folder: Path, clips: list[Clip]) -> FrameSet | None:
    if (root := frames_folder(folder)) is None:
        return None
    offsets = np.linspace(0, CLIP_LENGTH - 1, CLIP_FRAMES).round().astype(int)
    wanted = [f"{game}/{first + offset}.png" for game, first in clips for offset in offsets]
    names, of_clip = np.unique(wanted, return_inverse=True)
    absent = [name for name in names if not (root / name).is_file()]
    require(
        not absent,
        f"{root}: lacks {len(absent)} of the {len(names)} frames that the clips need "
        f"({listing(absent, 3)}); add them, or use --no-frames",
    )

    def picture(number: int) -> Picture:
        try:
            with Image.open(root / names[number]) as image:
                return np.asarray(image.convert("RGB"))
        except (OSError, ValueError, Image.DecompressionBombError) as error:
            raise InputError(f"{root / names[number]}: not a whole picture ({error})") from None

    digest = fingerprint([file_digest(root / name) for name in names])
    return FrameSet(len(names), picture, digest, of_clip.reshape(-1, CLIP_FRAMES))
