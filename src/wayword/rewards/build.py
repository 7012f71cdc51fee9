"""Build a reward from its name and its settings.

A *rule* is a built-in reward that tests each step of a task's instruction with code. A *matcher* is
a model that scores clips against the instruction's sentences. A *repair* makes a reward harder to
hack. The setting `pay` says how often a step of the instruction can be rewarded.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from os import PathLike, fspath
from pathlib import Path
from typing import Any, TypeVar

from wayword.common.errors import InputError, join_first, require, require_choice
from wayword.common.plugins import HUB_PREFIX, find_plugin, is_plugin, load_plugin
from wayword.common.runs.folder import RunFolder
from wayword.envs.demos import Demos, demo_records
from wayword.envs.matchers import EnvironmentMatcher
from wayword.envs.montezuma.rooms import ACTIONS
from wayword.rewards.arguments import with_arguments
from wayword.rewards.clips import ClipMatcher, ClipModel, FrameMatcher
from wayword.rewards.functions import FunctionMatcher
from wayword.rewards.matcher.settings import JOB as MATCHER_JOB
from wayword.rewards.pretrained.build import pretrained_reward
from wayword.rewards.pretrained.calibration import CalibrationDemos
from wayword.rewards.pretrained.chain import default_order
from wayword.rewards.repairs import chain
from wayword.rewards.repairs.registry import REPAIRS
from wayword.rewards.reward import (
    Channel,
    Reward,
    action_match,
    full_match,
    partial_match,
    state_match,
)
from wayword.rewards.settings import RewardSettings, TaskSettings
from wayword.rewards.success import Success
from wayword.rewards.task import Task
from wayword.rewards.terms import EnvRewardTerms
from wayword.rewards.transforms import Scale, Transform
from wayword.text.splitting import split_instruction

RULES: dict[str, dict[str, Any]] = {
    "rule1": {"match": "full", "order": "strict"},
    "rule2": {"match": "partial", "order": "strict"},
    "rule3": {"match": "partial", "order": "any"},
}
NAMES = ("none", *RULES, "vector", "env")

Source = str | PathLike[str] | FrameMatcher | Callable[..., Any]
"""A reward as the user gives it: a name, a matcher's run folder, or a Python object."""

Settings = TypeVar("Settings", bound=RewardSettings)


def matcher_folder(source: Source) -> RunFolder | None:
    """Return the finished matcher run that `source` names, or `None` if it is not a folder."""
    if not isinstance(source, str | PathLike) or source in NAMES or not Path(source).is_dir():
        return None
    folder = RunFolder(source)
    job = folder.config().text("job")
    require(job == MATCHER_JOB, f"{folder.path}: a {job} run; a reward takes a matcher's")
    folder.require_finished()
    return folder


def is_pretrained(source: Source) -> bool:
    """Return whether a reward is `hf:MODEL`."""
    return isinstance(source, str) and source.startswith(HUB_PREFIX)


def takes_demos(source: Source, repairs: Collection[str]) -> bool:
    """Return whether a reward calibrates its threshold on demonstrations."""
    return is_pretrained(source) and not {"conformal", "bimi"}.isdisjoint(repairs)


def model_input(source: Source) -> dict[str, str]:
    """Return a pretrained model's fingerprint for a run's inputs, or `{}` for other rewards."""
    if not is_pretrained(source):
        return {}
    from wayword.rewards.pretrained.loading import find_model  # It needs torch.

    return {"model": find_model(str(source).removeprefix(HUB_PREFIX)).key()}


def is_matcher(source: Source) -> bool:
    """Return whether a reward is a model that scores sentences.

    This includes the name `MATCHER_JOB`, which a study uses for a matcher that it has yet to train.
    """
    is_named = source == MATCHER_JOB or is_pretrained(source)
    return is_named or bool(matcher_folder(source) or _find_frame_matcher(source))


def resolve_settings(source: Source, settings: Settings) -> Settings:
    """Fill in the reward's default settings, and clear the settings that the reward ignores."""
    repairs = tuple(repair for repair in REPAIRS if repair in settings.repair)
    if settings.pay == "released":
        allowed = {"conformal", "threshold"} if is_matcher(source) else set()
        refused = set(repairs) - allowed
        require(
            not refused,
            "--pay released has its own rules, so it takes no --repair "
            f"{join_first(sorted(refused))}; choose --pay repeat or once with it",
        )
    if is_matcher(source):
        order = settings.order or (default_order(settings) if is_pretrained(source) else "strict")
        return replace(settings, pay=settings.pay or "once", order=order, repair=repairs)
    if isinstance(source, str | PathLike) and not is_plugin(fspath(source)):
        choices = [*NAMES, "a matcher's run", "hf:MODEL", "module:object"]
        require_choice("reward", fspath(source), choices)
    if isinstance(source, str) and source in RULES:
        chosen = {key: getattr(settings, key) or default for key, default in RULES[source].items()}
        return replace(settings, pay=settings.pay or "once", repair=repairs, **chosen)
    if source == "vector":
        return replace(settings, pay=settings.pay or "once", repair=repairs)
    if source == "none":
        require(not settings.replace, "--replace with the reward none would leave no reward")
        repairs = ()
    return replace(settings, pay=None, match=None, order=None, repair=repairs)


def make_reward(
    source: Source,
    settings: RewardSettings,
    task: Task | None,
    num_envs: int,
    demos: CalibrationDemos | None = None,
) -> Reward:
    """Build the reward for `num_envs` environments. A rule needs `task`, for its instruction."""
    settings = resolve_settings(source, settings)
    if settings.terms or (settings.weights and source in ("env", "none")):
        return _build_env_terms(source, settings, task, num_envs)
    if is_pretrained(source):
        demos = demos if takes_demos(source, settings.repair) else None
        reward = _build_pretrained(str(source), settings, task, num_envs, demos)
    else:
        reward = _build_unscaled(source, settings, task, num_envs)
    if settings.shaping_weight != 1:
        scale = Scale(settings.shaping_weight)
        reward.channels = [replace(c, transforms=[*c.transforms, scale]) for c in reward.channels]
    return reward


def _build_unscaled(
    source: Source, settings: RewardSettings, task: Task | None, num_envs: int
) -> Reward:
    """Build a reward that is not a pretrained model, before `shaping_weight` is applied."""
    if source == "none":
        return Reward(EnvironmentMatcher(), [])
    if source == "env":
        channel = Channel(chain.for_scalar(settings, num_envs))
        return Reward(EnvironmentMatcher(), [channel], replaces=True)
    if source in (*RULES, "vector"):
        return _build_rule(str(source), settings, task, num_envs)
    if folder := matcher_folder(source):
        from wayword.rewards.matcher.trained import load_matcher  # It needs torch.

        return _build_clip_model(load_matcher(folder.path), settings, task, num_envs)
    if model := _find_frame_matcher(source):
        return _build_clip_model(model, settings, task, num_envs)
    require(source != MATCHER_JOB, f"{source}: no such folder; give the run of `matcher train`")
    name = source if isinstance(source, str) else getattr(source, "__name__", "the reward")
    source = load_plugin(source) if isinstance(source, str) else source
    source = with_arguments(name, source, settings.reward_args)
    matcher = FunctionMatcher(source, num_envs, name, settings.weights)
    stages = (
        chain.stepwise(settings, num_envs, matcher.steps, matcher.calibration)
        if matcher.has_steps
        else chain.for_scalar(settings, num_envs, matcher.calibration)
    )
    return Reward(matcher, [Channel(stages)], settings.replace)


def make_success(settings: TaskSettings, num_envs: int) -> Success:
    """Build the task's success test for `num_envs` environments."""
    name = settings.success
    test = load_plugin(name) if name and is_plugin(name) else name
    return Success(test, settings.success_at, num_envs)


def calibration_demos(demos: Demos | None, task: Task) -> CalibrationDemos | None:
    """Bundle demonstrations with the task and the success test, to calibrate a threshold."""
    if demos is None:
        return None
    return CalibrationDemos(demo_records(demos), task, make_success(task.settings, 1))


def _build_env_terms(
    source: Source, settings: RewardSettings, task: Task | None, num_envs: int
) -> Reward:
    """Build a reward that replaces the environment's reward by a weighted sum of its terms."""
    keys = settings.terms or (task.environment.terms if task else ())
    require(keys, "--weights needs terms: give --terms, or a reward that returns a dict")
    require(len(set(keys)) == len(keys), f"--terms names a key twice: {join_first(keys, 20)}")
    weights, added_function = settings.weights or {}, None
    if source in ("env", "none"):
        stages = chain.for_scalar(settings, num_envs)
    else:
        function_weights = {name: weight for name, weight in weights.items() if name not in keys}
        without_terms = replace(settings, terms=(), weights=function_weights)
        weights, stages = {name: weights[name] for name in weights.keys() & keys}, []
        added_function = make_reward(source, without_terms, task, num_envs).plain
        require(
            added_function and not settings.replace,
            "--terms splits the environment's own reward into terms, so it goes with the reward "
            "env, or with a plain function that has no --repair or --replace",
        )
    matcher = EnvRewardTerms(keys, weights, num_envs, added_function)
    return Reward(matcher, [Channel(stages)], replaces=True)


def _build_rule(name: str, settings: RewardSettings, task: Task | None, num_envs: int) -> Reward:
    matcher = task.environment.matcher(num_envs) if task else None
    if task is None or matcher is None:
        raise InputError(
            f"{name} needs an instruction, and this task has none; write one in a task file whose "
            "'env' is this environment, or choose a function or env as the reward"
        )
    match = partial_match if settings.match == "partial" else full_match
    every, wording = task.environment.checks_every, task.environment.wording

    def stepwise(channel_settings: RewardSettings) -> list[Transform]:
        return chain.stepwise(channel_settings, num_envs, matcher.steps, every=every)

    if wording.formula:
        require(
            name != "vector" and settings.order == "strict",
            f"a formula gives its own order, which {name} would ignore; use rule1 or rule2",
        )
        require(settings.pay != "released", "--pay released needs steps in order, not a formula")
        channels = [Channel(chain.for_formula(settings, num_envs, wording), match)]
    elif name == "vector":
        channels = [
            Channel(stepwise(settings), action_match),
            Channel(stepwise(settings), state_match),
            Channel(stepwise(replace(settings, order="strict")), full_match),
        ]
    else:
        channels = [Channel(stepwise(settings), match)]
    return Reward(matcher, channels, settings.replace)


def _build_clip_model(
    model: ClipModel, settings: RewardSettings, task: Task | None, num_envs: int
) -> Reward:
    require(
        not model.actions or (task and task.environment.action_names == tuple(ACTIONS)),
        "this matcher reads the actions of Montezuma's Revenge, so its task must be a room",
    )
    sentences = _sentences(settings, task)
    stages = chain.for_model_scores(
        settings, num_envs, len(sentences), model.calibration, model.every
    )
    matcher = ClipMatcher(model, sentences, num_envs, task.environment.camera() if task else None)
    return Reward(matcher, [Channel(stages)], settings.replace)


def _build_pretrained(
    source: str,
    settings: RewardSettings,
    task: Task | None,
    num_envs: int,
    demos: CalibrationDemos | None,
) -> Reward:
    sentences = _sentences(settings, task)
    if len(sentences) == 1 and settings.instruction:
        sentences = [settings.instruction.strip()]  # Keep the full stop: it changes the score.
    camera = task.environment.camera() if task else None
    model = source.removeprefix(HUB_PREFIX)
    return pretrained_reward(model, settings, sentences, camera, num_envs, demos)


def _sentences(settings: RewardSettings, task: Task | None) -> Sequence[str]:
    text = settings.instruction
    if text is None:
        if not task or not task.environment.wording.sentences or task.environment.wording.formula:
            raise InputError(
                "a matcher needs sentences in order, and this task has none; give --instruction"
            )
        require(
            task.settings.coarse != "drop-actions",
            "--coarse drop-actions changes no sentence, so a matcher would not notice; give it a "
            "coarser --instruction",
        )
        text = "\n".join(task.environment.wording.sentences)
    sentences = split_instruction(text)
    require(sentences, "the instruction has 0 sentences; a matcher needs at least one")
    return sentences


def _find_frame_matcher(source: Source) -> FrameMatcher | None:
    reward = find_plugin(source) if isinstance(source, str) and is_plugin(source) else source
    return reward if isinstance(reward, FrameMatcher) else None
