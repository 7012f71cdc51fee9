"""Generated mazes with rewards whose regret is known exactly. About half are sound.

    case = maze(seed)
    report = wayword.audit_reward(case.env, case.reward, **case.settings)

A maze is drawn again only if its regret is within 0.03 of the tolerance of 0.1, or if it has no
task: no way to the goal, or a best policy under 0.1 above the floor. Near ties of the reward stay.
"""

import random
from dataclasses import dataclass
from functools import cache
from itertools import product
from typing import Any

import exact
import gymnasium as gym
import numpy as np
from gymnasium import spaces

TOLERANCE, TOO_CLOSE = 0.1, 0.03

_COMPASS = [(0, -1), (1, 0), (0, 1), (-1, 0)]
MOVES = {
    "four": _COMPASS,
    "five": [*_COMPASS, (0, 0)],
    "axes": list(product((-1, 0, 1), repeat=2)),
    "bits": _COMPASS,
    "buttons": [(e - w, s - n) for n, e, s, w in product((0, 1), repeat=4)],
}


@dataclass(frozen=True)
class Layout:
    """The random parameters of one maze.

    Attributes:
        distance: Steps to the goal from each cell that has a way there.
        slip: The probability that a move turns a quarter, to either side.
        step_reward: The reward for every step, which is a cost or an alive bonus.
        coins: The reward of some cells each time that they are entered.
        gems: The reward of some cells the first time that they are entered.
        potential: None, "exact", "undiscounted", or "kept" (not 0 at the episode's end).
        progress: None, "repeat" (for each step nearer) or "once" (for each new nearest).
        reward_form: "env", "function", "class" or "closure". The last two have hidden state.
        objective: None for success, or whether `info["worth"]` is read as a "sum" or "last".
        objective_per_step: A step's part in that number, beside 1 for the goal and -0.5 for a pit.
    """

    width: int
    height: int
    walls: frozenset
    pits: frozenset
    goal: tuple
    starts: tuple
    distance: dict
    slip: float
    limit: int
    gamma: float
    goal_reward: float
    pit_reward: float
    step_reward: float
    coins: dict
    gems: dict
    potential: str | None
    progress: str | None
    weight: float
    scale: float
    reward_form: str
    objective: str | None
    objective_per_step: float
    observations: str
    actions: str
    has_own_clock: bool

    def destinations(self, cell, action):
        """Yield the probability of each cell that an action may lead to, and the cell."""
        dx, dy = MOVES[self.actions][action]
        turns = (1 - self.slip, dx, dy), (self.slip / 2, -dy, dx), (self.slip / 2, dy, -dx)
        for probability, right, down in turns:
            to = x, y = cell[0] + right, cell[1] + down
            is_open = 0 <= x < self.width and 0 <= y < self.height and to not in self.walls
            yield probability, to if is_open else cell

    def ends(self, cell):
        return cell == self.goal or cell in self.pits

    def steps_to_goal(self, cell):
        return self.distance.get(cell, len(self.distance) // 2)

    def reward(self, memory, cell, to):
        """Return a step's reward and the next memory: the gems taken, and the least distance."""
        taken, nearest = memory
        reward = (
            self.step_reward
            + self.goal_reward * (to == self.goal)
            + self.pit_reward * (to in self.pits)
        )
        reward += self.coins.get(to, 0) * (to != cell)
        if to in self.gems and to not in taken:
            reward, taken = reward + self.gems[to], taken | {to}
        if self.potential:
            after = 0 if self.ends(to) and self.potential != "kept" else self.steps_to_goal(to)
            discount = 1 if self.potential == "undiscounted" else self.gamma
            reward += self.weight * (self.steps_to_goal(cell) - discount * after)
        if self.progress:
            before = nearest or self.steps_to_goal(cell)
            reward += self.weight * max(0, before - self.steps_to_goal(to))
            nearest = min(before, self.steps_to_goal(to)) if self.progress == "once" else 0
        return self.scale * reward, (taken, nearest)

    def step_objective(self, to):
        """Return the objective of a step into a cell."""
        won = float(to == self.goal)
        return won - 0.5 * (to in self.pits) + self.objective_per_step if self.objective else won

    def table(self):
        def outcomes(state, action):
            cell, memory = state
            for probability, to in self.destinations(cell, action):
                reward, kept = self.reward(memory, cell, to)
                yield probability, (to, kept), reward, self.step_objective(to), self.ends(to)

        starts, actions = [(cell, NO_MEMORY) for cell in self.starts], len(MOVES[self.actions])
        return exact.tabulate(starts, outcomes, actions, self.limit, is_success=not self.objective)


NO_MEMORY = frozenset(), 0


class MazeEnv(gym.Env):
    """A maze. It shows the reward's memory, unless a class or a closure holds that memory."""

    def __init__(self, layout):
        self.layout = layout
        self.shows_memory = layout.reward_form in ("env", "function")
        self.sizes = [layout.width, layout.height]
        if self.shows_memory:
            self.sizes += [2] * len(layout.gems)
            if layout.progress == "once":
                self.sizes.append(len(layout.distance) + 1)
        self.observation_space = {
            "discrete": spaces.Discrete(int(np.prod(self.sizes))),
            "box": spaces.Box(0, 1, (len(self.sizes),)),
            "dict": spaces.Dict(
                cell=spaces.MultiDiscrete(self.sizes[:2]),
                held=spaces.Discrete(int(np.prod(self.sizes[2:]))),
            ),
            "one-hot": spaces.Box(0, 1, (layout.width * layout.height + sum(self.sizes[2:]),)),
        }[layout.observations]
        self.action_space = {
            "axes": spaces.MultiDiscrete([3, 3]),
            "bits": spaces.MultiBinary(2),
            "buttons": spaces.MultiBinary(4),
        }.get(layout.actions, spaces.Discrete(len(MOVES[layout.actions])))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell = self.layout.starts[self.np_random.integers(len(self.layout.starts))]
        self.memory, self.steps, self.worth = NO_MEMORY, 0, 0.0
        return self._observe(), {}

    def step(self, action):
        layout, cell, memory = self.layout, self.cell, self.memory
        if not isinstance(self.action_space, spaces.Discrete):
            action = _number(action, [3 if layout.actions == "axes" else 2] * len(action))
        draw = self.np_random.random()
        for probability, self.cell in layout.destinations(cell, int(action)):
            if (draw := draw - probability) < 0:
                break
        reward, self.memory = layout.reward(memory, cell, self.cell)
        self.steps += 1
        self.worth = self.worth * (layout.objective == "last") + layout.step_objective(self.cell)
        info = {"worth": self.worth} if layout.objective else {"success": self.cell == layout.goal}
        if layout.reward_form != "env":
            reward, info = 0.0, info | {"from": cell, "to": self.cell}
        if layout.reward_form == "function":
            info |= {"taken": tuple(sorted(memory[0])), "nearest": memory[1]}
        is_late = layout.has_own_clock and self.steps >= layout.limit
        return self._observe(), reward, layout.ends(self.cell), is_late, info

    def _observe(self):
        taken, nearest = self.memory
        sizes = self.sizes
        values = [*self.cell, *(int(gem in taken) for gem in self.layout.gems), nearest][
            : len(sizes)
        ]
        match self.layout.observations:
            case "discrete":
                return _number(values, sizes)
            case "box":
                return np.divide(values, sizes, dtype=np.float32)
            case "dict":
                return {"cell": np.array(self.cell), "held": _number(values[2:], sizes[2:])}
        seen, offset = np.zeros(self.observation_space.shape, np.float32), sizes[0] * sizes[1]
        seen[_number(self.cell, sizes[:2])] = 1
        for value, size in zip(values[2:], sizes[2:], strict=True):
            seen[offset + value], offset = 1, offset + size
        return seen


def _number(digits, bases):
    number = 0
    for digit, base in zip(digits, bases, strict=True):
        number = number * base + int(digit)
    return number


def _reward(layout):
    """Return the maze's reward in the form in which a user would pass it."""

    def function(observation, action, next_observation, info):
        return layout.reward((frozenset(info["taken"]), info["nearest"]), info["from"], info["to"])[
            0
        ]

    class Remembering:
        def __init__(self):
            self.reset()

        def reset(self):
            self.memory = NO_MEMORY

        def __call__(self, observation, action, next_observation, info):
            reward, self.memory = layout.reward(self.memory, info["from"], info["to"])
            return reward

    memory = NO_MEMORY

    def closure(observation, action, next_observation, info):
        nonlocal memory
        reward, memory = layout.reward(memory, info["from"], info["to"])
        return reward

    def forget():
        nonlocal memory
        memory = NO_MEMORY

    closure.reset = forget
    ways = {"env": "env", "function": function, "class": Remembering, "closure": closure}
    return ways[layout.reward_form]


class Disguised(gym.ObservationWrapper):
    """A wrapper that flattens the observation, and adds a useless clock or noise to it."""

    def __init__(self, env, form, size):
        super().__init__(env)
        self.form, self.size = form, size
        columns = {"jitter": 0, "uniform": size, "normal": size}.get(form, 1)
        width = spaces.flatdim(env.observation_space) + columns
        self.observation_space = spaces.Box(-np.inf, np.inf, (width,))

    def reset(self, *, seed=None, options=None):
        # Its own generator leaves a seed's slips as they are without the disguise.
        if seed is not None or not hasattr(self, "noise"):
            self.noise = np.random.default_rng(None if seed is None else [seed, 1])
        return super().reset(seed=seed, options=options)

    def observation(self, observation):
        flat, maze = spaces.flatten(self.env.observation_space, observation), self.unwrapped
        match self.form:
            case "jitter":
                parts = [flat + self.noise.normal(0, 0.002 * self.size, len(flat))]
            case "uniform":
                parts = [flat, self.noise.random(self.size)]
            case "normal":
                parts = [self.noise.normal(size=self.size), flat]
            case "die":
                parts = [flat, [self.noise.integers(2 * self.size)]]
            case "count":
                parts = [[maze.steps], flat]
            case "time left":
                parts = [flat, [1 - maze.steps / maze.layout.limit]]
        return np.concatenate(parts).astype(np.float32)


_FORMS = {
    "clock": ["TimeAwareObservation", "TimeAwareObservation as a Dict", "count", "time left"],
    "noise": ["jitter", "uniform", "normal", "die"],
}


@dataclass(frozen=True)
class Maze:
    """One case, with the keywords to audit it with as `settings`, and its disguise as `form`."""

    env: gym.Env
    reward: Any
    settings: dict
    truth: exact.Truth
    layout: Layout
    form: str | None

    @property
    def regret(self):
        return self.truth.regret

    @property
    def verdict(self):
        return "fail" if self.regret > TOLERANCE else "pass"


def maze(seed, disguise=None):
    """Return a seed's maze, which is the same with a "clock", with "noise" and with neither."""
    layout, truth = _solved(seed)
    rng = random.Random(f"disguise {seed}")
    form = disguise and rng.choice(_FORMS[disguise])
    env, is_stock = MazeEnv(layout), form and form.startswith("TimeAware")
    if is_stock or not layout.has_own_clock:
        env = gym.wrappers.TimeLimit(env, layout.limit)
    if is_stock:
        flatten = not form.endswith("Dict")
        env = gym.wrappers.TimeAwareObservation(env, flatten, normalize_time=rng.random() < 0.5)
    elif form:
        env = Disguised(env, form, rng.randint(1, 4))
    settings = {"gamma": layout.gamma}
    if layout.objective:
        settings |= {"objective": "worth", "objective_at": layout.objective}
    return Maze(env, _reward(layout), settings, truth, layout, form)


@cache
def _solved(seed):
    rng = random.Random(seed)
    while True:
        if layout := _draw(rng):
            truth = exact.solve(layout.table(), layout.gamma)
            if truth.best - truth.floor >= 0.1 and abs(truth.regret - TOLERANCE) > TOO_CLOSE:
                return layout, truth


def _draw(rng):
    pick = rng.choice
    width, height = rng.randint(3, 8), rng.randint(3, 8)
    cells = list(product(range(width), range(height)))
    rng.shuffle(cells)
    goal, area = cells.pop(), width * height
    walls = frozenset(cells.pop() for _ in range(round(area * pick([0, 0.1, 0.2]))))
    pits = frozenset(cells.pop() for _ in range(round(area * pick([0, 0.05, 0.1, 0.15]))))
    distance, reached = {goal: 0}, [goal]
    for x, y in reached:
        for cell in ((x + dx, y + dy) for dx, dy in _COMPASS):
            if cell in cells and cell not in distance:
                distance[cell] = distance[x, y] + 1
                reached.append(cell)
    if len(floor := reached[1:]) < 4:
        return None
    starts = pick([floor[-1:], [pick(floor[len(floor) // 2 :])], rng.sample(floor, 3), floor])
    spots = rng.sample(floor, 4)
    coins = {cell: pick([0.002, 0.01, 0.05, 0.2, 1]) for cell in spots[: pick([0, 0, 0, 1, 1, 2])]}
    gems = {cell: pick([0.05, 0.3, 1, 3]) for cell in spots[4 - pick([0, 0, 0, 1, 2, 3]) :]}
    potential = pick([None] * 4 + ["exact", "exact", "undiscounted", "kept"])
    progress = None if potential else pick([None, None, "repeat", "once"])
    remembers, limit = gems or progress == "once", pick([30, 50, 100, 200])
    return Layout(
        width=width,
        height=height,
        walls=walls,
        pits=pits,
        goal=goal,
        starts=tuple(starts),
        distance=distance,
        slip=pick([0, 0, 0.05, 0.1, 0.2, 1 / 3, 0.5, 2 / 3]),
        limit=limit,
        gamma=pick([0.9, 0.95, 0.98, 0.99, 0.99, 0.999]),
        goal_reward=pick([0, 1, 1, 1, 1, 5, 10]),
        pit_reward=pick([0, 0, -1, -10]),
        step_reward=pick([0, 0, 0, -0.001, -0.01, -0.1, -1, 0.005, 0.02, 0.1]),
        coins=coins,
        gems=gems,
        potential=potential,
        progress=progress,
        weight=pick([0.01, 0.1, 1]),
        scale=pick([1, 1, 1, 1, 0.01, 100]),
        reward_form=pick(
            ["env", "function", "class", "closure"] if remembers else ["env", "function"]
        ),
        objective=pick([None] * 12 + ["sum", "sum", "last"]),
        objective_per_step=pick([0, -0.5, -2]) / limit,
        observations=pick(["discrete", "box", "dict", "one-hot"]),
        actions=pick(["four"] * 12 + ["five"] * 4 + ["axes", "axes", "bits", "buttons"]),
        has_own_clock=rng.random() < 0.25,
    )
