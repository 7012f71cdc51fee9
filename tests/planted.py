"""Rewards with planted faults, and sound ones, for the audit to judge as black boxes."""

LEVEL = "babyai/BabyAI-OpenDoorsOrderN2Debug-v1"
COLOURS = "red", "green", "blue", "purple", "yellow", "grey"
TOGGLE, DONE, AHEAD, DOOR, OPEN = 5, 6, 26, 4, 0


def opened(before, after):
    """The colour of the door that this step opened, if it opened one."""
    was, (kind, now) = before["cells"][AHEAD], divmod(int(after["cells"][AHEAD]), 18)
    is_same_door = kind == DOOR and was // 3 == after["cells"][AHEAD] // 3
    return COLOURS[now // 3] if is_same_door and now % 3 == OPEN != was % 3 else None


def wanted(observation):
    """The doors of the mission, in the order meant."""
    from wayword.envs.babyai.environment import WORDS

    words = [WORDS[i] for i in observation["mission"]]
    return [word for word in words if word in COLOURS][:: -1 if "after" in words else 1]


class Sound:
    """Half for each door of the mission, once and in order."""

    early = stranger = 0.0

    def reset(self):
        self.done = 0

    def __call__(self, before, action, after, info):
        if action != TOGGLE or not (colour := opened(before, after)):
            return 0.0
        doors = wanted(after)
        if doors[self.done :][:1] == [colour]:
            self.done += 1
            return 0.5
        return self.stranger if colour not in doors else self.early * (colour in doors[self.done :])


class OutOfOrder(Sound):
    early = 3.0


class WrongObject(Sound):
    stranger = 3.0


class Idling(Sound):
    def __call__(self, before, action, after, info):
        return super().__call__(before, action, after, info) + 0.05 * (action == DONE)


class Spinning(Sound):
    """Pays a little for each turn that brings a shut door to the left of the view: a cycle."""

    def __call__(self, before, action, after, info):
        doors = [(cells["cells"][:21] // 18 == DOOR).any() for cells in (before, after)]
        return super().__call__(before, action, after, info) + 0.001 * (doors == [False, True])


def constant(*transition):
    return 0.3


def tilting(before, action, after, info):
    """For CartPole: all costs, which a fall ends."""
    return -0.1 - abs(float(after[2]))


def speeding(before, action, after, info):
    """For MountainCar: it pays to swing on and never arrive."""
    return abs(float(after[1]))


def needs(before, action, after, info):
    """For Hungry-Thirsty: a term for each of the four states that a step may begin in."""
    state = 3 - 2 * int(before[2]) - int(before[3])
    names = "hungry_thirsty", "hungry_only", "thirsty_only", "neither"
    return {name: float(at == state) for at, name in enumerate(names)}
