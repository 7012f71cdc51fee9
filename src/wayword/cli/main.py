"""Find the command, parse its flags, and turn failures into exit codes."""

import inspect
import io
import re
import sys
import traceback
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import tyro
from tyro.conf import DisallowNone

from wayword.cli import (
    audit,
    data,
    demo,
    logs,
    matcher,
    nav,
    report,
    reward,
    shape,
    simulator,
    study,
)
from wayword.common.errors import InputError, InputWarning, printable
from wayword.common.runs.progress import note
from wayword.common.version import __version__

COMMANDS: dict[str, Callable[..., int | None]] = {
    "demo": demo.demo,
    "data houses": data.houses,
    "data fetch": data.fetch,
    "data r4r": data.r4r,
    "data import": data.import_table,
    "data check": data.check,
    "mattersim": simulator.mattersim,
    "nav log": logs.log,
    "nav import": logs.import_log,
    "nav export": logs.export,
    "nav train": nav.train,
    "nav eval": nav.evaluate,
    "nav predict": nav.predict,
    "nav score": nav.score,
    "nav compare": nav.compare,
    "nav follow": nav.follow,
    "nav calibrate": nav.calibrate,
    "nav draw": nav.draw,
    "shape train": shape.train,
    "shape eval": shape.evaluate,
    "shape play": shape.play,
    "shape theory": shape.theory,
    "audit": audit.audit,
    "reward compare": reward.compare,
    "matcher train": matcher.train,
    "matcher eval": matcher.evaluate,
    "matcher split": matcher.split,
    "study run": study.run,
    "report": report.report,
}

_BAD_INPUT = 2
_CRASHED = 4
_INTERRUPTED = 130

_NO_MEMORY = re.compile("can't allocate memory|not enough memory|out of memory|bad_alloc")
"""The phrases with which torch reports running out of memory, in a `RuntimeError`."""


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit code."""
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("default", InputWarning)
            warnings.showwarning = lambda message, *_, **__: note(f"warning: {message}")
            return _dispatch(list(sys.argv[1:] if arguments is None else arguments))
    except InputError as error:
        note(f"error: {error}")
    except OSError as error:
        note(f"error: {error.filename or 'input or output'}: {error.strerror or error}")
    except KeyboardInterrupt:
        note("interrupted; the same command resumes a run or a download")
        return _INTERRUPTED
    except Exception as error:
        if not (isinstance(error, MemoryError) or _NO_MEMORY.search(str(error))):
            note(traceback.format_exc().rstrip())
            return _CRASHED
        cause = " ".join(str(error).split())[-200:] or "an allocation failed"
        note(f"error: out of memory ({cause}); try a smaller input, --width or batch")
    return _BAD_INPUT


def _dispatch(words: list[str]) -> int:
    for name, command in COMMANDS.items():
        length = len(name.split())
        if words[:length] == name.split():
            return _call(name, command, words[length:])
    if words == ["--version"]:
        print(f"wayword {__version__}")
        return 0
    group = [name for name in COMMANDS if name.split()[:1] == words[:1]]
    rest = words[1:] if group else words
    overview = _overview(group or list(COMMANDS))
    if rest in ([], ["-h"], ["--help"]):
        print(overview)
        return 0
    raise InputError(f"unknown command: {' '.join(words[:2])}\n\n{overview}")


def _call(name: str, command: Callable[..., int | None], flags: list[str]) -> int:
    """Parse a command's flags, and then run it.

    The two steps are separate so that the parser's `SystemExit` is not confused with one from a
    user's module.
    """

    def bind(*arguments: Any, **keywords: Any) -> Callable[[], int | None]:
        return partial(command, *arguments, **keywords)

    # tyro keeps the line breaks in a flag's help, so `bind` gets a docstring without them. With
    # `functools.wraps`, tyro would read the command's docstring instead.
    bind.__doc__ = re.sub(r"\n {8,}", " ", inspect.getdoc(command) or "")
    bind.__signature__ = inspect.signature(command)  # type: ignore[attr-defined]
    bind.__annotations__ = command.__annotations__
    parse = partial(tyro.cli, bind, prog=f"wayword {name}", config=[DisallowNone])
    escaped = [printable(flag) for flag in flags]
    try:
        # tyro echoes a bad value unescaped. If a flag has control characters, silence tyro here,
        # and let it report the error on the escaped flags below.
        call = parse(args=flags, console_outputs=escaped == flags)
    except SystemExit as stop:
        if escaped != flags:
            with suppress(SystemExit):
                parse(args=escaped)
        return _BAD_INPUT if stop.code else 0
    try:
        return call() or 0
    except SystemExit as stop:
        raise InputError(f"a module of yours called sys.exit({stop.code!r})") from None


def _overview(names: list[str]) -> str:
    """Return the usage text, with the first line of each command's docstring."""
    rows = [
        f"  {name:<15}{(inspect.getdoc(COMMANDS[name]) or '').splitlines()[0]}" for name in names
    ]
    return "\n".join(["usage: wayword COMMAND [--help]", "", *rows])
