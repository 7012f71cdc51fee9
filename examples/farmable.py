"""The paper's rule 3 for room A1, written as a user would write a reward. It can be farmed.

wayword audit --task montezuma/a1 --reward examples.farmable:Plain
wayword audit --task montezuma/a1 --reward examples.farmable:Plain --repair once
"""

NOOP, LEFT, LEFTFIRE = 0, 4, 7
STEPS = [({LEFT, LEFTFIRE}, 126), ({LEFT, LEFTFIRE}, 62), ({NOOP}, 26)]


class ByStep:
    """Half for the action and half for the place, in any order. The last step always pays."""

    steps = len(STEPS)

    def reset(self):
        self.recent, self.done = [], set()

    def __call__(self, observation, action, next_observation, info):
        self.recent.append(info)
        pay = [0.0] * len(STEPS)
        if len(self.recent) < 4:
            return pay
        for step, (actions, x) in enumerate(STEPS):
            acted = sum(i["action"] in actions for i in self.recent) >= 2
            there = any(
                i["upright"] and abs(i["x"] - x) <= 5 and abs(i["y"] - 235) <= 5
                for i in self.recent
            )
            if (acted or there) and step not in self.done:
                pay[step] = (int(acted) + int(there)) / 2
                self.done |= {step} - {len(STEPS) - 1}
        self.recent = []
        return [part / max(sum(pay), 1) for part in pay]


class Plain(ByStep):
    """The same as one number, with no steps for a repair to work on."""

    steps = None

    def __call__(self, *transition):
        return sum(super().__call__(*transition))
