"""The names, arguments and flags that the manual shows. Run it to add them to `promise.json`."""

import inspect
import io
import json
import re
from contextlib import redirect_stdout
from pathlib import Path

import wayword
from wayword.cli.main import COMMANDS, main

FILE = Path(__file__).parent / "promise.json"
ROOT = FILE.parent.parent


def offered():
    """Return the arguments of each public function, class and method, and each command's flags.

    An argument that must be given by position is listed with that position, as `0:name`.
    """
    found = {}
    for name in sorted(set(wayword.__all__) - {"__version__"}):
        public = getattr(wayword, name)
        is_class = inspect.isclass(public)
        found[name] = [] if is_class and issubclass(public, BaseException) else _arguments(public)
        for key in vars(public) if is_class else ():
            if not key.startswith("_") and inspect.isroutine(member := getattr(public, key)):
                found[f"{name}.{key}"] = _arguments(member)
    return found | {f"wayword {command}": _flags(command) for command in COMMANDS}


def shown():
    """Return the part of `offered` that appears in the manual's code or in the examples."""
    pages = [ROOT / "README.md", *(ROOT / "docs").rglob("*.md")]
    text = "\n".join(page.read_text("utf-8") for page in pages)
    code = re.findall(r"```.*?```|`[^`]+`", text, re.S)
    code += [script.read_text("utf-8") for script in (ROOT / "examples").glob("*.py")]
    words = set(re.findall(r"--[a-z-]+|\w+", "\n".join(code)))
    # A setting is one name, whether the manual shows it as a flag or as an argument.
    words |= {word.removeprefix("--").removeprefix("no-").replace("-", "_") for word in words}
    return {
        name: [part for part in parts if part in words or ":" in part]
        for name, parts in offered().items()
        if re.split("[. ]", name)[-1] in words
    }


def _flags(command):
    with redirect_stdout(text := io.StringIO()):
        main([*command.split(), "--help"])
    listed = re.findall(
        r"^\W{0,4}(?:-h, )?(--[a-z][a-z-]*)(?:, (--[a-z-]+))?", text.getvalue(), re.M
    )
    return sorted({flag for pair in listed for flag in pair if flag})


def _arguments(function):
    try:
        given = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return []
    return [
        f"{at}:{p.name}" if p.default is p.empty and p.kind is not p.KEYWORD_ONLY else p.name
        for at, p in enumerate(given)
        if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
    ]


if __name__ == "__main__":
    pinned = json.loads(FILE.read_bytes())
    for name, parts in shown().items():
        pinned[name] = list(dict.fromkeys([*pinned.get(name, []), *parts]))
    rows = (f" {json.dumps(name)}: {json.dumps(parts)}" for name, parts in pinned.items())
    FILE.write_text("{\n" + ",\n".join(rows) + "\n}\n", "utf-8")
