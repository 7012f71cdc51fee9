"""Expose the fields of a settings class as the keyword arguments of a public function.

A setting's default, documentation and validation are written only in its dataclass. A public
function takes `**keywords: Unpack[RewardKeywords]`, and the decorator `settings_keywords` copies
each setting into that function's signature and docstring.

A type checker cannot unpack a dataclass, so the `TypedDict`s here give the type that a caller may
pass. That type is often wider than the field's: for example, a tuple field accepts any sequence.
"""

import ast
import inspect
import textwrap
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from itertools import pairwise
from typing import Any, Literal, ParamSpec, TypedDict, TypeVar, get_args, get_type_hints

from wayword.common.runs.settings import known_keywords
from wayword.envs.protocol import Coarse, ObsType, Targets
from wayword.rewards.repairs.registry import RepairName
from wayword.rewards.settings import RewardMode

P = ParamSpec("P")
R = TypeVar("R")

_RETURNS = "\n\nReturns:"
"""The heading that follows the `Args` section of a docstring."""


class EnvKeywords(TypedDict, total=False):
    """The fields of `TaskSettings` that configure the environment."""

    obs: ObsType
    coarse: Coarse | None
    shuffle_instructions: bool
    max_steps: int | None
    env_args: Mapping[str, Any] | None


class RewardKeywords(EnvKeywords, total=False):
    """The fields of `TaskSettings` that configure the environment or the reward."""

    pay: RewardMode | None
    match: Literal["full", "partial"] | None
    order: Literal["strict", "any"] | None
    repair: RepairName | Sequence[RepairName]
    threshold: float
    coverage: float
    instruction: str | None
    negatives: Sequence[str]
    baseline: str | None
    projection: float
    alpha: float
    shaping_weight: float
    reward_args: Mapping[str, Any] | None
    replace: bool
    terms: Sequence[str]
    weights: Mapping[str, float] | None
    gamma: float
    targets: Targets | None


def settings_keywords(settings: type) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Make a decorator for a function whose last parameter is `**keywords: Unpack[...]`.

    The decorator lists each keyword in the function's signature and under `Args`, with the default
    and the docstring of that field of `settings`. An unknown keyword raises an `InputError`.
    """

    def decorate(function: Callable[P, R]) -> Callable[P, R]:
        signature = inspect.signature(function)
        *parameters, keywords = signature.parameters.values()
        [typed_dict] = get_args(keywords.annotation)
        head, heading, tail = (inspect.getdoc(function) or "").partition(_RETURNS)
        for name, hint in get_type_hints(typed_dict).items():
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
