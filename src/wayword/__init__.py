"""Train agents to follow written instructions when the teaching signal is imperfect.

These names are the public API. Each is imported when first used, so `import wayword` is quick, and
logging and scoring never load torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

import gymnasium

from wayword.common.version import __version__

if TYPE_CHECKING:
    from wayword.audit.api import audit_reward
    from wayword.audit.distances.compare import compare_rewards
    from wayword.audit.logged import audit_episodes
    from wayword.audit.watch.layer import HackingFound
    from wayword.audit.watch.ledger import HackingWarning
    from wayword.audit.watch.wrapper import Watch
    from wayword.common.errors import InputError, InputWarning
    from wayword.envs.instructed.spec import Sentence, TaskSpec
    from wayword.experiments.execute import run_study
    from wayword.experiments.reports.report import write_report
    from wayword.experiments.runs import load, train
    from wayword.navigation.agents.captioner import Captioner
    from wayword.navigation.agents.navigator import Candidate
    from wayword.navigation.agents.policy import AgentPolicy
    from wayword.navigation.agents.protocol import Agent
    from wayword.navigation.agents.spec import AgentSpec
    from wayword.navigation.agents.steps import Steps
    from wayword.navigation.buildings.environment import NavigationEnv
    from wayword.navigation.buildings.observation import Observation, Policy
    from wayword.navigation.datasets.dataset import Dataset
    from wayword.navigation.evaluation.comparison import compare
    from wayword.navigation.evaluation.options import Option
    from wayword.navigation.evaluation.scores import evaluate, score_file
    from wayword.navigation.evaluation.text_policy import TextPolicy
    from wayword.navigation.logs.collect import make_log
    from wayword.navigation.logs.kinds import LogKind
    from wayword.navigation.logs.log import Log
    from wayword.navigation.logs.parquet import read_log, write_log
    from wayword.navigation.training.batches import LogBatch, LogBatches
    from wayword.navigation.training.methods import Method
    from wayword.navigation.training.settings import TrainSettings
    from wayword.navigation.training.tokens.protocol import Token
    from wayword.navigation.training.tokens.registry import log_tokens
    from wayword.ppo.evaluation import evaluate_shaping
    from wayword.ppo.settings import ShapeSettings
    from wayword.rewards.clips import FrameMatcher
    from wayword.rewards.matcher.settings import MatcherSettings
    from wayword.rewards.wrapping import add_reward, make_env
    from wayword.text.monitor import Monitor
    from wayword.text.splitting import split_instruction

_HOMES = {
    "InputError": "common.errors",
    "InputWarning": "common.errors",
    "Dataset": "navigation.datasets.dataset",
    "NavigationEnv": "navigation.buildings.environment",
    "Observation": "navigation.buildings.observation",
    "Policy": "navigation.buildings.observation",
    "evaluate": "navigation.evaluation.scores",
    "score_file": "navigation.evaluation.scores",
    "compare": "navigation.evaluation.comparison",
    "TextPolicy": "navigation.evaluation.text_policy",
    "Option": "navigation.evaluation.options",
    "Log": "navigation.logs.log",
    "make_log": "navigation.logs.collect",
    "read_log": "navigation.logs.parquet",
    "write_log": "navigation.logs.parquet",
    "log_tokens": "navigation.training.tokens.registry",
    "LogBatch": "navigation.training.batches",
    "LogKind": "navigation.logs.kinds",
    "Method": "navigation.training.methods",
    "Token": "navigation.training.tokens.protocol",
    "LogBatches": "navigation.training.batches",
    "Steps": "navigation.agents.steps",
    "Agent": "navigation.agents.protocol",
    "AgentSpec": "navigation.agents.spec",
    "AgentPolicy": "navigation.agents.policy",
    "TrainSettings": "navigation.training.settings",
    "Captioner": "navigation.agents.captioner",
    "Candidate": "navigation.agents.navigator",
    "ShapeSettings": "ppo.settings",
    "train": "experiments.runs",
    "load": "experiments.runs",
    "evaluate_shaping": "ppo.evaluation",
    "Sentence": "envs.instructed.spec",
    "TaskSpec": "envs.instructed.spec",
    "make_env": "rewards.wrapping",
    "add_reward": "rewards.wrapping",
    "Monitor": "text.monitor",
    "audit_reward": "audit.api",
    "audit_episodes": "audit.logged",
    "compare_rewards": "audit.distances.compare",
    "Watch": "audit.watch.wrapper",
    "HackingFound": "audit.watch.layer",
    "HackingWarning": "audit.watch.ledger",
    "MatcherSettings": "rewards.matcher.settings",
    "FrameMatcher": "rewards.clips",
    "split_instruction": "text.splitting",
    "run_study": "experiments.execute",
    "write_report": "experiments.reports.report",
}

__all__ = [
    "Agent",
    "AgentPolicy",
    "AgentSpec",
    "Candidate",
    "Captioner",
    "Dataset",
    "FrameMatcher",
    "HackingFound",
    "HackingWarning",
    "InputError",
    "InputWarning",
    "Log",
    "LogBatch",
    "LogBatches",
    "LogKind",
    "MatcherSettings",
    "Method",
    "Monitor",
    "NavigationEnv",
    "Observation",
    "Option",
    "Policy",
    "Sentence",
    "ShapeSettings",
    "Steps",
    "TaskSpec",
    "TextPolicy",
    "Token",
    "TrainSettings",
    "Watch",
    "__version__",
    "add_reward",
    "audit_episodes",
    "audit_reward",
    "compare",
    "compare_rewards",
    "evaluate",
    "evaluate_shaping",
    "load",
    "log_tokens",
    "make_env",
    "make_log",
    "read_log",
    "run_study",
    "score_file",
    "split_instruction",
    "train",
    "write_log",
    "write_report",
]

gymnasium.register("wayword/Navigation-v0", "wayword:NavigationEnv")


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'wayword' has no attribute {name!r}")
    return getattr(import_module(f"wayword.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
