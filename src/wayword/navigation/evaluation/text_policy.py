"""Make a policy from a function that reads text, such as a call to a language model."""

import inspect
import reprlib
import threading
import time
from asyncio import CancelledError
from collections import Counter
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from functools import partial
from itertools import groupby
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from wayword.common.arrays import Floats
from wayword.common.errors import InputError, require
from wayword.common.runs.progress import note
from wayword.common.storage.fingerprints import fingerprint
from wayword.navigation.buildings.observation import STOP, Observation
from wayword.navigation.evaluation.answers import FAILURES, Answer, Answers, hash_constants
from wayword.navigation.evaluation.calls import call_with_timeout
from wayword.navigation.evaluation.options import (
    Option,
    describe_options,
    describe_surroundings,
    parse_answer,
)

TIMEOUT_SECONDS = 300.0

_MAX_FAILURES_IN_A_ROW = 10
"""This many consecutive failures show a broken policy or server. If a fifth of the calls fail at
random, such a streak occurs once in ten million calls."""

_SECONDS_BETWEEN_NOTES = 10.0
_MAX_CAUSE_LENGTH = 1000

_REVISIT_PENALTY = 4
"""A move that the answer does not name gets the logit `-abs(turn)`, minus this penalty if it leads
to a visited place. The penalty exceeds the largest turn, π, so an unvisited place always wins."""


class _Question(NamedTuple):
    """The arguments of one call to the user's function."""

    instruction: str
    history: tuple[Option, ...]
    candidates: tuple[Option, ...]
    surroundings: dict[str, str]

    def key(self) -> str:
        """Return the hash under which the answer is cached."""
        return fingerprint(*self)


class TextPolicy:
    """Make a `Policy` of `function(instruction, history, candidates) -> choice`.

    `candidates` lists the moves that the agent can make, and `history` lists the moves that it has
    made. Each move is an `Option`, a sentence that describes it. The choice is a candidate, a
    candidate's index, or `"stop"`. It may also be a list of choices, best first. If the function
    has a parameter `surroundings`, it is also given the caption in each direction, as a dictionary.

    The function is never called twice with the same arguments, even when an episode is rolled out
    under several sets of rules. A call that raises, times out or names no candidate counts as a
    stop, but ten failures in a row raise an `InputError`. If the rules forbid every action that the
    function named, the agent takes the straightest move, to an unvisited place if there is one.

    Args:
        function: A plain function, which runs in a separate thread, or an `async` function.
        workers: The most calls that run at once.
        timeout: The seconds after which a call counts as failed. An `async` call is cancelled, but
            a plain function keeps running in its thread.
        answers: A file that keeps each answer as it comes, from which a later evaluation resumes.
        retry_failed: Repeat the calls whose stored answers are failures.
        identity: JSON values that distinguish this policy's answers from another's. The default is
            the function's name and source code, and the strings that it uses, such as a model's
            name or a prompt.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        *,
        workers: int = 1,
        timeout: float = TIMEOUT_SECONDS,
        answers: str | PathLike[str] | None = None,
        retry_failed: bool = False,
        identity: Mapping[str, Any] | None = None,
    ) -> None:
        require(1 <= workers <= 1024, f"workers must be from 1 to 1024, not {workers}")
        require(0 < timeout <= 1e6, f"the timeout must be above 0 and at most 1e6 s, not {timeout}")
        self._name = getattr(function, "__qualname__", type(function).__qualname__)
        signature = inspect.signature(function)
        self._takes_surroundings = "surroundings" in signature.parameters
        keywords: dict[str, Any] = {"surroundings": {}} if self._takes_surroundings else {}
        try:
            signature.bind("", [], [], **keywords)
        except TypeError as error:
            raise InputError(
                f"{self._name}: a text policy takes (instruction, history, candidates); {error}"
            ) from None
        self._function, self._workers, self._timeout = function, workers, timeout
        file = None if answers is None else Path(answers)
        self.answers = Answers(file, identity or {"name": self._name}, retry_failed)
        if file and not identity:
            self.answers.check_constants(hash_constants(function), allow_change=retry_failed)
        self._used_answers: dict[str, Answer] = {}
        self._asked_since_success: list[tuple[int, str]] = []  # (episode, question key) pairs.
        self._seen_episodes: set[int] = set()
        self._first_stop_answers: dict[int, Answer] = {}
        self._last_note_time = time.monotonic()

    def __call__(
        self, observation: Observation, memory: list[_Question] | None, token: Floats
    ) -> tuple[Floats, list[_Question]]:
        """Call the function for each unfinished episode, and return its choices as logits.

        Args:
            observation: What `B` agents observe.
            memory: The memory that the previous call returned, or `None` on the first step.
            token: The reward token, which the function is not given.
        """
        if (loaded := len(self.answers.loaded_keys)) and not self._seen_episodes:
            note(f"{self.answers.path}: going on from {loaded} stored answers")
        questions, keys, episodes = list(memory or []), {}, observation.episode.tolist()
        ended = np.zeros(len(token), bool) if observation.ended is None else observation.ended
        for row, instruction in enumerate(observation.instructions):
            if memory is None:
                questions.append(_Question(instruction, (), (), {}))
            if ended[row]:
                continue
            last_question, action = questions[row], observation.walk.action[row]
            last_move = () if action == STOP else last_question.candidates[action - 1 : action]
            history, options = last_question.history + last_move, describe_options(observation, row)
            around = describe_surroundings(observation, row) if self._takes_surroundings else {}
            questions[row] = _Question(instruction, history, tuple(options), around)
            keys[row] = questions[row].key()
        self._seen_episodes.update(episodes)
        asked = self._asked_since_success
        asked += [(episodes[row], key) for row, key in keys.items()]
        self._stop_if_broken()
        cached = self.answers.by_key
        self._ask_all({key: questions[row] for row, key in keys.items() if key not in cached})
        successes = [index for index, (_, key) in enumerate(asked) if not self._has_failed(key)]
        del asked[: max(successes, default=0)]

        # Moves that the answer does not name get negative logits, and so are only a fallback.
        logits = np.full((len(token), 1 + observation.valid.shape[1]), -np.inf)
        logits[:, 1:] = -np.abs(observation.turn) - _REVISIT_PENALTY * observation.visited
        for row, key in keys.items():
            answer = self._used_answers[key] = cached[key]
            ranked = list(answer.actions or [STOP])
            logits[row, ranked] = np.arange(len(ranked), 0, -1)
            if ranked[0] == STOP:
                self._first_stop_answers.setdefault(episodes[row], answer)
        return logits, questions

    def tally(self) -> dict[str, Any]:
        """Count the `answers` used, the `stored` answers among them, and the `calls` made.

        `failed` counts the failed answers, which are also counted by kind, and `first_failure`
        gives the cause of the first. `episodes_failed` counts the episodes whose first stop was
        caused by a failed call.
        """
        failed = [answer for answer in self._used_answers.values() if answer.failure]
        kinds = Counter(answer.failure for answer in failed)
        return {
            "answers": len(self._used_answers),
            "stored": len(self._used_answers.keys() & self.answers.loaded_keys),
            "calls": len(self.answers.by_key) - len(self.answers.loaded_keys),
            "failed": len(failed),
            **{kind: kinds[kind] for kind in FAILURES},
            "episodes_failed": sum(
                bool(answer.failure) for answer in self._first_stop_answers.values()
            ),
            "first_failure": failed[0].cause if failed else None,
        }

    def _has_failed(self, key: str) -> bool:
        return key in self.answers.by_key and bool(self.answers.by_key[key].failure)

    def _stop_if_broken(self) -> None:
        """Raise `InputError` on a long streak of failures, unless only a few episodes cause it.

        The streak is counted in the order of the questions, including stored answers, so neither
        the number of workers nor a restart changes the count.
        """
        min_episodes = min(_MAX_FAILURES_IN_A_ROW, len(self._seen_episodes) // 2 + 1)
        streaks = groupby(self._asked_since_success, lambda pair: self._has_failed(pair[1]))
        for have_failed, streak in streaks:
            episodes, keys = zip(*streak, strict=True)
            is_long = len(keys) >= _MAX_FAILURES_IN_A_ROW and len(set(episodes)) >= min_episodes
            if have_failed and is_long:
                raise InputError(
                    f"{self._name}: stopped after {len(keys)} failed answers in a row; the last "
                    f"time, {self.answers.by_key[keys[-1]].cause}; once that is fixed, "
                    "--retry-failed asks again"
                )

    def _ask_all(self, questions: Mapping[str, _Question]) -> None:
        aborted = threading.Event()

        def ask(key: str) -> None:
            if not aborted.is_set():
                try:
                    self.answers.add(key, self._call_function(questions[key]))
                    if self._has_failed(key):
                        self._stop_if_broken()
                except BaseException:
                    aborted.set()
                    raise

        # Leaving the pool waits for the calls under way, so Ctrl-C wastes none of them.
        with ThreadPoolExecutor(self._workers) as pool:
            try:
                for done in as_completed([pool.submit(ask, key) for key in questions]):
                    done.result()
                    if time.monotonic() - self._last_note_time > _SECONDS_BETWEEN_NOTES:
                        note(f"{self._name}: {len(self.answers.by_key)} answers so far")
                        self._last_note_time = time.monotonic()
            finally:
                aborted.set()

    def _call_function(self, question: _Question) -> Answer:
        instruction, history, candidates, surroundings = question
        call = partial(self._function, instruction, list(history), list(candidates))
        if self._takes_surroundings:
            call = partial(call, surroundings=surroundings)
        if (outcome := call_with_timeout(call, self._timeout)) is None:
            return Answer((), "timed_out", f"it gave no answer within {self._timeout:g} s")
        if isinstance(error := outcome.exception(), Exception | CancelledError):
            kind = "timed_out" if isinstance(error, TimeoutError) else "raised"
            cause = f"it raised {type(error).__name__}: {error}"
            return Answer((), kind, cause[:_MAX_CAUSE_LENGTH])
        if actions := parse_answer(outcome.result(), candidates):
            return Answer(actions)
        returned = reprlib.repr(outcome.result())
        return Answer((), "no_candidate", f"it gave {returned}, with {len(candidates)} candidates")
