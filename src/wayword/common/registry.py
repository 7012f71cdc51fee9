"""A mapping that imports its values lazily, for registries such as that of the environments."""

from collections.abc import Iterator, Mapping
from pkgutil import resolve_name
from typing import TypeVar

Entry = TypeVar("Entry")


class Registry(Mapping[str, Entry]):
    """A mapping from names to objects, each given as a `module:object` string.

    An entry is imported only when it is looked up, so listing the names, as `--help` does, imports
    nothing.
    """

    def __init__(self, import_paths: Mapping[str, str]) -> None:
        self._import_paths = import_paths

    def __getitem__(self, name: str) -> Entry:
        entry: Entry = resolve_name(self._import_paths[name])
        return entry

    def __contains__(self, name: object) -> bool:
        return name in self._import_paths

    def __iter__(self) -> Iterator[str]:
        return iter(self._import_paths)

    def __len__(self) -> int:
        return len(self._import_paths)
