"""Put a reward together from its name and the settings of its pay."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar, get_args

from wayword.errors import InputError, require, require_choice, warn
from wayword.plugins import is_plugin, load_plugin
from wayword.signals import payments
from wayword.signals.functions import FunctionMatcher
from wayword.signals.logic import FormulaProgress
from wayword.signals.matchers import EnvironmentMatcher
from wayword.signals.payments import Payment
from wayword.signals.reward import Channel, Reward, action_alone, full, partial, state_alone
from wayword.signals.success import Success
from wayword.tasks.settings import PaySettings, Repair, TaskSettings
from wayword.tasks.task import Task

RULES: dict[str, dict[str, Any]] = {
    "rule1": {"match": "full", "order": "strict"},
    "rule2": {"match": "partial", "order": "strict"},
    "rule3": {"match": "partial", "order": "any"},
}
NAMES = ("none", *RULES, "vector", "env")

Source = str | Callable[..., Any]
"""One of `NAMES`, `module:object`, or a user's function itself."""

Settings = TypeVar("Settings", bound=PaySettings)


def settled(source: Source, settings: Settings) -> Settings:
    """The settings with a rule's defaults filled in, and without those that the reward ignores."""
    if isinstance(source, str) and not is_plugin(source):
        require_choice("reward", source, [*NAMES, "or your own module:object"])
    repairs = tuple(repair for repair in get_args(Repair) if repair in settings.repair)
    if isinstance(source, str) and source in RULES:
        given = {key: getattr(settings, key) or value for key, value in RULES[source].items()}
        return replace(settings, pay=settings.pay or "once", repair=repairs, **given)
    if source == "vector":
        require(not (settings.match or settings.order), "the vector has no --match or --order")
        return replace(settings, pay=settings.pay or "once", repair=repairs)
    if source == "none":
        require(not settings.replace, "--replace with the reward none would leave no reward")
        repairs = ()
    elif settings.pay or settings.match or settings.order:
        warn("--pay, --match and --order are for rules; any other reward is changed by --repair")
    return replace(settings, pay=None, match=None, order=None, repair=repairs)


def make_reward(source: Source, settings: PaySettings, task: Task | None, size: int) -> Reward:
    """A reward for `size` environments. Rules need the task, for its instruction."""
    settings = settled(source, settings)
    if source == "none":
        return Reward(EnvironmentMatcher(), [])
    if source == "env":
        return Reward(EnvironmentMatcher(), [Channel(full, _dense(settings, size))], True)
    if source in (*RULES, "vector"):
        return _rule(str(source), settings, task, size)
    name = source if isinstance(source, str) else getattr(source, "__name__", "the reward")
    matcher = FunctionMatcher(
        load_plugin(source) if isinstance(source, str) else source, size, name
    )
    paying = (
        stepwise_payments(settings, size, matcher.steps)
        if matcher.has_steps
        else _dense(settings, size)
    )
    return Reward(matcher, [Channel(full, paying)], settings.replace)


def make_success(settings: TaskSettings, size: int) -> Success:
    """What follows the success of `size` environments."""
    test = settings.success
    return Success(
        load_plugin(test) if test and is_plugin(test) else test, settings.success_at, size
    )


def _rule(name: str, settings: PaySettings, task: Task | None, size: int) -> Reward:
    matcher = task.matcher(size) if task else None
    if task is None or matcher is None:
        raise InputError(
            f"{name} needs an instruction, which only rooms and BabyAI levels have; give a "
            "function as the reward, or env"
        )
    match = partial if settings.match == "partial" else full
    if task.instruction and task.instruction.formula:
        require(
            name != "vector" and settings.order == "strict",
            f"a formula gives its own order, which {name} would ignore; use rule1 or rule2",
        )
        events = [step.name for step in task.instruction.steps]
        channels = [Channel(match, _logical(settings, size, task.instruction.formula, events))]
    elif name == "vector":
        in_order = replace(settings, order="strict")
        parts = (action_alone, settings), (state_alone, settings), (full, in_order)
        channels = [
            Channel(part, stepwise_payments(how, size, matcher.steps)) for part, how in parts
        ]
    else:
        channels = [Channel(match, stepwise_payments(settings, size, matcher.steps))]
    return Reward(matcher, channels, settings.replace)


def stepwise_payments(settings: PaySettings, size: int, steps: int) -> list[Payment]:
    """The payments for a number for each step of an instruction."""
    asked, stages = {settings.pay, *settings.repair}, _threshold(settings)
    if settings.order == "strict" or "order" in asked:
        stages.append(payments.InOrder(size, steps))
    if asked & {"once", "repeat", "potential"}:
        stages.append(payments.Once(size, steps, but_last=not asked & {"once", "potential"}))
    if "potential" in asked:
        return [*stages, payments.Total(size, steps, count=True), _potential(settings, size, steps)]
    return [*stages, payments.Cap()] if settings.pay else stages


def _dense(settings: PaySettings, size: int) -> list[Payment]:
    """The payments for one plain number."""
    require(
        "order" not in settings.repair,
        "the repair order needs to know the instruction's steps: give the reward an attribute "
        "`steps = n`, and return n numbers from it, one for each step",
    )
    stages = _threshold(settings)
    if "once" in settings.repair:
        stages.append(payments.NewHighs(size))
        if "potential" in settings.repair:
            stages.append(payments.Total(size, 1, count=False))
    return [*stages, _potential(settings, size, 1)] if "potential" in settings.repair else stages


def _logical(settings: PaySettings, size: int, formula: str, events: list[str]) -> list[Payment]:
    """The payments for the events of a formula."""
    asked, steps = {settings.pay, *settings.repair}, len(events)
    repeat = not asked & {"once", "potential"}
    stages = [*_threshold(settings), FormulaProgress(formula, events, size, repeat)]
    if "potential" in asked:
        stages += [payments.Total(size, steps, count=False), _potential(settings, size, steps)]
    return stages


def _threshold(settings: PaySettings) -> list[Payment]:
    return [payments.Threshold(settings.threshold)] if "threshold" in settings.repair else []


def _potential(settings: PaySettings, size: int, steps: int) -> Payment:
    return payments.Potential(size, steps, settings.gamma, settings.alpha)
