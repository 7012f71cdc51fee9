"""A room's cached transitions on disk. The file is safe to delete, and processes may share it."""

from contextlib import suppress
from dataclasses import astuple
from itertools import islice

from filelock import FileLock

from wayword.common.errors import InputError, warn
from wayword.common.storage.atomic import writing
from wayword.common.storage.cache import cache_folder, cache_root, read_arrays, write_arrays
from wayword.common.storage.fingerprints import fingerprint
from wayword.common.version import __version__
from wayword.envs.montezuma import ram
from wayword.envs.montezuma.emulator import emulator_version
from wayword.envs.montezuma.ram import Bytes
from wayword.envs.montezuma.rooms import Room

CACHE_FORMAT = 2
"""Part of the file's name. Increase it when the layout or the meaning of a key changes."""

_KEY_BYTES, _VALUE_BYTES = 2 * len(ram.ADDRESSES) + 1, len(ram.ADDRESSES) + 2


class CacheFile:
    """The file for one room on one version of the emulator and of wayword.

    A file that is damaged or cannot be written gives a warning, and the run goes on without it.
    """

    def __init__(self, room: Room) -> None:
        content = CACHE_FORMAT, __version__, emulator_version(), ram.ADDRESSES, astuple(room)
        name = f"{room.name}-{fingerprint(*content)[:16]}.safetensors"
        self.path = cache_root() / "montezuma" / name

    def read(self, limit: int | None) -> dict[int, int]:
        """Read the oldest `limit` entries, which are also the most often used."""
        try:
            arrays = read_arrays(self.path)
            keys, values = arrays["keys"], arrays["values"]
        except (FileNotFoundError, NotADirectoryError):
            return {}
        except (OSError, KeyError, ValueError) as error:
            warn(f"{self.path}: this cache is damaged ({error}), and will be rebuilt")
            self.delete()
            return {}
        return dict(zip(_integers(keys[:limit]), _integers(values[:limit]), strict=True))

    def merge(self, table: dict[int, int], limit: int) -> None:
        """Add new entries to the file, until it holds `limit` entries. Saved entries are kept."""
        try:
            cache_folder("montezuma")
            with writing(self.path), FileLock(self.path.with_suffix(".lock")):
                merged = self.read(limit=None)
                new = ((key, value) for key, value in table.items() if key not in merged)
                merged.update(list(islice(new, max(limit - len(merged), 0))))
                keys = ram.unpack(list(merged), _KEY_BYTES)
                values = ram.unpack(list(merged.values()), _VALUE_BYTES)
                write_arrays(self.path, {"keys": keys, "values": values})
        except InputError as error:
            warn(f"the transition cache was not saved: {error}")

    def delete(self) -> None:
        with suppress(OSError):
            self.path.unlink()


def _integers(rows: Bytes) -> list[int]:
    joined, width = rows.tobytes(), rows.shape[1]
    return [int.from_bytes(joined[i : i + width], "little") for i in range(0, len(joined), width)]
