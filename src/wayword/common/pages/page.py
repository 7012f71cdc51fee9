"""The blocks of a report, and the writer of its HTML page and of the table files beside it."""

import re
from base64 import b64encode
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from hashlib import sha256
from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import Environment, StrictUndefined

from wayword.common.errors import printable, require
from wayword.common.pages.tables import Table
from wayword.common.storage import outputs
from wayword.common.storage.atomic import atomic_write, write_text
from wayword.common.version import __version__

PAGE = "report.html"
TABLES = "report-tables"
FIGURES = "report-figures"

_MARKER_FILE = ".wayword"
"""An empty file that marks a folder of tables as written by wayword."""

_FORMAT_BY_MAGIC = {b"\x89PNG": "png", b"GIF8": "gif"}
_MAX_PICTURE_BYTES = 2**25


@dataclass(frozen=True)
class Text:
    """A paragraph. `tone` is a CSS class: `warning`, `pass` or `fail`."""

    text: str
    tone: str = ""


@dataclass(frozen=True)
class TitledTable:
    """A table in a report. It is also saved as CSV, Markdown and LaTeX files named after `title`.

    With `is_booktabs`, the LaTeX uses the booktabs package.
    """

    title: str
    table: Table
    is_booktabs: bool = False


@dataclass(frozen=True)
class Picture:
    """A PNG or a GIF in a report.

    Attributes:
        is_narrow: Whether the image may stand side by side with others.
        name: For a plot, the name that its `files` are saved under, after the section's title.
        files: For a plot, its bytes in other formats, by file extension.
    """

    content: bytes
    caption: str
    is_narrow: bool = False
    name: str = ""
    files: Mapping[str, bytes] = field(default_factory=dict)

    @property
    def data_url(self) -> str:
        image_format = _FORMAT_BY_MAGIC[self.content[:4]]
        return f"data:image/{image_format};base64,{b64encode(self.content).decode()}"


@dataclass(frozen=True)
class Viewer:
    """A viewer of navigation episodes. `content` is the JSON that `viewer.js` reads."""

    content: dict[str, Any]


Block = Text | TitledTable | Picture | Viewer


@dataclass(frozen=True)
class Section:
    """The part of a report for one run, audit or study."""

    title: str
    blocks: list[Block] = field(default_factory=list)


def saved_picture(path: Path, caption: str, is_narrow: bool = True) -> list[Block]:
    """Return `[picture]` for the file at `path`, or `[]` if it is not a usable PNG or GIF."""
    if not path.is_file() or path.stat().st_size > _MAX_PICTURE_BYTES:
        return []
    content = path.read_bytes()
    return [Picture(content, caption, is_narrow)] if content[:4] in _FORMAT_BY_MAGIC else []


def check_page(folder: Path, force: bool | None) -> None:
    """Raise an `InputError` if writing a report in `folder` would replace the user's own files."""
    outputs.check_output(folder / PAGE, outputs.PAGE, force=force)
    tables = folder / TABLES
    is_ours = outputs.PAGE.matches(folder / PAGE) or (tables / _MARKER_FILE).exists()
    require(
        force or is_ours or not (tables.is_dir() and any(tables.iterdir())),
        f"{tables}: holds files that wayword did not write; move them, or choose another --out",
    )
    for file in (folder / FIGURES).glob("*"):
        if file.suffix in (".pdf", ".svg"):
            outputs.check_output(file, outputs.FIGURE, force=force)


def write_page(folder: Path, title: str, sections: Sequence[Section]) -> Path:
    """Write the HTML page with its table and plot files, and return the page's path."""
    names = _write_tables_and_plots(folder, sections)
    template, script, style = (
        files(__package__).joinpath(name).read_text("utf-8")
        for name in ("page.html", "viewer.js", "style.css")
    )
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"printable": printable, "kind": lambda block: type(block).__name__}
    page = environment.from_string(template).render(
        title=title,
        sections=sections,
        file_of=lambda block: names[id(block)],
        script=script,
        script_hash=b64encode(sha256(script.encode()).digest()).decode(),
        style=style,
        version=__version__,
    )
    write_text(folder / PAGE, page)
    return folder / PAGE


def _write_tables_and_plots(folder: Path, sections: Sequence[Section]) -> dict[int, str]:
    """Write each table and plot. Return their relative paths, without suffixes, by `id(block)`."""
    write_text(folder / TABLES / _MARKER_FILE, "")
    names: dict[int, str] = {}
    for section in sections:
        for block in section.blocks:
            if isinstance(block, TitledTable):
                subfolder, title, table = TABLES, block.title, block.table
                texts = {"csv": table.csv(), "md": table.markdown() + "\n"}
                texts["tex"] = table.latex(block.is_booktabs)
                contents = {suffix: text.encode() for suffix, text in texts.items()}
            elif isinstance(block, Picture) and block.files:
                subfolder, title, contents = FIGURES, block.name[:100], dict(block.files)
            else:
                continue
            slug = re.sub("[^a-z0-9]+", "-", f"{section.title[:60]} {title}".lower()).strip("-")
            name = f"{subfolder}/{slug}"
            if name in names.values():
                name += f"-{len(names)}"
            names[id(block)] = name
            for suffix, content in contents.items():
                with atomic_write(folder / f"{name}.{suffix}") as scratch:
                    scratch.write_bytes(content)
    return names
