"""Train agents to follow written instructions when the teaching signal is imperfect.

The imports below are the public API, and a new public name needs only one line there. Type checkers
and editors read those imports, and the `as` tells them that a name is exported. At run time, a name
is imported only when it is first used, so `import wayword` is quick and does not load torch.
"""

import ast
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

import gymnasium

from wayword.common.version import __version__ as __version__

if TYPE_CHECKING:
    from wayword.audit.api import audit_reward as audit_reward
    from wayword.audit.distances.compare import compare_rewards as compare_rewards
    from wayword.audit.logged import audit_episodes as audit_episodes
    from wayword.audit.watch.layer import HackingFound as HackingFound
    from wayword.audit.watch.monitor import HackingWarning as HackingWarning
    from wayword.audit.watch.wrapper import Watch as Watch
    from wayword.common.errors import InputError as InputError
    from wayword.common.errors import InputWarning as InputWarning
    from wayword.envs.instructed.spec import Sentence as Sentence
    from wayword.envs.instructed.spec import TaskSpec as TaskSpec
    from wayword.experiments.execute import run_study as run_study
    from wayword.experiments.reports.report import write_report as write_report
    from wayword.experiments.runs import load as load
    from wayword.experiments.runs import train as train
    from wayword.navigation.agents.captioner import Captioner as Captioner
    from wayword.navigation.agents.navigator import Candidate as Candidate
    from wayword.navigation.agents.policy import AgentPolicy as AgentPolicy
    from wayword.navigation.agents.protocol import Agent as Agent
    from wayword.navigation.agents.spec import AgentSpec as AgentSpec
    from wayword.navigation.agents.steps import Steps as Steps
    from wayword.navigation.buildings.environment import NavigationEnv as NavigationEnv
    from wayword.navigation.buildings.observation import Observation as Observation
    from wayword.navigation.buildings.observation import Policy as Policy
    from wayword.navigation.datasets.dataset import Dataset as Dataset
    from wayword.navigation.evaluation.comparison import compare as compare
    from wayword.navigation.evaluation.options import Option as Option
    from wayword.navigation.evaluation.scores import evaluate as evaluate
    from wayword.navigation.evaluation.scores import score_file as score_file
    from wayword.navigation.evaluation.text_policy import TextPolicy as TextPolicy
    from wayword.navigation.logs.collect import make_log as make_log
    from wayword.navigation.logs.kinds import LogKind as LogKind
    from wayword.navigation.logs.log import Log as Log
    from wayword.navigation.logs.parquet import read_log as read_log
    from wayword.navigation.logs.parquet import write_log as write_log
    from wayword.navigation.training.batches import LogBatch as LogBatch
    from wayword.navigation.training.batches import LogBatches as LogBatches
    from wayword.navigation.training.methods import Method as Method
    from wayword.navigation.training.settings import TrainSettings as TrainSettings
    from wayword.navigation.training.tokens.protocol import Token as Token
    from wayword.navigation.training.tokens.registry import log_tokens as log_tokens
    from wayword.ppo.evaluation import evaluate_shaping as evaluate_shaping
    from wayword.ppo.settings import ShapeSettings as ShapeSettings
    from wayword.rewards.clips import FrameMatcher as FrameMatcher
    from wayword.rewards.matcher.settings import MatcherSettings as MatcherSettings
    from wayword.rewards.wrapping import add_reward as add_reward
    from wayword.rewards.wrapping import make_env as make_env
    from wayword.text.monitor import Monitor as Monitor
    from wayword.text.splitting import split_instruction as split_instruction
else:
    # The module of each public name, read from the imports above.
    _MODULES = {
        alias.name: node.module
        for node in ast.walk(ast.parse(Path(__file__).read_bytes()))
        if isinstance(node, ast.ImportFrom) and node.module.startswith("wayword.")
        for alias in node.names
    }
    __all__ = sorted(_MODULES)

    def __getattr__(name):
        if name not in _MODULES:
            raise AttributeError(f"module 'wayword' has no attribute {name!r}")
        return getattr(import_module(_MODULES[name]), name)

    def __dir__():
        return __all__


gymnasium.register("wayword/Navigation-v0", "wayword:NavigationEnv")
