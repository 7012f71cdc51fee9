"""Read atari-lang (Goyal, Niekum and Mooney 2019): human descriptions of human Atari play."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from wayword.common.arrays import Bools, Ints
from wayword.common.errors import InputError, join_first, require, warn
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

BadLines = dict[str, list[int]]
"""The numbers of a file's unusable lines, by the reason why they are unusable."""


def read_atari_lang(
    folder: Path, test_games: Sequence[str], validation_games: Sequence[str], frames: bool = True
) -> Pairs:
    """Read clip-sentence pairs, split by game (one recorded play). Warn of unusable lines."""
    require(
        (folder / "annotations.txt").is_file(),
        f"{folder}: has no annotations.txt; --pairs takes emulator, or the folder that "
        "`wayword data fetch atari-lang` writes",
    )
    actions = _read_actions(folder / "action_labels.txt")
    pairs = _read_sentences(folder / "annotations.txt", actions)
    clips = sorted({clip for clip, _ in pairs})
    clip_index = {clip: index for index, clip in enumerate(clips)}
    clip_actions = np.array([actions[clip] for clip in clips])
    return Pairs(
        sentences=tuple(sentence for _, sentence in pairs),
        clip=np.array([clip_index[clip] for clip, _ in pairs]),
        split=_split_by_game(
            folder, [game for (game, _), _ in pairs], validation_games, test_games
        ),
        actions=clip_actions,
        is_directed=_is_directed(clip_actions),
        frame_set=_read_frame_set(folder, clips) if frames else None,
    )


def _read_actions(path: Path) -> dict[Clip, list[int]]:
    clips: dict[Clip, list[int]] = {}
    bad_lines: BadLines = defaultdict(list)
    for number, game, index, rest in _lines(path, _ACTIONS, "GAME/clip_N.mp4 and its actions"):
        words, clip = rest.split(), (game, index * _CLIP_SPACING)
        if unknown := next((word for word in words if word not in _ACTION_IDS), None):
            bad_lines[f"the unknown action {unknown[:20]!r}"].append(number)
        elif len(words) != CLIP_LENGTH:
            bad_lines[f"not {CLIP_LENGTH} actions"].append(number)
        elif clip in clips:
            bad_lines["a clip that is listed above"].append(number)
        else:
            clips[clip] = [_ACTION_IDS[word] for word in words]
    _report(path, bad_lines, len(clips))
    return clips


def _read_sentences(path: Path, clips: dict[Clip, list[int]]) -> list[tuple[Clip, str]]:
    pairs = []
    bad_lines: BadLines = defaultdict(list)
    for number, game, first, rest in _lines(path, _SENTENCE, "GAME/FIRST-LAST.mp4 and a sentence"):
        if not any(map(str.isalnum, rest)):
            bad_lines["an empty sentence"].append(number)
        elif len(rest) > MAX_SENTENCE_LENGTH:
            bad_lines[f"a sentence of over {MAX_SENTENCE_LENGTH} characters"].append(number)
        elif (game, first) not in clips:
            bad_lines["a sentence with no clip"].append(number)
        else:
            pairs.append(((game, first), " ".join(rest.split())))
    _report(path, bad_lines, len(pairs))
    return pairs


def _lines(path: Path, pattern: re.Pattern[str], expected: str) -> list[tuple[int, str, int, str]]:
    """Parse each line as its line number, its game, a number for its clip, and the remaining text.

    That number is the clip's index in the actions file, and its first frame in the sentences file.
    """
    parsed: list[tuple[int, str, int, str]] = []
    for number, line in read_lines(path):
        cells = list(filter(None, map(_unquoted, _CELL.findall(line))))
        require(
            len(cells) < 3 or pattern is _ACTIONS,
            f"{path}, line {number}: has {len(cells)} columns between tabs; keep only {expected}",
        )
        if (match := pattern.fullmatch(" ".join(cells))) is None:
            raise InputError(f"{path}, line {number}: expected {expected}, not {line[:40]!r}")
        require(len(parsed) < MAX_LINES, f"{path}: more than the limit of {MAX_LINES:,} lines")
        parsed.append((number, match[1], int(match[2]), match[3] or ""))
    return parsed


def _unquoted(cell: str) -> str:
    return (cell[1:-1].replace('""', '"') if _QUOTED.fullmatch(cell) else cell).strip()


def _report(path: Path, bad_lines: BadLines, kept: int) -> None:
    counts = [
        f"{len(lines)} with {reason} (line {join_first(lines)})"
        for reason, lines in bad_lines.items()
    ]
    require(kept, f"{path}: no line can be used: {join_first(counts, 8) or 'it is empty'}")
    require(
        sum(map(len, bad_lines.values())) <= kept,
        f"{path}: most of its lines cannot be used: {join_first(counts, 8)}; check that "
        "annotations.txt and action_labels.txt are complete, and belong together",
    )
    if counts:
        warn(f"{path}: lines left out: {join_first(counts, 8)}")


def _split_by_game(folder: Path, games: list[str], *held_out: Sequence[str]) -> Ints:
    """Return each pair's index into `SPLITS`.

    `held_out` is two lists: the validation games, and the test games.
    """
    split = np.zeros(len(games), dtype=np.int64)
    for number, split_games in enumerate(held_out, start=1):
        require(
            set(split_games) <= set(games),
            f"{folder}: has no game {join_first(sorted(set(split_games) - set(games)))}; choose "
            f"--{SPLITS[number]}-games from {join_first(sorted(set(games)), 30)}",
        )
        split[np.isin(games, split_games)] = number
    require((split == 0).any(), f"{folder}: every game is held out, so none is left to train on")
    return split


def _is_directed(actions: Ints) -> Bools:
    """Return whether each clip would look different if it were played backwards.

    A clip counts as directed if the action frequencies of its first and second halves have a total
    variation distance of at least 0.5.
    """
    first, second = (np.eye(len(BUTTONS))[half].mean(axis=1) for half in np.split(actions, 2, 1))
    is_directed: Bools = abs(first - second).sum(axis=1) >= 1
    return is_directed


def frames_folder(folder: Path) -> Path | None:
    """Return the subfolder that holds the frames as `GAME/NUMBER.png`, or `None`."""
    roots = (folder / name for name in _FRAME_FOLDERS)
    return next((root for root in roots if any(root.glob("*/[0-9]*.png"))), None)


def _read_frame_set(folder: Path, clips: list[Clip]) -> FrameSet | None:
    if (root := frames_folder(folder)) is None:
        return None
    offsets = np.linspace(0, CLIP_LENGTH - 1, CLIP_FRAMES).round().astype(int)
    needed_files = [f"{game}/{first + offset}.png" for game, first in clips for offset in offsets]
    names, of_clip = np.unique(needed_files, return_inverse=True)
    absent = [name for name in names if not (root / name).is_file()]
    require(
        not absent,
        f"{root}: lacks {len(absent)} of the {len(names)} frames that the clips need "
        f"({join_first(absent, 3)}); add them, or use --no-frames",
    )

    def picture(number: int) -> Picture:
        try:
            with Image.open(root / names[number]) as image:
                return np.asarray(image.convert("RGB"))
        except (OSError, ValueError, Image.DecompressionBombError) as error:
            raise InputError(f"{root / names[number]}: not a whole picture ({error})") from None

    digest = fingerprint([file_digest(root / name) for name in names])
    return FrameSet(len(names), picture, digest, of_clip.reshape(-1, CLIP_FRAMES))
