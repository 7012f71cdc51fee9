"""BabyAI's levels as a family of tasks."""

from wayword.envs.babyai.clauses import MAX_CLAUSES
from wayword.envs.babyai.environment import BabyAIEnv, has_clauses
from wayword.envs.gym_families import GymEnvironment
from wayword.envs.matchers import InfoMatcher, Matcher
from wayword.envs.protocol import Env, is_under

_PREFIX = "babyai/"


class BabyAI(GymEnvironment):
    """The family of tasks `babyai/ID`, whose mission changes with each episode."""

    usage = "babyai/ID"
    supported_options = ("shuffle_instructions", "max_steps")
    is_foreign = False
    input_kinds = ("cells", "mission")

    @classmethod
    def claims(cls, name: str) -> bool:
        return is_under(_PREFIX, name)

    @classmethod
    def preset(cls, name: str) -> str:
        return "babyai"

    def create(self, render_mode: str | None) -> Env:
        shuffled, least_steps = self.options.shuffle_instructions, self.options.max_steps or 0
        return BabyAIEnv(self._level, shuffled, render_mode, least_steps)

    def adapted(self, env: Env) -> Env:
        """Return `env` unchanged, since `BabyAIEnv` never overwrites the arrays it returns."""
        return env

    def matcher(self, size: int) -> Matcher | None:
        return InfoMatcher(MAX_CLAUSES) if has_clauses(self._level) else None

    @property
    def _level(self) -> str:
        return self.options.name.removeprefix(_PREFIX)
