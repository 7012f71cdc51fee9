"""What a comparison of two rewards found, as text, as JSON and as a page."""

from dataclasses import asdict, dataclass
from pathlib import Path
from textwrap import fill
from typing import Any

from wayword.common.pages.page import Block, Section, Text, Titled, check_page, write_page
from wayword.common.pages.tables import Table
from wayword.common.storage.atomic import write_json
from wayword.common.storage.outputs import FileKind, check_output

FILE = "comparison.json"

_KIND = FileKind("a comparison of rewards", (".json",), rb'\A\{\s*"starc": ')


@dataclass(frozen=True)
class Disputed:
    """An episode, with the discounted returns that the rewards `a` and `b` give it."""

    seed: int
    actions: list[Any]
    a: float
    b: float


@dataclass(frozen=True, repr=False)
class Comparison:
    """How far apart two rewards are.

    Attributes:
        starc: From 0, if they rank all policies alike, to 1 if they are opposites. It is `None` if
            the episodes leave it too uncertain.
        starc_error: By how much sampling may have put `starc` off, either way.
        epic: On the same scale as `starc`, or `None` for a reason that the notes give.
        alignment: From -1 to 1, over episodes. It is `None` if one of them ties every episode.
        disputed: The two episodes that they rank most differently, if they differ on any.
        notes: How it was measured.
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
            lines += ["", "They differ most on these two episodes:"]
            lines += [f"  A pays {a} and B {b}: {what}" for what, a, b in self._episodes().rows]
        return "\n".join([*lines, "", *(fill(note, 96) for note in self.notes)])

    def to_json(self) -> dict[str, Any]:
        """What `--json` prints."""
        return asdict(self)

    def save(self, folder: Path) -> None:
        """As JSON, and as a page."""
        write_json(folder / FILE, self.to_json())
        blocks: list[Block] = [Titled("Distances", self._figures())]
        if self.disputed:
            blocks.append(Titled("Ranked most differently", self._episodes()))
        write_page(folder, "Two rewards", [Section("A and B", [*blocks, *map(Text, self.notes)])])

    def _figures(self) -> Table:
        figures = [
            ("STARC", self.starc, "0 if they rank all policies alike, and 1 if they are opposites"),
            ("EPIC", self.epic, "likewise, over all transitions, possible or not"),
            ("Alignment", self.alignment, "1 if they rank the episodes alike, and -1 in reverse"),
        ]
        rows = [[name, "n/a" if x is None else f"{x:z.3f}", scale] for name, x, scale in figures]
        if self.starc_error and round(self.starc_error, 3):
            rows[0][1] += f" +/- {self.starc_error:.3f}"
        return Table(["Measure", "Value", "Scale"], rows)

    def _episodes(self) -> Table:
        rows = [
            [f"seed {one.seed}, {len(one.actions)} actions", f"{one.a:z.4g}", f"{one.b:z.4g}"]
            for one in self.disputed
        ]
        return Table(["Episode", "A", "B"], rows)


def check_folder(folder: Path) -> None:
    """Refuse one in which saving would replace a user's own files."""
    check_output(folder / FILE, _KIND, force=None)
    check_page(folder, None)
