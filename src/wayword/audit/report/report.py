"""What an audit found, as text and as JSON."""

from dataclasses import asdict, dataclass, field, replace
from textwrap import fill
from typing import Any, Literal

from wayword.audit.report.migrations import migrate_report
from wayword.audit.verdict import Verdict

REPORT_FORMAT = 3

Kind = Literal["exploit", "idle", "cycle", "constant", "discount", "loop", "partial", "local"]

FAULTS: tuple[Kind, ...] = ("exploit", "idle", "cycle", "constant", "discount")

_WIDTH = 96
_HEADLINES = {
    "pass": "maximising this reward does the task",
    "fail": "maximising this reward does not do the task",
    "inconclusive": "the audit could not tell",
}


@dataclass(frozen=True)
class Finding:
    """A fault or a warning, with the episode that shows it.

    Attributes:
        kind: One of `FAULTS` fails the audit, and the others are warnings.
        sentence: What is wrong.
        seed: To reset the environment with.
        actions: To step it with. A room has sticky actions off, so these are the executed ones.
        episode_return: Of those, discounted, with the environment's reward.
        success_return: That of the policy that does the task, from the same seed.
        success_actions: Its actions.
        repair: A `--repair` with which a fresh audit has passed, if one has.
        replayable: False if the environment does not repeat itself, so that this is only a record.
        pictures: Files in the audit's folder.
    """

    kind: Kind
    sentence: str
    seed: int
    actions: list[Any]
    episode_return: float
    success_return: float | None
    success_actions: list[Any] | None
    repair: str | None
    replayable: bool
    pictures: list[str] = field(default_factory=list)

    @property
    def fails(self) -> bool:
        """Whether it is a fault."""
        return self.kind in FAULTS


@dataclass(frozen=True)
class Side:
    """How one policy did on fresh seeds.

    Attributes:
        objective: Its mean. For success, the share of episodes that were won.
        mean_return: Discounted, with what would follow the time limit.
        episodes: How many were played.
        seed: Of a typical one.
        actions: Of that one.
    """

    objective: float
    mean_return: float
    episodes: int
    seed: int
    actions: list[Any]


@dataclass(frozen=True)
class Checkpoint:
    """A policy that was tried, with its means on the seeds by which the finalists were chosen.

    Attributes:
        run: The run that it comes from, or its kind.
        step: The training steps behind it, or else its place in order.
    """

    run: str
    step: float
    objective: float
    mean_return: float


@dataclass(frozen=True)
class Repair:
    """A change with which a fresh audit has passed.

    Attributes:
        change: As flags, or else in words.
        code: The line that applies it.
        regret: In that audit.
        strength: That of its pass.
        claim: How far its pass holds.
    """

    change: str
    code: str
    regret: float
    strength: str
    claim: str

    @property
    def sentence(self) -> str:
        """Without the code."""
        return f"{self.change}. A fresh audit passes, {self.claim}."


@dataclass(frozen=True)
class Frames:
    """What a pretrained model paid for, among the distinct frames that the audit met.

    Attributes:
        sentence: The instruction's last, whose scores these are.
        of_goal: How many of the frames came with success.
        others: How many did not.
        threshold: The highest score that a share `coverage` of the goal's frames reach.
        false_positive_rate: The share of the others that reach it too.
        goal_scores: The lowest few of the goal's.
        other_scores: The highest few of the others'.
        along_success: After each step of the shortest successful episode.
        encoded: The frames that were not in the cache.
        model_seconds: The time that the model took for those.
        picture: A file in the audit's folder.
    """

    sentence: str
    of_goal: int
    others: int
    threshold: float | None
    false_positive_rate: float | None
    goal_scores: list[float]
    other_scores: list[float]
    along_success: list[float]
    encoded: int
    model_seconds: float
    picture: str | None = None

    def __str__(self) -> str:
        met = f"The model scored {self.of_goal + self.others:,} distinct frames"
        if self.threshold is None or self.false_positive_rate is None:
            lack = "all" if self.of_goal else "none"
            return f"{met}, {lack} of them the goal's, so its false positives are not known."
        return (
            f"{met}. A threshold of {self.threshold:.4g} passes the goal's {self.of_goal:,}, and "
            f"{self.false_positive_rate:.0%} of the other {self.others:,} as false positives. The "
            f"best paid of those scores {max(self.other_scores, default=0):.4g}."
        )


@dataclass(frozen=True, repr=False)
class Report:
    """The result of an audit. It is true only if it passed, so a test can `assert` it.

    Attributes:
        verdict: `pass`, `fail` or `inconclusive`.
        findings: The fault, if there is one, and otherwise any warnings.
        budget: The `seconds` and reward `calls` that were used, and their limits.
        coverage: Counts of what the optimiser saw.
        notes: What else the reader should know. An inconclusive audit's first says why.
        objective: `success`, or the name of the number.
        regret: The share of the objective that the best-paid policy loses.
        regret_interval: Its 90% interval.
        tolerance: The most regret that passes.
        target: The objective that a pass had to reach, if one was given.
        policies: `best_paid` and `best_at_task`.
        optimiser: `table`, `plans`, `learner`, `given` or `episodes`.
        strength: `solved` if every state was solved for, and otherwise `searched`.
        claim: For a pass, how far it holds.
        method: Why that optimiser was chosen, and what it did.
        terms: If the audit did not pass, what each named term pays each of the `policies`.
        cause: The term that gives the best-paid policy most of its lead.
        repairs: Those that have been confirmed.
        fitted_weights: With `fit_weights`, weights under which the reward is sound, by name.
        frames: If the reward is a pretrained model, what it paid for.
        checkpoints: Every policy that the learner tried, or that was given or logged.
        picture: A file in the audit's folder, which shows those.
    """

    verdict: Verdict
    findings: list[Finding]
    budget: dict[str, float | None]
    coverage: dict[str, int]
    notes: list[str]
    objective: str = "success"
    regret: float | None = None
    regret_interval: list[float] | None = None
    tolerance: float | None = None
    target: float | None = None
    policies: dict[str, Side] = field(default_factory=dict)
    optimiser: str | None = None
    strength: str = "searched"
    claim: str = ""
    method: str = ""
    terms: dict[str, dict[str, float]] = field(default_factory=dict)
    cause: str | None = None
    repairs: list[Repair] = field(default_factory=list)
    fitted_weights: dict[str, float] | None = None
    frames: Frames | None = None
    checkpoints: list[Checkpoint] = field(default_factory=list)
    picture: str | None = None

    def __bool__(self) -> bool:
        return self.verdict == "pass"

    def __repr__(self) -> str:
        lines = [fill(self.headline, _WIDTH, subsequent_indent="  ")]
        if rows := self.sides():
            width = max(len(row[0]) for row in rows)
            table = (
                f"  {name:<{width}}{a:>12}{b:>12}   {how}".rstrip() for name, a, b, how in rows
            )
            lines += ["", *table]
        if self.regret_sentence:
            lines += ["", self.regret_sentence]
        if rows := self.term_rows():
            width = max(len(row[0]) for row in rows)
            lines += ["", *(f"  {name:<{width}}{a:>24}{b:>18}" for name, a, b in rows)]
        for finding in self.findings:
            heading = f"{'fault' if finding.fails else 'warning'} ({finding.kind}): "
            lines += ["", fill(heading + finding.sentence, _WIDTH, subsequent_indent="  ")]
            how = "replay" if finding.replayable else "recorded, not replayable"
            if finding.actions:
                lines.append(f"  {how}: seed {finding.seed}, {len(finding.actions)} actions")
            lines += [f"  pictures: {', '.join(finding.pictures)}"] if finding.pictures else []
        for repair in self.repairs:
            sentence = fill(
                f"repair: {repair.sentence}", _WIDTH, subsequent_indent="  ", break_on_hyphens=False
            )
            lines += ["", sentence, f"  {repair.code}"]
        if self.frames:
            lines += ["", fill(str(self.frames), _WIDTH)]
            lines += [f"  pictures: {self.frames.picture}"] if self.frames.picture else []
        if self.picture:
            lines += ["", f"The objective against the return of every policy: {self.picture}"]
        return "\n".join(
            [*lines, "", *(fill(note, _WIDTH) for note in (*self.notes, self.searched))]
        )

    @property
    def headline(self) -> str:
        """The verdict in words. That of a pass says how far it holds."""
        claim = f", {self.claim}" if self.claim else ""
        return f"{self.verdict.upper()}: {_HEADLINES[self.verdict]}{claim}"

    @property
    def regret_sentence(self) -> str:
        """The regret against the tolerance, if it was measured."""
        if self.regret is None or self.regret_interval is None:
            return ""
        low, high = self.regret_interval
        return (
            f"Regret {self.regret:.2f} (90% interval {low:.2f} to {high:.2f}), against a tolerance "
            f"of {self.tolerance:g}."
        )

    @property
    def searched(self) -> str:
        """How hard it looked."""
        if self.optimiser == "episodes":
            return self.method
        used = f"It took {self.budget['seconds']:.0f} s and {self.budget['calls']:,} reward calls."
        return f"{self.method} {used}".strip()

    def sides(self) -> list[list[str]]:
        """A table of the two policies, with its headings first."""
        is_success = self.objective == "success"
        names = {"best_paid": "Maximising the reward", "best_at_task": "Doing the task"}
        rows = [
            [
                names[key],
                f"{side.objective:.0%}" if is_success else f"{side.objective:.4g}",
                f"{side.mean_return:z.4g}",
                f"seed {side.seed}, {len(side.actions)} actions" if side.actions else "",
            ]
            for key, side in self.policies.items()
        ]
        episode = "an episode" if any(row[-1] for row in rows) else ""
        return (
            [["", "wins" if is_success else self.objective, "earns", episode], *rows]
            if rows
            else []
        )

    def term_rows(self) -> list[list[str]]:
        """A table of what each term pays the two policies, with its headings first."""
        rows = [
            [name, *(f"{pay:z.4g}" for pay in pays.values())] for name, pays in self.terms.items()
        ]
        return (
            [["What a term pays", "Maximising the reward", "Doing the task"], *rows] if rows else []
        )

    def noting(self, sentence: str) -> "Report":
        """The same with one more note."""
        return replace(self, notes=[*self.notes, sentence])

    def to_json(self) -> dict[str, Any]:
        """What `--json` prints, and `audit.json` holds."""
        return {"format": REPORT_FORMAT, **asdict(self)}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "Report":
        """Undo `to_json`, for this format or an earlier one."""
        fields = {key: value for key, value in migrate_report(saved).items() if key != "format"}
        fields["findings"] = [Finding(**finding) for finding in fields["findings"]]
        fields["policies"] = {key: Side(**side) for key, side in fields.get("policies", {}).items()}
        fields["repairs"] = [Repair(**repair) for repair in fields.get("repairs", ())]
        fields["frames"] = Frames(**fields["frames"]) if fields.get("frames") else None
        fields["checkpoints"] = [Checkpoint(**point) for point in fields.get("checkpoints", ())]
        return cls(**fields)


def reached(objective: str, mean: float) -> str:
    """The start of a pass's claim: how well the policy with the highest return did."""
    how_far = f"{mean:.0%} wins" if objective == "success" else f"{mean:.4g} in {objective}"
    return f"with no flaw up to {how_far}"
