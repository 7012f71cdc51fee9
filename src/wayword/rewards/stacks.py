"""Read the raw observations and rewards from beneath a learner's wrappers.

A *stack* is an environment with its wrappers, each of which is a *layer*. A *batch* is a vector
environment.

A normalisation wrapper clips its output, so its input cannot be recovered afterwards. The input is
therefore recorded by a *hook*, which patches the `step` and `reset` methods of the layer below. An
extra wrapper would not do, because `sync_envs_normalization`, `set_attr` and `env.spec` would all
notice it.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal, TypeVar

from gymnasium import Env
from gymnasium.envs.registration import EnvSpec

from wayword.common.errors import require
from wayword.common.objects import name_by_hash, name_of
from wayword.envs.batches import batch_spaces, is_batch
from wayword.envs.stacks import inner_attribute, innermost, is_a, layers
from wayword.envs.transitions import copy_data

T = TypeVar("T")

Normaliser = Literal["NormalizeObservation", "NormalizeReward"]

_STATISTICS = {"NormalizeObservation": "obs_rms", "NormalizeReward": "return_rms"}
"""For each normaliser, an attribute that reveals its presence inside a worker process."""


class StepHook:
    """Record the results of one Gymnasium layer's `step` and `reset`, without changing them.

    Attributes:
        observation: The observation from the latest step or reset.
        next_observation: The observation from the latest step.
        reward: The reward from the latest step.
    """

    def __init__(self, layer: Any) -> None:
        self.observation: Any = None
        self.next_observation: Any = None
        self.reward: Any = None
        layer.reset, layer.step = partial(self._reset, layer.reset), partial(self._step, layer.step)

    def _reset(self, reset: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        result = reset(*args, **kwargs)
        self.observation = copy_data(result[0])
        return result

    def _step(self, step: Callable[..., Any], action: Any) -> Any:
        result = step(action)
        self.observation = self.next_observation = copy_data(result[0])
        self.reward = copy_data(result[1])
        return result


def get_hook(layer: Any, hook_class: Callable[[Any], T]) -> T:
    """Return a layer's hook of the given class, and install it first if the layer has none."""
    hooks: dict[Any, T] = vars(layer).setdefault("_wayword_hooks", {})
    if hook_class not in hooks:
        hooks[hook_class] = hook_class(layer)
    return hooks[hook_class]


def require_environment(env: Any) -> None:
    """Raise an `InputError` unless `env` is an environment or a batch of environments."""
    require(
        isinstance(env, Env) or is_batch(env),
        "expected a Gymnasium environment, a vector environment or a Stable-Baselines3 VecEnv, "
        f"not a {type(env).__name__}",
    )


def insert_beneath(env: Any, classes: tuple[str, ...], wrap: Callable[[Any], Any]) -> Any:
    """Insert a wrapper beneath the innermost wrapper of these classes, or else around `env`."""
    outer = innermost(env, *classes)
    if outer is None:
        return wrap(env)
    attribute = inner_attribute(outer)
    setattr(outer, attribute, wrap(getattr(outer, attribute)))
    for layer in layers(env):
        if isinstance(layer, Env):
            vars(layer)["_cached_spec"] = None  # The cached spec lacks the new wrapper.
        if layer is outer:
            break
    return env


def hook_beneath(env: Any, normaliser: Normaliser) -> StepHook | None:
    """Return a hook on the input of a stack's innermost normaliser, or `None` if it has none."""
    wrapper = innermost(env, normaliser)
    return None if wrapper is None else get_hook(wrapper.env, StepHook)


def sub_envs(batch: Any) -> list[Any]:
    """Return the sub-environments of an unwrapped batch, or `[]` if they are in other processes."""
    return [env for env in getattr(batch, "envs", ()) if isinstance(env, Env)]


def sub_envs_have(batch: Any, normaliser: Normaliser) -> bool:
    """Return whether any sub-environment of an unwrapped batch has its own normaliser."""
    if is_a(batch, "AsyncVectorEnv", "SubprocVecEnv"):
        call_in_workers = getattr(batch, "env_method", None) or batch.call
        return any(call_in_workers("has_wrapper_attr", _STATISTICS[normaliser]))
    return any(is_a(layer, normaliser) for env in sub_envs(batch) for layer in layers(env))


def hooks_in_sub_envs(batch: Any, normaliser: Normaliser) -> list[StepHook]:
    """Return a hook beneath each sub-environment's normaliser, or `[]` if none has one."""
    if not sub_envs_have(batch, normaliser):
        return []
    hooks = [hook_beneath(env, normaliser) or get_hook(env, StepHook) for env in sub_envs(batch)]
    require(
        hooks,
        f"each worker process has a {normaliser} of its own, which hides its environment's raw "
        "values; call add_reward or Watch on each environment, in the function that makes it, or "
        "normalise the whole batch",
    )
    return hooks


def name_of_task(task: Any) -> Any:
    """Return a stable name for a task.

    A batch changes as it is stepped, so its name comes from its spaces, wrappers and specs.
    """
    if not is_batch(task):
        return name_of(task)
    stack = layers(task)
    sub_env_stacks = [layers(env) for env in sub_envs(stack[-1])]
    specs = stack[-1].get_attr("spec") if hasattr(stack[-1], "get_attr") else [task.spec]
    spec_summaries = [
        (s.id, s.kwargs, s.max_episode_steps) if isinstance(s, EnvSpec) else s for s in specs
    ]
    classes = [[type(layer) for layer in each] for each in (stack, *sub_env_stacks)]
    return name_by_hash(task, (repr(batch_spaces(task, "the task")), classes, spec_summaries))
