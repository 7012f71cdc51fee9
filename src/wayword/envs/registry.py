"""Look up a task by its name. Each *family* is a class that loads all tasks of one kind."""

from wayword.common.errors import InputError, join_first, require
from wayword.common.registry import Registry
from wayword.envs.protocol import Environment, EnvOptions

ENVIRONMENTS: Registry[type[Environment]] = Registry(
    {
        "babyai": "wayword.envs.babyai.family:BabyAI",
        "gym": "wayword.envs.gym_families:Registered",
        "gallery": "wayword.envs.gallery.family:Gallery",
        "instructed": "wayword.envs.instructed.family:Instructed",
        "plugin": "wayword.envs.gym_families:Plugin",
        "montezuma": "wayword.envs.montezuma.family:Rooms",
    }
)
"""A task belongs to the first family whose `claims` method accepts the task's name."""

RECORDED = ("montezuma/a1", "montezuma/a2", "montezuma/b3")
"""The tasks for which Huang et al. (2023) recorded a player's actions for the agent to match."""


def has_recorded_targets(name: str) -> bool:
    """Return whether a task accepts `--targets recorded`."""
    return name.lower() in RECORDED


def family_of(name: str) -> type[Environment]:
    """Return the family that a task's name belongs to."""
    for family in ENVIRONMENTS.values():
        if family.claims(name):
            return family
    *others, last = (family.usage for family in ENVIRONMENTS.values() if family.usage)
    raise InputError(f"{name}: no such task or file; a task is {', '.join(others)}, {last}")


def load_environment(options: EnvOptions) -> Environment:
    """Load a task by its name, and refuse any option that its family does not support."""
    require(
        options.targets == "written" or has_recorded_targets(options.name),
        f"{options.name} has no recorded targets; only the rooms {join_first(RECORDED)} have",
    )
    environment = family_of(options.name)(options)
    for option, flag, is_given in (
        ("obs", "--obs pixels", options.obs == "pixels"),
        ("coarse", "--coarse", options.coarse),
        ("shuffle_instructions", "--shuffle-instructions", options.shuffle_instructions),
        ("max_steps", "--max-steps", options.max_steps),
        ("env_args", "--env-args", options.env_args),
    ):
        require(
            option in environment.supported_options or not is_given,
            f"{flag} does not apply to the task {options.name}",
        )
    return environment
