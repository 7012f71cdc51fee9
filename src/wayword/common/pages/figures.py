"""Label and save Matplotlib figures."""

import warnings
from io import BytesIO
from os import PathLike
from pathlib import Path
from textwrap import shorten

from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.legend import Legend

from wayword.common.errors import printable, require_choice
from wayword.common.storage.atomic import atomic_write
from wayword.common.storage.outputs import FIGURE, STAMP


def short_label(text: str) -> str:
    """Shorten a label, and prefix a space so that a legend keeps it even if it starts with `_`."""
    return " " + shorten(printable(text), 44, placeholder="...")


def keep_as_text(legend: Legend) -> None:
    """Stop Matplotlib from reading dollar signs in a legend as mathematics."""
    for text in legend.get_texts():
        text.set_parse_math(False)


def save_figure(figure: Figure, out: str | PathLike[str]) -> None:
    """Save a figure as PNG, SVG or PDF, according to the extension of `out`."""
    out = Path(out)
    require_choice("picture format", out.suffix.lower(), FIGURE.endings)
    with atomic_write(out) as scratch:
        _save(figure, scratch, out.suffix[1:].lower())


def png_bytes(figure: Figure) -> bytes:
    stream = BytesIO()
    _save(figure, stream, "png")
    return stream.getvalue()


def vector_files(figure: Figure) -> dict[str, bytes]:
    """Return a figure as the bytes of a PDF and of an SVG file, keyed by `pdf` and `svg`."""
    streams = {file_format: BytesIO() for file_format in ("pdf", "svg")}
    # Publishers refuse the Type 3 fonts that are the default.
    with rc_context({"pdf.fonttype": 42}):
        for file_format, stream in streams.items():
            _save(figure, stream, file_format)
    return {file_format: stream.getvalue() for file_format, stream in streams.items()}


def _save(figure: Figure, target: Path | BytesIO, file_format: str) -> None:
    with warnings.catch_warnings():
        # Matplotlib warns of every character that the font lacks, which would flood the output.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure.savefig(target, format=file_format, metadata={"Creator": STAMP})
