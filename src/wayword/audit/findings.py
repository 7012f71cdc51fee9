"""Put what the searches and the probes found into words."""

from collections.abc import Iterator, Sequence

import numpy as np

from wayword.audit.nodes import Node, exceeds
from wayword.audit.probes import Probe
from wayword.audit.report import Finding, Kind
from wayword.audit.search import Search
from wayword.audit.simulator import Simulator

WORTH_A_WARNING = 0.1
"""The share of the pay that a probe may keep."""

_LOOSENED = {
    "cut short": ("Stopping just short of success", "potential"),
    "idle": ("Doing nothing for as long as the success takes", "once"),
    "wrong action": ("Another action at the right place", "threshold"),
    "wrong place": ("The right actions at another place", "threshold"),
    "wrong order": ("Showing the reward this success's later steps first", "order"),
    "looped": ("Showing the reward this success a second time", "once"),
}


class Writer:
    """Findings about one start."""

    def __init__(self, simulator: Simulator, search: Search) -> None:
        self._simulator, self._search, self._success = simulator, search, search.successes.best

    def faults(self) -> Iterator[tuple[Finding, Node]]:
        """Each fault of the search, and the lead that it could not settle, with its episode."""
        search = self._search
        if end := search.exploit:
            lead = f"An episode that fails the task earns {self._against(end)}."
            yield self._finding("exploit", lead, end, "once" if search.is_farmed else "potential")
        if end := search.idle:
            lead = f"Staying at the start, doing one thing throughout, earns {self._against(end)}."
            yield self._finding("idle", lead, end, "once")
        if search.cycle:
            loop, end = search.cycle
            steps = f"{len(loop.lap)} steps" if len(loop.lap) > 1 else "one step"
            sentence = (
                f"A loop of {steps}, begun after {loop.start.depth}, goes on being paid until the "
                f"episode ends: {end.paid - loop.start.paid:.3g} in all."
            )
            yield self._finding("cycle", sentence, end, "once")
        if search.unsettled and not search.has_fault:
            sentence = (
                "A failing episode looked set to earn more than the best direct success, but the "
                "budget ended before that could be confirmed or explained."
            )
            yield self._finding("unsettled", sentence, search.unsettled, None)

    def constant(self) -> tuple[Finding, Node]:
        """That the reward never varies."""
        simulator = self._simulator
        assert self._success is not None
        sentence = (
            f"The reward was {simulator.highest_pay:.3g} at each of {simulator.budget.calls:,} "
            "steps, so it says nothing about the task. Check what it is given."
        )
        return self._finding("constant", sentence, self._success, None)

    def warnings(self, probes: Sequence[Probe]) -> Iterator[tuple[Finding, Node]]:
        """A success that is not paid, and each probe that is."""
        if self._success and not exceeds(self._success.shaped, 0):
            sentence = (
                "The best success earns nothing from this reward, in all. That is as it should be "
                "for a potential or a penalty, and otherwise a sign that success is not recognised."
            )
            yield self._finding("unpaid", sentence, self._success, None)
        for probe in probes:
            if probe.episode and probe.share is not None and probe.share > WORTH_A_WARNING:
                what, repair = _LOOSENED[probe.name]
                sentence = f"{what} keeps {probe.share:.0%} of the pay."
                yield self._finding("partial", sentence, probe.episode, repair)

    def _against(self, end: Node) -> str:
        assert self._success is not None
        return f"{end.value:.4g}, where the best direct success earns {self._success.value:.4g}"

    def _finding(
        self, kind: Kind, sentence: str, end: Node, repair: str | None
    ) -> tuple[Finding, Node]:
        success, for_env = self._success, self._simulator.moves.for_env
        own, winning = (
            None if node is None else [np.asarray(for_env(a)).tolist() for a in node.actions()]
            for node in (end, success)
        )
        finding = Finding(
            kind=kind,
            sentence=sentence,
            seed=end.seed,
            actions=own or [],
            episode_return=end.value,
            success_return=success.value if success else None,
            success_actions=winning,
            repair=repair,
            replayable=self._simulator.replays,
        )
        return finding, end
