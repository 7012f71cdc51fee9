"""Find the splits, connectivity graphs, captions and image features in a data folder."""

import re
from dataclasses import replace
from os import PathLike
from pathlib import Path

from wayword.common.errors import InputError, join_first, require, require_choice, warn
from wayword.common.storage.formats import check_version
from wayword.common.storage.records import read_record
from wayword.navigation.buildings.captions import read_captions
from wayword.navigation.buildings.episodes import Episodes
from wayword.navigation.buildings.features import FEATURE_SUFFIXES, open_features
from wayword.navigation.buildings.graph import Graph
from wayword.navigation.buildings.paths import MAX_PATH
from wayword.navigation.buildings.views import Views
from wayword.navigation.datasets.annotations import DATASETS, MAX_MOVES, read_episodes

REBUILT_FILE = "rebuilt.json"
"""`data import` writes this file to mark a folder whose graph it built from logged routes. The file
also holds the episodes' move limit."""

REBUILT_FORMAT = 2

_SPLIT_FILE = re.compile(
    r"(?P<dataset>r2r|r4r|rxr|reverie)_(?P<split>\w+?)(_guide)?(_enc\w*)?\.jsonl?(\.gz)?",
    re.IGNORECASE,
)
_FOLDER_NAMES = {"r2r": "R2R", "r4r": "R4R", "rxr": "RxR", "reverie": "REVERIE"}
_SUBFOLDERS = ("annotations", "connectivity", "captions", "features")


class Dataset:
    """A read-only data folder, laid out as in R2R or as in the HAMT and DUET codebases.

    Args:
        folder: The folder that holds the splits, such as HAMT's `datasets/R2R`. In that layout,
            `datasets` or the folder above it may be given instead.
        name: `r2r`, `r4r`, `rxr` or `reverie`, if the folder holds several datasets. The default is
            the first name in this list for which the folder has splits.
        language: Keep the instructions in these languages, such as `en` or `en-IN,hi`.
    """

    def __init__(
        self, folder: str | PathLike[str], name: str | None = None, language: str | None = None
    ) -> None:
        if name is not None:
            require_choice("dataset", name, DATASETS)
        if not Path(folder).is_dir():
            raise InputError(f"{folder}: no such folder; `wayword data houses` generates one")
        self.language = language
        self._search_folders = _search_folders(Path(folder), name)
        self.folder = self._search_folders[0]
        files = _split_files(self._subfolder("annotations") or self.folder)
        self.name = name or next((dataset for dataset in DATASETS if dataset in files), "r2r")
        self.splits = files.get(self.name, {})
        """The file of each split."""

    @property
    def connectivity(self) -> Path:
        """The folder of connectivity files."""
        return self._subfolder("connectivity") or self.folder / "connectivity"

    @property
    def captions(self) -> Path | None:
        """The folder of captions, if there is one."""
        return self._subfolder("captions")

    @property
    def boxes(self) -> Path:
        """The path of REVERIE's bounding boxes: the official folder, or DUET's single file."""
        paths = (self.folder / name for name in ("BBox", "bbox", "annotations/BBoxes.json"))
        return next(filter(Path.exists, paths), self.folder / "BBox")

    @property
    def feature_files(self) -> list[Path]:
        """The files in the `features` folder."""
        folder = self._subfolder("features")
        files = sorted(folder.iterdir()) if folder else []
        return [file for file in files if file.name.lower().endswith(FEATURE_SUFFIXES)]

    def episodes(self, split: str) -> Episodes:
        """Read a split, such as `val_unseen`. Augmented data is never added to a split.

        Args:
            split: The name of a split, or of an augmentation file.
        """
        file = self.split_file(split)
        require(
            self.connectivity.is_dir(),
            f"{self.connectivity}: no such folder of connectivity files; "
            "`wayword data fetch r2r` gets one",
        )
        episodes = read_episodes(file, self.connectivity, self.name, self.language, self.boxes)
        is_rebuilt = (self.folder / REBUILT_FILE).exists()
        return replace(episodes, is_rebuilt=is_rebuilt, max_moves=self.max_moves)

    @property
    def max_moves(self) -> int:
        """The move limit of the dataset's episodes."""
        marker = self.folder / REBUILT_FILE
        if not marker.exists():
            return MAX_MOVES[self.name]
        rebuilt = read_record(marker)
        check_version(marker, "import", rebuilt.fields.get("format"), REBUILT_FORMAT)
        moves = int(rebuilt.number("max_moves"))
        require(0 < moves < MAX_PATH, f"{marker}: max_moves must be from 1 to {MAX_PATH - 1}")
        return max(moves, MAX_MOVES[self.name])

    def split_file(self, split: str) -> Path:
        """Return the file that holds a split.

        Args:
            split: The name of a split, or of an augmentation file.
        """
        if split in self.splits:
            return self.splits[split]
        for path in (self._subfolder("annotations") or self.folder) / split, Path(split):
            if path.is_file():
                return path
        expected = f"{_FOLDER_NAMES[self.name]}_{split}.json"
        expected = f"rxr_{split}_guide.jsonl" if self.name == "rxr" else expected
        raise InputError(
            f"{self.folder}: no split {split!r} (a file such as {expected}); "
            f"it has: {join_first(self.splits, 10) or 'none'}"
        )

    def default_views(self) -> str:
        """Return `captions` if the folder has any, else its only feature file, else `none`."""
        if self.captions:
            return "captions"
        files = self.feature_files
        if len(files) > 1:
            names = join_first(file.name for file in files)
            raise InputError(
                f"{files[0].parent}: several feature files ({names}); choose one with --views"
            )
        if not files:
            warn(f"{self.folder}: no captions or features, so the agent will be blind")
        return str(files[0]) if files else "none"

    def views(self, graph: Graph, which: str | None = None, width: int | None = None) -> Views:
        """Load the views (captions or image features) of a graph's viewpoints.

        Args:
            graph: The graph of some episodes, or of a log.
            which: `captions`, `none` or a feature file. The default is `default_views()`.
            width: The number of leading columns to read from a feature file. The default is every
                column except any class logits.
        """
        which = which or self.default_views()
        if which == "none":
            return Views()
        if which != "captions":
            return open_features(self.feature_file(which), graph, width)
        if self.captions is None:
            raise InputError(
                f"{self.folder}: no captions folder; give --views none, or a feature file"
            )
        return read_captions(self.captions, graph)

    def feature_file(self, name: str) -> Path:
        """Find a feature file by its path, or by its name in the `features` folder.

        Args:
            name: The file's path, or its name.
        """
        for path in Path(name), (self._subfolder("features") or self.folder) / name:
            if path.is_file():
                return path
        cause = "is a folder" if Path(name).is_dir() else "no such file"
        raise InputError(f"{name}: {cause}; --views takes captions, none or a feature file")

    def _subfolder(self, name: str) -> Path | None:
        return next((root / name for root in self._search_folders if (root / name).is_dir()), None)


def _search_folders(folder: Path, name: str | None) -> list[Path]:
    """Return the folders to search: the dataset's folder, then the `R2R` folder beside it.

    In HAMT's layout, the other datasets share the connectivity files and features of `R2R`.
    """
    if any((folder / part).is_dir() for part in _SUBFOLDERS) or _split_files(folder):
        r2r = folder.resolve().parent / "R2R"
        return [folder, r2r] if folder.resolve().name in ("R4R", "RxR", "REVERIE") else [folder]
    children = [_FOLDER_NAMES[dataset] for dataset in ([name] if name else DATASETS)] + ["R2R"]
    for parent in folder, folder / "datasets":
        for child in children:
            if (parent / child).is_dir():
                return [parent / child, parent / "R2R"]
    return [folder]


def _split_files(folder: Path) -> dict[str, dict[str, Path]]:
    """Find the file of each split of each dataset. If several match, the shortest name is used."""
    files: dict[str, dict[str, Path]] = {}
    for path in sorted(folder.iterdir(), key=lambda path: (len(path.name), path.name)):
        match = _SPLIT_FILE.fullmatch(path.name)
        if match and "follower" not in match["split"]:
            files.setdefault(match["dataset"].lower(), {}).setdefault(match["split"], path)
    return files
