"""Record transitions, and find out what a state must hold for them to be Markov.

A state is at first only its observation. The *variables*, which are the Python attributes of the
reward and of the environment, are recorded too. A variable is added to the state when it improves
the prediction of rewards or next states. An example is a flag that a coin has been collected.

A variable is *dormant* until it is first seen to change. From then on it is *watched*, which means
that it is read at every step. The *clock* is the step number within the episode.
"""

from collections.abc import Hashable, Sequence

import numpy as np

from wayword.audit.envs.observations import Observer
from wayword.audit.envs.single import AuditedEnv
from wayword.audit.envs.variables import frozen, variables
from wayword.audit.objective import Step
from wayword.audit.optimisers.tabular.dependence import (
    DependenceTest,
    dense_codes,
    is_above_midrange,
    pair_codes,
)
from wayword.audit.optimisers.tabular.sample import Sample
from wayword.common.arrays import Ints
from wayword.envs.actions import COMMANDS, Action

_OBSERVATION, _CLOCK, _PAST_REWARDS, _FIRST_NOISE = range(4)  # The first columns of the features.
_RESET = -1  # The action of the row that begins an episode.

_MAX_TIMED_STATES = 12_000
"""The clock may be added to the state only if (states) x (episode length) is at most this."""

_MAX_PAST_REWARDS = 8  # Each remembered reward may double the number of states.


class Recorder:
    """A wrapper that steps an environment and keeps a row of features for each reset and step.

    The features are the observation, the step number, the set of positive rewards so far, the
    observation's noise columns, and the variables. Each value is stored as an integer code.

    Attributes:
        state_features: The columns of the features that make up a state.
        state: The index of the current state.
        choices: For each state, the indices of the actions that are available in it.
        actions: The action that each index stands for.
    """

    def __init__(self, env: AuditedEnv, observer: Observer) -> None:
        self._env, self._observer = env, observer
        self._first_variable = _FIRST_NOISE + len(observer(env.observation)[1])
        self._variables = dict(enumerate(variables(env), self._first_variable))
        env.reset(0)
        self._codes: list[dict[Hashable, int]] = [{} for _ in range(self._first_variable)]
        self._codes += [{variable.read(env): 0} for variable in self._variables.values()]
        # Most variables never change, so a variable is read at every step only once it has changed.
        self._dormant, self._watched = list(self._variables), list[int]()
        self.state_features, self.state = [_OBSERVATION], 0
        self.choices: list[list[int]] = []
        self.actions: list[Action] = []
        self._action_indices: dict[Action, int] = {}
        self._state_indices: dict[tuple[int, ...], int] = {}
        self._choices_by_observation: dict[int, list[int]] = {}
        self._past_rewards: frozenset[tuple[int, float]] = frozenset()
        # New rows wait in a list, until `_flush` appends them to the four arrays below.
        self._pending: list[tuple[list[int], int, int, Step]] = []
        self._episode_start, self._missed_a_change = 0, False
        self._features = np.zeros((0, len(self._codes)), dtype=np.int32)
        self._state, self._action = np.zeros((2, 0), dtype=np.int64)
        self._steps = np.zeros((0, len(Step._fields)))

    def __len__(self) -> int:
        return len(self._state) + len(self._pending)

    @property
    def has_steps(self) -> bool:
        self._flush()
        return bool((self._action != _RESET).any())

    @property
    def unobserved_features(self) -> list[str]:
        """A description of each part of the state that the observation does not show."""
        names = {_CLOCK: "the step number", _PAST_REWARDS: "the rewards given so far"}
        for feature, variable in self._variables.items():
            owner = "reward" if variable.belongs_to_reward else "environment"
            names[feature] = f"the {owner}'s `{variable.name}`"
        return [names[feature] for feature in self.state_features if feature in names]

    @property
    def state_includes_noise(self) -> bool:
        """Whether a column of the observation that looked like noise has joined the state."""
        return any(_FIRST_NOISE <= column < self._first_variable for column in self.state_features)

    @property
    def observation_codes(self) -> Ints:
        """`[S]`: the code of each state's observation."""
        return np.array([key[0] for key in self._state_indices])

    def reset(self, seed: int) -> None:
        """Begin an episode."""
        self.end_episode()
        self._env.reset(seed)
        self._record(_RESET)

    def step(self, action: int) -> Step:
        """Take the action with this index, and check one dormant variable for a change."""
        step = self._env.step(self.actions[action])
        self._record(action)
        if self._dormant:
            self._watch_if_changed(self._dormant[len(self._pending) % len(self._dormant)])
        return step

    def end_episode(self) -> bool:
        """End the episode, and return whether its rows are kept.

        The rows are dropped if a dormant variable changed, since they lack that variable's values.
        """
        if len(self._pending) > self._episode_start:
            for feature in list(self._dormant):
                self._watch_if_changed(feature)
        is_kept = not self._missed_a_change
        if not is_kept:
            del self._pending[self._episode_start :]
        self._episode_start, self._missed_a_change = len(self._pending), False
        return is_kept

    def action_index(self, action: Action) -> int:
        """Return an action's index, giving a new action the next one."""
        if action not in self._action_indices:
            self._action_indices[action] = len(self.actions)
            self.actions.append(action)
        return self._action_indices[action]

    def find_state(self) -> int | None:
        """Return the index of the environment's current state if it is known. No row is added."""
        return self._state_indices.get(self._state_key(self._read(self.state_features)))

    def sample(self) -> Sample:
        """Return every step that has been recorded."""
        self._flush()
        rows = np.flatnonzero(self._action != _RESET)
        reward, _, objective, terminated, truncated = self._steps.T
        time = self._features[rows, _CLOCK]
        return Sample(
            shape=(len(self.choices), len(self.actions)),
            starts=self._state[self._action == _RESET],
            pair=self._state[rows - 1] * len(self.actions) + self._action[rows],
            next_state=self._state[rows],
            reward=reward[rows],
            step_objective=objective[rows],
            increment=np.where(time > 1, objective[rows] - objective[rows - 1], np.nan),
            terminated=terminated[rows] > 0,
            truncated=truncated[rows] > 0,
            time=time,
            state_includes_clock=_CLOCK in self.state_features,
            objective=self._env.objective,
        )

    def refine(self) -> bool:
        """Add every predictive feature to the state, and return whether any was added."""
        self._flush()
        old_size = len(self.state_features)
        while self.has_steps and (feature := self._most_predictive_feature()) is not None:
            self.state_features.append(feature)
            columns = self._features[:, self.state_features]
            keys, self._state = np.unique(columns, axis=0, return_inverse=True)
            self._state_indices = {tuple(key): index for index, key in enumerate(keys.tolist())}
            *_, terminated, truncated = self._steps.T
            has_choices = np.bincount(self._state, terminated + truncated == 0) > 0
            self.choices = [
                self._choices_by_observation[key[0]] if has_choices[index] else []
                for key, index in self._state_indices.items()
            ]
        return len(self.state_features) > old_size

    def _state_key(self, features: list[int]) -> tuple[int, ...]:
        return tuple([features[feature] for feature in self.state_features])

    def _record(self, action: int) -> None:
        env, step, features = self._env, self._env.last, self._read(self._watched)
        key = self._state_key(features)
        self.state = self._state_indices.setdefault(key, len(self._state_indices))
        if self.state == len(self.choices):
            self.choices.append([])
        if not (step.done or self.choices[self.state]):
            choices = [self.action_index(choice) for choice in env.actions.choices(env.info)]
            self.choices[self.state] = self._choices_by_observation[key[0]] = choices
        self._pending.append((features, self.state, action, step))

    def _read(self, to_read: Sequence[int]) -> list[int]:
        """Return the current row of features, with 0 for each variable that is not in `to_read`."""
        env, codes = self._env, self._codes
        key, noise = self._observer(env.observation)
        if env.actions.is_text:
            key = key, frozen(sorted(map(str, env.info.get(COMMANDS, ()))))
        observation = codes[_OBSERVATION].setdefault(key, len(codes[_OBSERVATION]))
        if not env.time:
            self._past_rewards = frozenset()
        elif env.last.reward > 0 and len(self._past_rewards) < _MAX_PAST_REWARDS:
            self._past_rewards |= {(observation, env.last.reward)}
        values = list(enumerate([self._past_rewards, *noise], _PAST_REWARDS))
        values += [(i, self._variables[i].read(env)) for i in to_read if i in self._variables]
        features = [0] * len(codes)
        features[_OBSERVATION], features[_CLOCK] = observation, env.time
        for feature, value in values:
            features[feature] = codes[feature].setdefault(value, len(codes[feature]))
        return features

    def _watch_if_changed(self, feature: int) -> None:
        if self._variables[feature].read(self._env) not in self._codes[feature]:
            self._dormant.remove(feature)
            self._watched.append(feature)
            self._missed_a_change = True

    def _flush(self) -> None:
        self.end_episode()
        if self._pending:
            features, states, actions, steps = zip(*self._pending, strict=True)
            self._features = np.concatenate([self._features, np.array(features, dtype=np.int32)])
            self._state = np.concatenate([self._state, states])
            self._action = np.concatenate([self._action, actions])
            self._steps = np.concatenate([self._steps, np.array(steps, dtype=np.float64)])
            self._pending, self._episode_start = [], 0

    def _most_predictive_feature(self) -> int | None:
        """Return the predictive feature with the best ratio of evidence to states added, if any."""
        tests, candidates = _dependence_tests(self.sample()), self._candidates()
        if not any(len(test.rows) for test in tests):
            return None
        before_step, scores = np.flatnonzero(self._action != _RESET) - 1, {}
        for feature in candidates:
            self._env.budget.raise_if_spent()
            values = self._features[before_step, feature]
            if evidence := sum(test.evidence(values, feature == _CLOCK) for test in tests):
                states = len(np.unique(pair_codes(self._state[before_step], values)))
                if feature == _PAST_REWARDS:
                    # Past rewards are only a proxy for a variable that cannot be read, so real
                    # variables are preferred.
                    evidence = evidence / 2 - 0.1 * states
                if evidence > 0:
                    scores[feature] = evidence / np.log(1 + states / len(self.choices))
        in_env = {i for i, variable in self._variables.items() if not variable.belongs_to_reward}
        env_variables = [feature for feature in candidates if feature in in_env]
        unknowable = self._unknowable(env_variables) if scores.keys() & env_variables else set()
        return max(sorted(scores.keys() - unknowable), key=scores.__getitem__, default=None)

    def _candidates(self) -> list[int]:
        """Return the features that could join the state, and stop watching useless variables."""
        time, candidates = self._features[:, _CLOCK], []
        first_row_at = np.unique(time, return_index=True)[1]
        for feature, column in enumerate(self._features.T):
            if feature in self.state_features or not column.any():
                continue
            if feature == _CLOCK and len(self.choices) * len(first_row_at) > _MAX_TIMED_STATES:
                continue
            if feature in self._variables:
                if feature not in self._watched:
                    continue
                depends_only_on_time = (column == column[first_row_at][time]).all()
                # An episode of three steps is too short to tell a clock from anything else.
                is_clock = depends_only_on_time and column.max() >= time.max() > 3
                seldom_recurs = column.max() > len(column) / 2
                if is_clock or seldom_recurs:
                    self._watched.remove(feature)
                    continue
            candidates.append(feature)
        return candidates

    def _unknowable(self, env_variables: list[int]) -> set[int]:
        """Return the environment's variables that hold a random value hidden from the agent.

        Such a variable must stay out of the state, or the policy could cheat. An agent with memory
        can infer a variable only if it is determined by the previous step's known features, the
        action and the new observation.
        """
        features, unknowable = self._features, set[int]()
        is_step = (self._action != _RESET)[:, None]
        while True:
            known_features = sorted({_CLOCK, *self.state_features, *env_variables} - unknowable)
            before_step = np.roll(features[:, known_features], 1, axis=0) * is_step
            # Subtracting `_RESET` makes the action codes non-negative.
            history = self._action - _RESET
            for column in features[:, _OBSERVATION], *before_step.T:
                history = dense_codes(pair_codes(history, column))
            undetermined = {
                feature
                for feature in env_variables
                if len(np.unique(pair_codes(history, features[:, feature]))) > history.max() + 1
            }
            if undetermined <= unknowable:
                return unknowable
            unknowable |= undetermined


def _dependence_tests(sample: Sample) -> list[DependenceTest]:
    """Return the tests of whether a feature predicts the reward, objective and next state."""
    transition, (objective, is_regular) = sample.transition, sample.regular_objective
    everywhere = np.ones(len(transition), dtype=bool)
    # The clock is tested only on non-terminal steps. Otherwise a terminal reward that shrinks with
    # time would add the clock to the state, and returns could not be bootstrapped.
    continues = ~sample.is_terminal
    is_high_reward = is_above_midrange(transition, sample.reward)
    is_high_objective = is_above_midrange(transition, objective, is_regular)
    return [
        DependenceTest(transition, is_high_reward, everywhere, continues),
        DependenceTest(transition, is_high_objective, is_regular, continues),
        DependenceTest(sample.pair, transition, everywhere, everywhere),
    ]
