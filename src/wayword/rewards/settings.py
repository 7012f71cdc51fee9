"""The settings of a task and its reward, which training and the audit share."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Literal

from tyro.constructors import PrimitiveConstructorSpec

from wayword.common.errors import require
from wayword.common.objects import replace_objects_with_names
from wayword.common.runs.arguments import Arguments
from wayword.common.runs.settings import Pluggable, Range, check_settings
from wayword.envs.protocol import Coarse, ObsType, Targets
from wayword.rewards.repairs.registry import RepairName
from wayword.rewards.stacks import name_of_task
from wayword.rewards.success import When

RewardMode = Literal["once", "repeat", "potential", "released"]


def _parse_weights(words: list[str]) -> dict[str, float]:
    weights: dict[str, float] = {}
    for word in words:
        name, _, number = word.rpartition("=")
        require(name and name not in weights, f"expected each term once as NAME=W, not {word!r}")
        weights[name] = float(number)
    return weights


Weights = Annotated[
    dict[str, float] | None,
    PrimitiveConstructorSpec(
        nargs="*",
        metavar="[NAME=W ...]",
        instance_from_str=_parse_weights,
        is_instance=lambda value: value is None or isinstance(value, dict),
        str_from_instance=lambda value: [f"{k}={v}" for k, v in (value or {}).items()],
    ),
]

RANGES: Mapping[str, Range] = {
    "gamma": (0, 1),
    "alpha": (0, 1e6),
    "shaping_weight": (0, 1e6),
    "threshold": (-1e15, 1e15),
    "projection": (0, 1),
    "coverage": (0.01, 0.999),
    "max_steps": (1, 10**9),
}


@dataclass(frozen=True, kw_only=True)
class RewardSettings:
    """How the scores of a rule, a matcher (a video-language model) or a function become reward."""

    pay: RewardMode | None = None
    """How a rule or a matcher rewards each step of the instruction: once (the default), repeat (the
    last step can be rewarded again), potential (potential-based shaping) or released (as in the
    code of Huang et al. 2023)."""
    match: Literal["full", "partial"] | None = None
    """Whether a step of the instruction is rewarded only for the right action in the right place
    (full), or gets half of its reward for either (partial). The default depends on the rule."""
    order: Literal["strict", "any"] | None = None
    """Whether only the current step of the instruction can be rewarded (strict), or any step. The
    default depends on the rule."""
    repair: tuple[RepairName, ...] = ()
    """The repairs to apply to the reward: conformal, threshold, order, bimi, once or potential.
    They apply in that order, however you list them."""
    threshold: float = 0.75
    """The score at which a matcher counts a sentence as done. Lower scores get no reward under
    --repair threshold and --repair bimi."""
    coverage: float = 0.9
    """The share of correct clip-sentence pairs that should pass a conformal threshold."""
    instruction: str | None = None
    """The text against which a matcher or a pretrained model scores frames. The default is the
    task's own sentences."""
    negatives: tuple[str, ...] = ()
    """For a pretrained model, sentences that describe what must not be rewarded. A frame's score is
    reduced by its best match among them."""
    baseline: str | None = None
    """For a pretrained dual encoder, a sentence that describes the scene without the goal.
    A frame's embedding is projected towards the line from this sentence's embedding to the
    goal's."""
    projection: float = 0.5
    """The strength of the projection that --baseline makes, from 0 (none) to 1 (full)."""
    alpha: float = 1.0
    """The factor by which potential-based shaping scales its potential."""
    shaping_weight: float = 1.0
    """The factor by which the shaping reward is multiplied, after any repairs."""
    reward_args: Arguments = None
    """Keyword arguments for your own reward. A class gets them in its constructor, and a function
    gets them after its four usual arguments."""
    replace: bool = False
    """Leave out the environment's own reward, so that the shaping reward is the only one."""
    terms: tuple[str, ...] = ()
    """The keys of info whose values add up to the environment's own reward. --weights can then
    reweight each term."""
    weights: Weights = None
    """The weight of each named term, which is 1 by default. A term is one of --terms, or a key of
    the dict that your reward returns."""
    gamma: float = 0.99
    """The learner's discount factor, which potential-based shaping uses too."""

    def __post_init__(self) -> None:
        check_settings(self, RANGES)


@dataclass(frozen=True, kw_only=True)
class TaskSettings(RewardSettings):
    """A task, its success test, and its reward."""

    task: Pluggable
    """The task is montezuma/a1, montezuma/a2, montezuma/b3, babyai/ID, gym:ID, gallery/NAME, a task
    file or your own module:object."""
    reward: Pluggable
    """The shaping reward is none, rule1, rule2, rule3, vector, env (the task's own), the folder of
    a matcher's run, hf:MODEL (a pretrained model) or your own module:object."""
    env_args: Arguments = None
    """Keyword arguments for the environment, which go to gym.make or to your own class."""
    obs: ObsType = "state"
    """Whether the agent observes a Montezuma room as state features or as pixels."""
    coarse: Coarse | None = None
    """Give the task's instruction in less detail, by skipping every other step or by dropping the
    actions."""
    targets: Targets | None = None
    """The actions and places that a rule requires in a Montezuma room: either those written in the
    task (the default), or the stricter ones recorded by Huang et al. 2023."""
    shuffle_instructions: bool = False
    """Show a BabyAI agent the mission of another episode, to test whether it uses the text."""
    success: Pluggable | None = None
    """What counts as success: a key of info; terminated, truncated or reward; or your own
    module:function. The default is the key success or is_success."""
    success_at: When = "any"
    """Whether success at any step of an episode counts, or only at its last step."""
    max_steps: int | None = None
    """The time limit of an episode of a Gymnasium task. The default is the task's own limit, if it
    has one."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "task", name_of_task(self.task))
        replace_objects_with_names(self, "reward", "success")
        super().__post_init__()
