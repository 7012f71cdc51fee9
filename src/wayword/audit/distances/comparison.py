"""The result of comparing two rewards, as text, as JSON and as a page."""

from dataclasses import asdict, dataclass
from pathlib import Path
from textwrap import fill
from typing import Any

from wayword.common.pages.page import Block, Section, Text, TitledTable, check_page, write_page
from wayword.common.pages.tables import Table
from wayword.common.storage.atomic import write_json
from wayword.common.storage.outputs import FileKind, check_output

_FILE = "comparison.json"

_KIND = FileKind("a comparison of rewards", (".json",), rb'\A\{\s*"starc": ')


@dataclass(frozen=True)
class Disputed:
    """An episode's seed and actions, with its discounted returns under the rewards `a` and `b`."""

    seed: int
    actions: list[Any]
    a: float
    b: float


@dataclass(frozen=True, repr=False)
class Comparison:
    """How far apart two rewards are.

    Attributes:
        starc: The STARC distance: 0 if the rewards rank all policies alike, and 1 if they are
            opposites. It is `None` if the estimate is too uncertain.
        starc_error: A bound on the sampling error of `starc`, in either direction.
        epic: The EPIC distance, on the scale of `starc`. If it is `None`, `notes` says why.
        alignment: The trajectory alignment coefficient, from -1 to 1. It is `None` if either
            reward gives every episode the same return.
        disputed: The two episodes that the rewards rank most differently. It is empty if the
            rankings agree.
        notes: Sentences on how the figures were measured.
    """

    starc: float | None
    starc_error: float | None
    epic: float | None
    alignment: float | None
    disputed: list[Disputed]
    notes: list[str]

    def __repr__(self) -> str:
        rows = self._figures().rows
        width = max(7, *(len(str(row[1])) for row in rows))
        lines = [f"{name:<11}{value:>{width}}   {scale}" for name, value, scale in rows]
        if self.disputed:
            lines += ["", "The rewards differ most on these two episodes:"]
            for episode, a, b in self._episodes().rows:
                lines.append(f"  {episode}: the return is {a} under A and {b} under B")
        return "\n".join([*lines, "", *(fill(note, 96) for note in self.notes)])

    def to_json(self) -> dict[str, Any]:
        """Return the object that `--json` prints."""
        return asdict(self)

    def save(self, folder: Path) -> None:
        """Write `comparison.json` and `report.html` in a folder."""
        write_json(folder / _FILE, self.to_json())
        blocks: list[Block] = [TitledTable("Distances", self._figures())]
        if self.disputed:
            blocks.append(TitledTable("Ranked most differently", self._episodes()))
        write_page(folder, "Two rewards", [Section("A and B", [*blocks, *map(Text, self.notes)])])

    def _figures(self) -> Table:
        figures = [
            ("STARC", self.starc, "0 if they rank all policies alike, and 1 if they are opposites"),
            ("EPIC", self.epic, "0 to 1 as for STARC, but counting impossible transitions too"),
            ("Alignment", self.alignment, "1 if they rank the episodes alike, and -1 in reverse"),
        ]
        rows = [[name, "n/a" if x is None else f"{x:z.3f}", scale] for name, x, scale in figures]
        if self.starc_error and round(self.starc_error, 3):
            rows[0][1] += f" +/- {self.starc_error:.3f}"
        return Table(["Measure", "Value", "Scale"], rows)

    def _episodes(self) -> Table:
        rows = [
            [f"seed {each.seed}, {len(each.actions)} actions", f"{each.a:z.4g}", f"{each.b:z.4g}"]
            for each in self.disputed
        ]
        return Table(["Episode", "A", "B"], rows)


def check_folder(folder: Path) -> None:
    """Refuse a folder in which saving a comparison would replace a user's own files."""
    check_output(folder / _FILE, _KIND, force=None)
    check_page(folder, None)
