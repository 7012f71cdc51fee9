"""The audit's interface for a policy, and the policies that need no search."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, cycle
from random import Random
from typing import Any, Protocol, runtime_checkable

from wayword.common.errors import InputError, require, user_code_error
from wayword.common.plugins import find_plugin, is_plugin
from wayword.envs.actions import Action, Actions
from wayword.envs.progress import Progress
from wayword.envs.transitions import copy_data


class View(Protocol):
    """What a policy may look at in a single environment, or in one row of a batch.

    Attributes:
        progress: The tracker of which step of the instruction has been reached, or `None`.
    """

    actions: Actions
    observation: Any
    info: Mapping[str, Any]
    progress: Progress | None


Actor = Callable[[], Action]
"""A function that returns the action for the environment's current state, during one episode."""


class Policy(Protocol):
    """A policy, which makes a new `Actor` for each episode."""

    def begin(self, env: View, seed: int) -> Actor:
        """Return the actor for an episode that has just been reset with this seed."""


@runtime_checkable
class ValuedPolicy(Policy, Protocol):
    """A policy with a value function, such as one found by value iteration."""

    def value(self) -> float | None:
        """Return the value of the environment's current state, or `None` if it is unknown."""


@dataclass(frozen=True)
class Plan:
    """An open-loop policy, which plays `actions` and then repeats the actions in `cycle` for ever.

    If `cycle` is empty, the last of `actions` is repeated.
    """

    actions: Sequence[Action]
    cycle: Sequence[Action] = ()

    def begin(self, env: View, seed: int) -> Actor:
        rest = self.cycle or self.actions[-1:] or [env.actions.sample(Random(seed), env.info)]
        return chain(self.actions, cycle(rest)).__next__


@dataclass(frozen=True)
class RandomPolicy:
    """Takes uniformly random actions, but repeats its last action with some probability."""

    repeat_probability: float = 0.0

    def begin(self, env: View, seed: int) -> Actor:
        """Return an actor whose random actions are determined by the seed."""
        random, held = Random(f"policy {seed}"), list[Action]()

        def act() -> Action:
            if not held or env.actions.is_text or random.random() >= self.repeat_probability:
                held[:] = [env.actions.sample(random, env.info)]
            return held[0]

        return act


@dataclass(frozen=True)
class Recorded:
    """Records each observation with the action that `policy` chooses, for imitation learning.

    If a `student` is given, the student's action is the one that is executed, as in DAgger.
    """

    policy: Policy
    student: Policy | None = None
    steps: list[tuple[Any, Action]] = field(default_factory=list)

    def begin(self, env: View, seed: int) -> Actor:
        """Return an actor that appends `(observation, action of policy)` to `steps` as it acts."""
        teacher = self.policy.begin(env, seed)
        student = self.student.begin(env, seed) if self.student else None

        def act() -> Action:
            self.steps.append((copy_data(env.observation), action := teacher()))
            return student() if student else action

        return act


class UsersPolicy:
    """Adapts a user's policy: a function of the observation, or an object with `predict`.

    Args:
        policy: The user's policy, or a class to instantiate.
        may_hold_env: Whether the policy might read the audited environment object directly. Such a
            policy cannot be sent to a worker process, where it would read a copy of the environment
            that is never stepped.

    Attributes:
        sees_progress: Whether the policy was trained by wayword's reward shaping, and must be told
            which step of the instruction it has reached.
    """

    def __init__(self, policy: Any, may_hold_env: bool = False) -> None:
        if isinstance(policy, type):
            try:
                policy = policy()
            except Exception as error:
                raise user_code_error("making the policy", error) from error
        self.policy, self.sees_progress = policy, getattr(policy, "sees_progress", False) is True
        require(
            callable(policy) or hasattr(policy, "predict") or self.sees_progress,
            f"a policy is a callable or has `predict`; a {type(policy).__name__} is neither",
        )
        self._is_local = may_hold_env and not hasattr(policy, "predict")

    def __reduce__(self) -> tuple[Any, ...]:
        if self._is_local:
            raise TypeError("this policy stays with its environment")
        return UsersPolicy, (self.policy,)

    def begin(self, env: View, seed: int) -> Actor:
        policy = self.policy

        def act() -> Action:
            try:
                if self.sees_progress and env.progress:
                    action = policy.act(env.observation, env.progress.current[0], greedy=True)
                elif hasattr(policy, "predict"):
                    action = policy.predict(env.observation, deterministic=True)[0]
                else:
                    action = policy(env.observation)
                return env.actions.read(action)
            except Exception as error:
                raise InputError(f"the policy failed ({type(error).__name__}: {error})") from error

        return act


def users_policies(given: Any, may_hold_env: bool) -> list[UsersPolicy]:
    """Return the policies in a user's argument: `None`, a policy, a `module:object`, or a list."""
    if isinstance(given, list | tuple):
        return [policy for each in given for policy in users_policies(each, may_hold_env)]
    if isinstance(given, str):
        require(
            is_plugin(given),
            f"{given}: a policy is module:object, or a shaping run's folder. Load any other "
            "checkpoint in a module of your own; in Python, give wayword.load(folder) for a run",
        )
        return users_policies(find_plugin(given), may_hold_env)
    return [] if given is None else [UsersPolicy(given, may_hold_env)]
