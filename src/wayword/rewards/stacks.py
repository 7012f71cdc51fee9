"""Look beneath the wrappers that prepare an environment for a learner.

What a normaliser has clipped cannot be worked out again from its output. So it is recorded where it
is made, by a *tap* on that layer's methods. A tap is no wrapper, since `sync_envs_normalization`,
`set_attr` and `env.spec` would all notice one more.

Wrappers are known by the names of their classes. Gymnasium gives those for one environment and for
a batch the same names, and importing Stable-Baselines3 would load torch.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal, TypeVar

from gymnasium import Env
from gymnasium.envs.registration import EnvSpec

from wayword.common.errors import require
from wayword.common.objects import name_by, name_of
from wayword.envs.batches import batch_spaces, is_batch
from wayword.envs.transitions import kept

T = TypeVar("T")

Normaliser = Literal["NormalizeObservation", "NormalizeReward"]

_STATISTICS = {"NormalizeObservation": "obs_rms", "NormalizeReward": "return_rms"}
"""The attribute by which each normaliser is found in a worker process."""

_VEC_ENVS = "VecEnv", "VecEnvProxy"

_LINKS = {"Wrapper": "env", "VectorWrapper": "env", "VecEnvWrapper": "venv", "VecEnvProxy": "inner"}
"""The attribute in which each kind of wrapper holds the next layer."""


class Tap:
    """Record what one layer of a Gymnasium stack gives, and change nothing.

    Attributes:
        observation: That of the latest step or reset.
        next_observation: That of the latest step.
        reward: That of the latest step.
    """

    def __init__(self, layer: Any) -> None:
        self.observation: Any = None
        self.next_observation: Any = None
        self.reward: Any = None
        layer.reset, layer.step = partial(self._reset, layer.reset), partial(self._step, layer.step)

    def _reset(self, reset: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        result = reset(*args, **kwargs)
        self.observation = kept(result[0])
        return result

    def _step(self, step: Callable[..., Any], action: Any) -> Any:
        result = step(action)
        self.observation = self.next_observation = kept(result[0])
        self.reward = kept(result[1])
        return result


def tapped(layer: Any, kind: Callable[[Any], T]) -> T:
    """The layer's tap of this kind. It has at most one, which all who follow it share."""
    taps: dict[Any, T] = vars(layer).setdefault("_wayword_taps", {})
    if kind not in taps:
        taps[kind] = kind(layer)
    return taps[kind]


def is_a(layer: Any, *classes: str) -> bool:
    """Whether the layer is of a class with one of these names, or of a subclass."""
    return any(kind.__name__ in classes for kind in type(layer).__mro__)


def require_environment(env: Any) -> None:
    """Refuse what is no environment, single or batched."""
    require(
        isinstance(env, Env) or is_batch(env),
        "expected a Gymnasium environment, a vector environment or a Stable-Baselines3 VecEnv, "
        f"not a {type(env).__name__}",
    )


def layers(env: Any) -> list[Any]:
    """The stack from the outside in. An adapter to another interface counts as its last layer."""
    link = _link(env)
    interface = ("Env", "VectorEnv") if link == "env" else _VEC_ENVS
    inner = getattr(env, link, None) if link else None
    return [env, *layers(inner)] if is_a(inner, *interface) else [env]


def insert_beneath(env: Any, classes: tuple[str, ...], wrap: Callable[[Any], Any]) -> Any:
    """Wrap what lies beneath the innermost wrapper of these classes, or else the whole stack."""
    stack = layers(env)[:-1]
    found = [depth for depth, layer in enumerate(stack) if is_a(layer, *classes)]
    if not found:
        return wrap(env)
    holder, link = stack[found[-1]], _link(stack[found[-1]])
    setattr(holder, link, wrap(getattr(holder, link)))
    for layer in stack[: found[-1] + 1]:
        if isinstance(layer, Env):
            vars(layer)["_cached_spec"] = None
    return env


def tap_beneath(env: Any, normaliser: Normaliser) -> Tap | None:
    """A tap on what the innermost such wrapper of a Gymnasium stack is given, if there is one."""
    found = [layer for layer in layers(env) if is_a(layer, normaliser)]
    return tapped(found[-1].env, Tap) if found else None


def copies_of(batch: Any) -> list[Any]:
    """The environments of an unwrapped batch, if they are in this process."""
    return [env for env in getattr(batch, "envs", ()) if isinstance(env, Env)]


def copies_have(batch: Any, normaliser: Normaliser) -> bool:
    """Whether any environment of an unwrapped batch has a normaliser of its own."""
    if is_a(batch, "AsyncVectorEnv", "SubprocVecEnv"):
        ask = getattr(batch, "env_method", None) or batch.call
        return any(ask("has_wrapper_attr", _STATISTICS[normaliser]))
    return any(is_a(layer, normaliser) for env in copies_of(batch) for layer in layers(env))


def taps_in_copies(batch: Any, normaliser: Normaliser) -> list[Tap]:
    """A tap beneath each environment's own normaliser, or none if they have no such wrapper."""
    if not copies_have(batch, normaliser):
        return []
    taps = [tap_beneath(env, normaliser) or tapped(env, Tap) for env in copies_of(batch)]
    require(
        taps,
        f"each worker process has a {normaliser} of its own, which hides what its environment "
        "gave; call add_reward or Watch on each environment, in the function that makes it, or "
        "normalise the whole batch",
    )
    return taps


def name_of_task(task: Any) -> Any:
    """`name_of` a task. A batch changes as it is stepped, so it is named by how it was made."""
    if not is_batch(task):
        return name_of(task)
    stack = layers(task)
    copies = [layers(env) for env in copies_of(stack[-1])]
    specs = stack[-1].get_attr("spec") if hasattr(stack[-1], "get_attr") else [task.spec]
    made = [(s.id, s.kwargs, s.max_episode_steps) if isinstance(s, EnvSpec) else s for s in specs]
    classes = [[type(layer) for layer in each] for each in (stack, *copies)]
    return name_by(task, (repr(batch_spaces(task, "the task")), classes, made))


def _link(layer: Any) -> str:
    return next((link for name, link in _LINKS.items() if is_a(layer, name)), "")
