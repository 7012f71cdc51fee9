"""An environment and its instruction, as a Python object or as a task file that names an `env`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from pathlib import Path
from typing import Any

from wayword.common.errors import InputError, require
from wayword.common.objects import replace_objects_with_names
from wayword.common.runs.arguments import checked_arguments
from wayword.common.storage.formats import check_version
from wayword.common.storage.records import Record
from wayword.common.storage.toml import read_toml
from wayword.envs.protocol import Coarse
from wayword.envs.task_files import MAX_STEPS, TASK_FORMAT, check_formula, entries_of

Predicate = str | Callable[[Any, Any, Any, Any], Any]


@dataclass(frozen=True)
class Sentence:
    """One step of an instruction, with a state constraint, an action constraint or both.

    Attributes:
        text: The sentence's text.
        when: The state constraint. It is a key of `info` that is true when the step is met, or a
            function `(observation, action, next_observation, info) -> bool`. A function can also be
            given by name, as `module:function`.
        actions: The action constraint: the agent must take one of these discrete actions.
    """

    text: str
    when: Predicate | None = None
    actions: Sequence[int] = ()

    def __post_init__(self) -> None:
        require(isinstance(self.text, str) and self.text.strip(), "the 'sentence' is empty")
        actions = [self.actions] if isinstance(self.actions, Integral | str) else self.actions
        require(
            all(isinstance(a, Integral) and not isinstance(a, bool) for a in actions),
            f"'actions' should be a list of indices, such as [0, 2], not {self.actions!r}",
        )
        object.__setattr__(self, "actions", tuple(sorted({int(a) for a in actions})))
        require(self.when is not None or self.actions, "a step needs 'when', 'actions' or both")
        _check_predicate("when", self.when)
        replace_objects_with_names(self, "when")


@dataclass(frozen=True)
class TaskSpec:
    """An environment with your own instruction. You can pass it in place of a task's name.

    Attributes:
        env: A class or a function that makes a Gymnasium environment, or a task's name.
        steps: A list of the sentences in order. If `formula` is set, it is instead a dictionary
            from each event's name to its sentence.
        success: The success test, as `--success` takes it. The default is the environment's
            `info["success"]` or `info["is_success"]`.
        formula: A temporal formula over the steps, in place of their order.
        env_args: Keyword arguments for `env`.
    """

    env: str | Callable[..., Any]
    steps: Sequence[Sentence] | Mapping[str, Sentence]
    success: Predicate | None = None
    formula: str | None = None
    env_args: Mapping[str, Any] | None = None

    def __post_init__(self) -> None:
        require(
            isinstance(self.env, str) or callable(self.env),
            "a task's env is a class or a function that makes an environment, or a task's name; "
            f"not a {type(self.env).__name__}",
        )
        require(
            isinstance(self.steps, Mapping if self.formula else Sequence)
            and all(isinstance(step, Sentence) for step in self.sentences),
            "a task's steps are a list of Sentence, or with a formula a dictionary of them",
        )
        require(0 < len(self.steps) <= MAX_STEPS, f"a task has from 1 to {MAX_STEPS} steps")
        if self.formula:
            check_formula(self.formula, self.events)
        _check_predicate("success", self.success)
        object.__setattr__(self, "env_args", checked_arguments("env_args", self.env_args))
        replace_objects_with_names(self, "env", "success")

    @property
    def sentences(self) -> tuple[Sentence, ...]:
        """The sentences as a tuple, whether `steps` is a list or a dictionary."""
        return tuple(self.steps.values() if isinstance(self.steps, Mapping) else self.steps)

    @property
    def events(self) -> tuple[str, ...]:
        """The name by which a formula refers to each step."""
        if isinstance(self.steps, Mapping):
            return tuple(self.steps)
        return tuple(f"step {number}" for number in range(1, len(self.steps) + 1))


def coarsen(spec: TaskSpec, how: Coarse) -> TaskSpec:
    """Return a less detailed instruction.

    `skip-steps` keeps every other step, counting back from the last, and `drop-actions` removes the
    action constraints.
    """
    if how == "skip-steps":
        require(spec.formula is None, "a formula's events cannot be skipped")
        return replace(spec, steps=tuple(reversed(spec.sentences[::-2])))
    for step in spec.sentences:
        require(step.when, f"without its actions, nothing is left of {step.text!r}")
    steps = [replace(step, actions=()) for step in spec.sentences]
    steps_by_event = dict(zip(spec.events, steps, strict=True))
    return replace(spec, steps=steps_by_event if spec.formula else steps)


def read_spec(path: Path) -> TaskSpec:
    """Read and check a task file that names an `env`."""
    file = read_toml(path)
    if "room" in file:
        raise file.error("give either a 'room' or an 'env'")
    file.allow_only(["format", "env", "env_args", "success", "steps", "formula", "events"])
    check_version(path, "task", file.fields.get("format", TASK_FORMAT), TASK_FORMAT)
    entries, formula = entries_of(file, ["sentence", "when", "actions"])
    steps = {name: _sentence(entry) for name, entry in entries.items()}
    env = file.text("env")
    success = file.text("success") if "success" in file else None
    env = str(path.parent / env) if (path.parent / env).is_file() else env
    try:
        ordered = steps if formula else list(steps.values())
        return TaskSpec(env, ordered, success, formula, file.fields.get("env_args"))
    except InputError as error:
        raise file.error(str(error)) from None


def _sentence(entry: Record) -> Sentence:
    text = entry.text("sentence")
    when = entry.text("when") if "when" in entry else None
    actions = entry.items("actions") if "actions" in entry else ()
    try:
        return Sentence(text, when, actions)
    except InputError as error:
        raise entry.error(str(error)) from None


def _check_predicate(name: str, predicate: object) -> None:
    require(
        predicate is None or (isinstance(predicate, str) and predicate) or callable(predicate),
        f"{name!r} is a key of info, or a function (observation, action, next_observation, info); "
        f"not {predicate!r}",
    )
