"""Save a text policy's answers as they arrive, and check that saved answers are still valid.

A text policy is a user's function, often a call to a language model, that picks a move from a
description in words. A question is the arguments of one call, and an answer is its result.
"""

import inspect
import json
import threading
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from wayword.common.errors import InputError, join_first, require, warn
from wayword.common.storage.atomic import write_json, writing
from wayword.common.storage.fingerprints import fingerprint
from wayword.common.storage.formats import check_version

ANSWERS_FORMAT = 1

FAILURES = ("raised", "timed_out", "no_candidate")

_HASH_DIGITS = 8
"""The number of digits that are kept of each hash in `hash_constants`. They are enough to detect a
change, and are kept few because a hashed string may be an API key."""


class Answer(NamedTuple):
    """The actions that one call chose, best first.

    For a failed call, `failure` is one of `FAILURES`, and `cause` describes what went wrong.
    """

    actions: tuple[int, ...]
    failure: str = ""
    cause: str = ""


class Answers:
    """A cache of answers, keyed by a hash of the question. Each answer is saved as it arrives.

    Args:
        path: A JSON Lines file whose first line identifies the policy, or `None` to save nothing.
        policy: JSON values that distinguish the policy from any other.
        retry_failed: Forget the failures that the file holds.

    Attributes:
        by_key: Every answer, whether it was loaded from the file or is new.
        loaded_keys: The keys of the answers that were loaded from the file.
        finished_ids: The episodes that were already scored with these answers, or `None` if the
            file does not record them.
    """

    def __init__(self, path: Path | None, policy: Mapping[str, Any], retry_failed: bool) -> None:
        self.path, self._lock = path, threading.Lock()
        self._header = {"format": ANSWERS_FORMAT, "answers_of": policy}
        self.by_key: dict[str, Answer] = {}
        self.finished_ids: set[str] | None = set()
        self._constants: dict[str, str] = {}
        self._unwritten: list[dict[str, Any]] = []
        if path and path.exists() and path.stat().st_size:
            self._read(path)
        if retry_failed:
            self.by_key = {key: kept for key, kept in self.by_key.items() if not kept.failure}
        self.loaded_keys = frozenset(self.by_key)

    def check_constants(self, current: Mapping[str, str], allow_change: bool) -> None:
        """Refuse the stored answers if the policy's code or strings have since changed.

        `current` is the result of `hash_constants`. With `allow_change`, a change only warns.
        """
        saved = self._constants
        changed = [name for name in saved | dict(current) if saved.get(name) != current.get(name)]
        if saved and changed and self.loaded_keys:
            cause = f"{self.path}: the policy's {join_first(changed)} changed since it gave these"
            require(
                allow_change,
                f"{cause} answers; choose another --out, or, if it would still answer the same, "
                "go on with --retry-failed",
            )
            warn(f"{cause} {len(self.loaded_keys)} answers, which are kept as you asked")
        self._unwritten = [{"constants": dict(current)}]

    def add(self, key: str, answer: Answer) -> None:
        """Store an answer. This method is thread-safe."""
        with self._lock:
            self.by_key[key] = answer
            self._append({"question": key, **answer._asdict()})

    def finish(self, ids: Collection[str]) -> None:
        """Record that a result was written for these episodes."""
        self._append({"finished": list(ids)})

    def _append(self, row: dict[str, Any]) -> None:
        if self.path is None:
            return
        if not self.path.exists() or not self.path.stat().st_size:
            write_json(self.path, self._header | {"finished": []})
        rows, self._unwritten = [*self._unwritten, row], []
        # The line break comes first, to end any line that a killed process left unfinished.
        with writing(self.path), self.path.open("a", encoding="utf-8") as file:
            file.writelines("\n" + json.dumps(each) for each in rows)

    def _read(self, path: Path) -> None:
        with path.open("rb") as file:
            try:
                header = json.loads(file.readline(2**20))
                version, policy = header["format"], header["answers_of"]
            except (ValueError, TypeError, KeyError):
                raise InputError(
                    f"{path}: already exists, and is not a file of answers; choose another name"
                ) from None
            check_version(path, "file of answers", version, ANSWERS_FORMAT)
            require(
                policy == json.loads(json.dumps(self._header["answers_of"])),
                f"{path}: holds the answers of another policy, or of this one before its module "
                "was edited; choose another --out",
            )
            self.finished_ids = set() if "finished" in header else None
            for line in file:
                with suppress(ValueError, TypeError, KeyError):
                    self._load_row(json.loads(line))

    def _load_row(self, row: dict[str, Any]) -> None:
        if "question" in row:
            actions = tuple(map(int, row["actions"]))
            self.by_key[row["question"]] = Answer(actions, row["failure"], row["cause"])
        if "constants" in row:
            self._constants = dict(row["constants"])
        if "finished" in row:
            self.finished_ids = {*(self.finished_ids or ()), *row["finished"]}


def hash_constants(policy: Callable[..., Any]) -> dict[str, str]:
    """Hash a policy's source code and each string that it holds, such as a model name or a prompt.

    The strings come from the policy's bound and default arguments, its attributes, the variables
    that it refers to, and the upper-case variables of its module. Anything that the policy reads
    during a call, such as a file, is not covered.
    """
    values: dict[str, Any] = {}
    while isinstance(policy, partial):
        values |= {f"argument {n}": value for n, value in enumerate(policy.args, start=1)}
        values |= policy.keywords
        policy = policy.func
    policy = inspect.unwrap(policy)
    values |= getattr(getattr(policy, "__self__", policy), "__dict__", {})
    function = policy if inspect.isroutine(policy) else type(policy).__call__
    with suppress(TypeError, ValueError, OSError):  # The source may not be available.
        closure = inspect.getclosurevars(function)
        module_constants = {k: v for k, v in function.__globals__.items() if k.isupper()}
        defaults = {name: p.default for name, p in inspect.signature(function).parameters.items()}
        values = {**module_constants, **closure.globals, **closure.nonlocals, **defaults, **values}
        values["source code"] = inspect.getsource(function)
    return {
        name: fingerprint(value)[:_HASH_DIGITS]
        for name, value in values.items()
        if isinstance(value, str) and not name.startswith("__")
    }
