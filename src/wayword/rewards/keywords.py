"""Expose the fields of a settings class as the keyword arguments of a public function.

A setting's default, documentation and validation are written only in its dataclass. The decorator
`settings_keywords` copies them into the signature and the docstring of a function.
"""

import ast
import inspect
import textwrap
from collections.abc import Callable, Collection
from functools import cache
from itertools import pairwise
from typing import Any, ParamSpec, TypeVar, get_type_hints

from wayword.common.runs.settings import known_keywords

P = ParamSpec("P")
R = TypeVar("R")

_RETURNS = "\n\nReturns:"
"""The heading that follows the `Args` section of a docstring."""


def settings_keywords(
    settings: type, only: Collection[str] = (), without: Collection[str] = ()
) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Make a decorator for a function whose last parameter is `**keywords`.

    The keywords are the fields of `settings`, as narrowed by `only` and `without`. Each is listed
    in the signature and under `Args`. An unknown keyword raises an `InputError`.
    """

    def decorate(function: Callable[P, R]) -> Callable[P, R]:
        signature = inspect.signature(function)
        *parameters, _ = signature.parameters.values()
        head, heading, tail = (inspect.getdoc(function) or "").partition(_RETURNS)
        for name, hint in get_type_hints(settings).items():
            if name in signature.parameters or name in without or (only and name not in only):
                continue
            kind, default = inspect.Parameter.KEYWORD_ONLY, getattr(settings, name)
            parameters.append(inspect.Parameter(name, kind, default=default, annotation=hint))
            entry = f"{name}: {_field_docstrings(settings)[name]}"
            lines = textwrap.wrap(entry, 88, subsequent_indent="    ", break_on_hyphens=False)
            head += "".join(f"\n    {line}" for line in lines)
        function.__doc__ = head + heading + tail
        function.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        return known_keywords(function)

    return decorate


@cache
def _field_docstrings(settings: type) -> dict[str, str]:
    """Read the docstring under each field of a dataclass, including the inherited fields."""
    docstrings: dict[str, str] = {}
    for base in reversed(settings.__bases__):
        if base is not object:
            docstrings |= _field_docstrings(base)
    definition: Any = ast.parse(inspect.getsource(settings)).body[0]
    for statements in pairwise(definition.body):
        match statements:
            case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(ast.Constant(str(text))):
                docstrings[name] = " ".join(text.split())
    return docstrings
