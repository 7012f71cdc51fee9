"""Walk a stack of Gymnasium or Stable-Baselines3 wrappers.

Wrappers are recognised by their class names. Gymnasium gives its single and vector wrappers the
same names, and importing the Stable-Baselines3 classes would load torch.
"""

from typing import Any

VEC_ENV_CLASSES = "VecEnv", "VecEnvProxy"

_INNER_ATTRIBUTES = {
    "Wrapper": "env",
    "VectorWrapper": "env",
    "VecEnvWrapper": "venv",
    "VecEnvProxy": "inner",
}


def is_a(layer: Any, *classes: str) -> bool:
    """Return whether an object's class, or one of its base classes, has one of these names."""
    return any(kind.__name__ in classes for kind in type(layer).__mro__)


def inner_attribute(layer: Any) -> str:
    """Return the attribute in which a wrapper holds the next layer, or `""` for a non-wrapper."""
    return next((name for kind, name in _INNER_ATTRIBUTES.items() if is_a(layer, kind)), "")


def layers(env: Any) -> list[Any]:
    """Return an environment's layers, from the outermost wrapper to the base environment.

    The list stops at an adapter between Gymnasium and Stable-Baselines3, and omits what it wraps.
    """
    attribute = inner_attribute(env)
    interface = ("Env", "VectorEnv") if attribute == "env" else VEC_ENV_CLASSES
    inner = getattr(env, attribute, None) if attribute else None
    return [env, *layers(inner)] if is_a(inner, *interface) else [env]


def innermost(env: Any, *classes: str) -> Any:
    """Return the innermost wrapper whose class has one of these names, or `None`."""
    return next((layer for layer in reversed(layers(env)[:-1]) if is_a(layer, *classes)), None)
