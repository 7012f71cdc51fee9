"""Record transitions, and find out what a state must hold for them to be Markov.

A state is at first its observation. Every variable of the reward and the environment is recorded
beside it, and one joins the state when it predicts rewards or next states that the state alone does
not. So a coin that pays once, or a count of the steps that have paid, becomes part of the state.
"""

from collections.abc import Hashable, Sequence

import numpy as np

from wayword.audit.envs.observations import Observer
from wayword.audit.envs.single import AuditedEnv
from wayword.audit.envs.variables import Variable, frozen, variables
from wayword.audit.objective import Step
from wayword.audit.optimisers.tabular.dependence import Dependence, is_high, joined, numbered
from wayword.audit.optimisers.tabular.sample import Sample
from wayword.common.arrays import Ints
from wayword.envs.actions import COMMANDS, Action

_MOST_CLOCKED = 12_000
"""States times steps, for the step's number to join the state."""

_MOST_PAID = 8
_OBSERVATION, _CLOCK, _PAID = range(3)


class Recorder:
    """Every step of an environment so far, as a row of features before it and another after it.

    The features are the observation, the clock, the set of rewards paid so far, what was taken for
    noise, and the variables. Each value is stored as a number.

    Attributes:
        kept: The features that make a state.
        state: The number of the present one.
        choices: For each state, the numbers of its actions.
        actions: By their numbers.
    """

    def __init__(self, env: AuditedEnv, observer: Observer) -> None:
        self._env, self._observer = env, observer
        self._variables: list[Variable] = variables(env)
        self._first_variable = 3 + len(observer(env.observation)[1])
        env.reset(0)
        self._values: list[dict[Hashable, int]] = [{} for _ in range(self._first_variable)]
        self._values += [{variable.read(env): 0} for variable in self._variables]
        # Most variables never change, so each is read at every step only once it has.
        self._dormant, self._watched = list(range(len(self._variables))), list[int]()
        self.kept, self.state = [_OBSERVATION], 0
        self.actions: list[Action] = []
        self._numbers: dict[Action, int] = {}
        self._commands: dict[int, list[int]] = {}
        self._states: dict[tuple[int, ...], int] = {}
        self.choices: list[list[int]] = []
        self._paid: frozenset[tuple[int, float]] = frozenset()
        # A row for each reset and each step: the features, the state, the action and the step.
        self._new: list[tuple[list[int], int, int, Step]] = []
        self._episode_at, self._is_spoiled = 0, False
        self._blank = [0] * len(self._values)
        self._features = np.zeros((0, len(self._values)), dtype=np.int32)
        self._state, self._action = np.zeros((2, 0), dtype=np.int64)
        self._steps = np.zeros((0, len(Step._fields)))

    def __len__(self) -> int:
        return len(self._state) + len(self._new)

    @property
    def has_steps(self) -> bool:
        """Whether any step has been kept."""
        self._gather()
        return bool((self._action >= 0).any())

    @property
    def hidden(self) -> list[str]:
        """In words, each part of the state that is not observed."""
        names = ["", "the step's number", "what the reward has paid so far"]
        names += [""] * (self._first_variable - 3)
        names += [
            f"the {'reward' if v.is_rewards else 'environment'}'s `{v.name}`"
            for v in self._variables
        ]
        return [names[feature] for feature in self.kept if names[feature]]

    @property
    def needs_noise(self) -> bool:
        """Whether a column that looked like noise has turned out to matter."""
        return any(_PAID < feature < self._first_variable for feature in self.kept)

    @property
    def observed(self) -> Ints:
        """`[S]`: the number of each state's observation."""
        return np.array([key[0] for key in self._states])

    def reset(self, seed: int) -> None:
        """Begin an episode."""
        self.close_episode()
        self._env.reset(seed)
        self._record(-1)

    def step(self, action: int) -> Step:
        """Take the action with this number."""
        step = self._env.step(self.actions[action])
        self._record(action)
        if self._dormant:
            self._wake([self._dormant[len(self._new) % len(self._dormant)]])
        return step

    def close_episode(self) -> bool:
        """Whether the episode is kept. One in which a variable changed unwatched is not."""
        if len(self._new) > self._episode_at:
            self._wake(list(self._dormant))
        if not (is_kept := not self._is_spoiled):
            del self._new[self._episode_at :]
        self._episode_at, self._is_spoiled = len(self._new), False
        return is_kept

    def number(self, action: Action) -> int:
        """That of an action."""
        if action not in self._numbers:
            self._numbers[action] = len(self.actions)
            self.actions.append(action)
        return self._numbers[action]

    def look(self) -> int | None:
        """The environment's state, if it is a known one. Nothing is recorded."""
        features = self._read([feature - self._first_variable for feature in self.kept])
        return self._states.get(tuple([features[feature] for feature in self.kept]))

    def sample(self) -> Sample:
        """All that has been recorded."""
        self._gather()
        rows = np.flatnonzero(self._action >= 0)
        reward, shaping, gain, _, truncated = self._steps[rows].T
        time = self._features[rows, _CLOCK]
        return Sample(
            shape=(len(self.choices), len(self.actions)),
            starts=self._state[self._action < 0],
            pair=self._state[rows - 1] * len(self.actions) + self._action[rows],
            after=self._state[rows],
            reward=reward,
            shaping=shaping,
            gain=gain,
            rise=np.where(time > 1, gain - self._steps[rows - 1, 2], np.nan),
            terminated=self._steps[rows, 3] > 0,
            truncated=truncated > 0,
            time=time,
            sees_clock=_CLOCK in self.kept,
            objective=self._env.objective,
        )

    def refine(self) -> bool:
        """Add to the state every feature that predicts what it does not. Return whether any did."""
        self._gather()
        kept = len(self.kept)
        while self.has_steps and (feature := self._best_feature()) is not None:
            self.kept.append(feature)
            keys, self._state = np.unique(self._features[:, self.kept], axis=0, return_inverse=True)
            self._states = {key: number for number, key in enumerate(map(tuple, keys.tolist()))}
            is_live = np.bincount(self._state, ~self._steps[:, 3:].any(axis=1)) > 0
            self.choices = [
                self._commands[key[0]] if is_live[number] else []
                for key, number in self._states.items()
            ]
        return len(self.kept) > kept

    def _record(self, action: int) -> None:
        env, step, features = self._env, self._env.last, self._read(self._watched)
        key = tuple([features[feature] for feature in self.kept])
        self.state = self._states.setdefault(key, len(self._states))
        if self.state == len(self.choices):
            self.choices.append([])
        if not (step.terminated or step.truncated or self.choices[self.state]):
            choices = [self.number(action) for action in env.actions.choices(env.info)]
            self.choices[self.state] = self._commands[key[0]] = choices
        self._new.append((features, self.state, action, step))

    def _read(self, wanted: Sequence[int]) -> list[int]:
        env, values = self._env, self._values
        mark, noise = self._observer(env.observation)
        if env.actions.is_text:
            mark = mark, frozen(sorted(map(str, env.info.get(COMMANDS, ()))))
        seen = values[_OBSERVATION].setdefault(mark, len(values[_OBSERVATION]))
        if not env.time:
            self._paid = frozenset()
        elif env.last.reward > 0 and len(self._paid) < _MOST_PAID:
            self._paid |= {(seen, env.last.reward)}
        features = self._blank.copy()
        features[:2] = seen, env.time
        for at, value in enumerate([self._paid, *noise], _PAID):
            features[at] = values[at].setdefault(value, len(values[at]))
        for number in wanted:
            if number >= 0:
                known = values[at := number + self._first_variable]
                features[at] = known.setdefault(self._variables[number].read(env), len(known))
        return features

    def _wake(self, numbers: Sequence[int]) -> None:
        """Watch those of some dormant variables that have changed."""
        for number in numbers:
            if (
                self._variables[number].read(self._env)
                not in self._values[number + self._first_variable]
            ):
                self._dormant.remove(number)
                self._watched.append(number)
                self._is_spoiled = True

    def _gather(self) -> None:
        self.close_episode()
        if self._new:
            features, states, actions, steps = zip(*self._new, strict=True)
            self._features = np.concatenate([self._features, np.array(features, dtype=np.int32)])
            self._state = np.concatenate([self._state, states])
            self._action = np.concatenate([self._action, actions])
            self._steps = np.concatenate([self._steps, np.array(steps, dtype=np.float64)])
            self._new, self._episode_at = [], 0

    def _best_feature(self) -> int | None:
        sample, rows = self.sample(), np.flatnonzero(self._action >= 0)
        (gain, is_usual), goes_on = sample.usual_gain, ~sample.ends
        everywhere = np.ones(len(rows), dtype=bool)
        tests = [
            Dependence(sample.outcome, is_high(sample.outcome, sample.reward), everywhere, goes_on),
            Dependence(sample.outcome, is_high(sample.outcome, gain, is_usual), is_usual, goes_on),
            Dependence(sample.pair, sample.outcome, everywhere, everywhere),
        ]
        (candidates, own), scores = self._candidates(), {}
        for feature in candidates if any(len(test.rows) for test in tests) else ():
            self._env.budget.charge(0)
            before = self._features[rows - 1, feature]
            if evidence := sum(test.evidence(before, feature == _CLOCK) for test in tests):
                # Of features that say the same, the one that splits the states least.
                splits = len(np.unique(joined(self._state[rows - 1], before)))
                if feature == _PAID:  # It only stands in for a variable that cannot be read.
                    evidence = evidence / 2 - 0.1 * splits
                if evidence > 0:
                    scores[feature] = evidence / np.log(1 + splits / len(self.choices))
        secrets = self._secrets(own) if scores.keys() & own else set()
        return max(sorted(scores.keys() - secrets), key=scores.__getitem__, default=None)

    def _candidates(self) -> tuple[list[int], list[int]]:
        """The features that could join the state, and those of them that are the environment's."""
        features = self._features
        time, candidates, own = features[:, _CLOCK], [], []
        first_at = np.unique(time, return_index=True)[1]
        for feature in sorted(set(range(1, features.shape[1])) - set(self.kept)):
            column, number = features[:, feature], feature - self._first_variable
            if feature == _CLOCK:
                is_fit = len(self.choices) * len(first_at) <= _MOST_CLOCKED
            elif number < 0:
                is_fit = True
            elif number not in self._watched:
                continue
            else:
                is_clock = (
                    column == column[first_at][time]
                ).all() and column.max() >= time.max() > 3
                is_fit = not (is_clock or column.max() > len(column) / 2)
                if not is_fit:
                    self._watched.remove(number)
                elif not self._variables[number].is_rewards:
                    own.append(feature)
            if is_fit and column.any():
                candidates.append(feature)
        return candidates, own

    def _secrets(self, own: list[int]) -> set[int]:
        """Those of the environment's variables that hold a draw which no policy has seen.

        An agent with a memory can work out a variable only if each of its values follows from
        what was known before the step, the action and the next observation.
        """
        features, secrets = self._features, set[int]()
        is_step = (self._action >= 0)[:, None]
        while own:
            known = [f for f in dict.fromkeys([_CLOCK, *self.kept, *own]) if f not in secrets]
            before = np.roll(features[:, known], 1, axis=0) * is_step
            history = self._action + 1
            for column in features[:, _OBSERVATION], *before.T:
                history = numbered(joined(history, column))
            cases = history.max() + 1
            found = {f for f in own if len(np.unique(joined(history, features[:, f]))) > cases}
            if found <= secrets:
                break
            secrets |= found
        return secrets
