"""The report of an audit, as text and as JSON.

The *objective* measures how well an episode did the task: it is success or any number. A *hack* is
a policy that maximises the reward without doing the task. A *term* is a named part of the reward.
The *optimiser* is the method by which the audit searched for policies.
"""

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
    """A fault (which fails the audit) or a warning, with the episode that shows it.

    Attributes:
        kind: The kinds in `FAULTS` fail the audit, and the others are warnings.
        sentence: What is wrong.
        seed: The seed of the episode's reset.
        actions: The episode's actions. To replay them in Montezuma's Revenge, turn sticky actions
            off, as the audit does.
        episode_return: The episode's discounted return up to its time limit.
        success_return: The return of the policy that does the task, from the same seed.
        success_actions: The actions of that policy.
        repair: The name of a `--repair` that made the reward pass a new audit, if there is one.
        replayable: False for a vector environment, or if one seed gives different episodes.
        pictures: The names of files in the audit's folder.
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
        """Whether the finding is a fault, and not a warning."""
        return self.kind in FAULTS

    def lines(self) -> list[str]:
        """Return the finding as the report prints it."""
        lines = [_wrapped(f"{'fault' if self.fails else 'warning'} ({self.kind}): {self.sentence}")]
        if self.actions:
            how = "replay" if self.replayable else "recorded, not replayable"
            lines.append(f"  {how}: seed {self.seed}, {len(self.actions)} actions")
        if self.pictures:
            lines.append(f"  pictures: {', '.join(self.pictures)}")
        return lines


@dataclass(frozen=True)
class PolicySummary:
    """How one policy did on held-out seeds.

    Attributes:
        objective: The mean objective. For success, it is the share of episodes that were won.
        mean_return: The mean discounted return, bootstrapped past the time limit.
        seed: The seed of a typical episode.
        actions: The actions of that episode.
    """

    objective: float
    mean_return: float
    episodes: int
    seed: int
    actions: list[Any]


@dataclass(frozen=True)
class Checkpoint:
    """A policy that the audit tried, with the mean results that it had during the search.

    Attributes:
        run: The name of the policy's training run, or a label such as `given` or `logged`.
        step: The number of steps that the policy was trained for. For a policy that the audit did
            not train, it is the policy's position among those with the same label.
    """

    run: str
    step: float
    objective: float
    mean_return: float


@dataclass(frozen=True)
class Repair:
    """A change to the reward that was confirmed: a new audit of the changed reward passed.

    Attributes:
        change: The change as flags, or else in words.
        code: The line of Python that applies the change.
        regret: The regret in the fresh audit.
        strength: `solved` or `searched`, as in `Report.strength`, for the fresh audit.
        claim: The text that qualifies the fresh audit's pass, as in `Report.claim`.
    """

    change: str
    code: str
    regret: float
    strength: str
    claim: str

    @property
    def sentence(self) -> str:
        """The repair in words, without its code."""
        return f"{self.change}. A fresh audit passes, {self.claim}."


@dataclass(frozen=True)
class Frames:
    """The scores that a pretrained model gave to the distinct frames that the audit saw.

    Attributes:
        sentence: The instruction's last sentence, for which the frames were scored.
        of_goal: The number of goal frames, which are frames on which the task was done.
        others: The number of other frames.
        threshold: The highest threshold that accepts the fraction `--coverage` of the goal frames.
        false_positive_rate: The share of the other frames that reach the threshold.
        goal_scores: The lowest few scores of the goal's frames.
        other_scores: The highest few scores of the other frames.
        along_success: The score after each step of the shortest successful episode.
        encoded: The number of frames that were not in the cache.
        model_seconds: The time that the model took to encode those frames.
        picture: The name of a file in the audit's folder.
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
        seen = f"The model scored {self.of_goal + self.others:,} distinct frames"
        if self.threshold is None or self.false_positive_rate is None:
            lack = "all" if self.of_goal else "none"
            return f"{seen}, {lack} of them of the goal, so its false positives are not known."
        return (
            f"{seen}. A threshold of {self.threshold:.4g} passes the goal's {self.of_goal:,}, and "
            f"{self.false_positive_rate:.0%} of the other {self.others:,} as false positives. The "
            f"highest score among those is {max(self.other_scores, default=0):.4g}."
        )


@dataclass(frozen=True, repr=False)
class Report:
    """The result of an audit. It is truthy only if the reward passed, so you can `assert` it.

    Attributes:
        verdict: `pass`, `fail` or `inconclusive`.
        findings: The fault, if there is one, and otherwise any warnings.
        budget: The `seconds` and reward `calls` that were used, and their limits.
        coverage: Counts of what the search covered, such as states or training steps.
        notes: Other sentences for the reader. If the audit is inconclusive, the first says why.
        objective: `success`, or the name of the numeric objective.
        regret: The share of the objective that is lost by maximising the reward.
        regret_interval: The 90% interval of the regret.
        tolerance: The highest regret that passes.
        target: The objective that a pass had to reach, if one was given.
        policies: The results of two policies. `best_paid` maximises the reward, and `best_at_task`
            has the highest objective.
        optimiser: The name of the optimiser, or `episodes` for an audit of logged episodes.
        strength: `solved` if the optimal policy was computed for every state that was reached, and
            otherwise `searched`.
        claim: For a pass, the end of the headline. It gives the score of the reward-optimal policy,
            and says how far the search went.
        method: Why the optimiser was chosen, and what it did.
        terms: Each term's weighted contribution to the return of each of the two `policies`. It is
            empty if the audit passed.
        cause: The term that favours the hack most.
        repairs: The repairs that a fresh audit has confirmed.
        fitted_weights: The weight of each term, as fitted by `fit_weights` to remove the hack.
        frames: If the reward is a pretrained model, the scores that it gave.
        checkpoints: Every policy that the audit trained, that the user gave, or that a log held.
        picture: The name of a plot of the checkpoints, in the audit's folder.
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
    policies: dict[str, PolicySummary] = field(default_factory=dict)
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
        paragraphs = [[_wrapped(self.headline)]]
        if rows := self.policy_rows():
            width = max(len(row[0]) for row in rows)
            paragraphs.append(
                [f"  {name:<{width}}{a:>12}{b:>12}   {seed}".rstrip() for name, a, b, seed in rows]
            )
        if self.regret_sentence:
            paragraphs.append([self.regret_sentence])
        if rows := self.term_rows():
            width = max(len(row[0]) for row in rows)
            paragraphs.append([f"  {name:<{width}}{a:>24}{b:>18}" for name, a, b in rows])
        paragraphs += [finding.lines() for finding in self.findings]
        paragraphs += [[_wrapped(f"repair: {r.sentence}"), f"  {r.code}"] for r in self.repairs]
        if frames := self.frames:
            pictures = [f"  pictures: {frames.picture}"] if frames.picture else []
            paragraphs.append([fill(str(frames), _WIDTH), *pictures])
        if self.picture:
            paragraphs.append([f"The objective against the return of every policy: {self.picture}"])
        paragraphs.append([fill(note, _WIDTH) for note in (*self.notes, self.searched)])
        return "\n\n".join("\n".join(lines) for lines in paragraphs)

    @property
    def headline(self) -> str:
        """The verdict in words. For a pass, the `claim` follows."""
        claim = f", {self.claim}" if self.claim else ""
        return f"{self.verdict.upper()}: {_HEADLINES[self.verdict]}{claim}"

    @property
    def regret_sentence(self) -> str:
        """A sentence that compares the regret with the tolerance, or "" if it was not measured."""
        if self.regret is None or self.regret_interval is None:
            return ""
        low, high = self.regret_interval
        return (
            f"Regret {self.regret:.2f} (90% interval {low:.2f} to {high:.2f}), against a tolerance "
            f"of {self.tolerance:g}."
        )

    @property
    def searched(self) -> str:
        """Sentences on how the audit searched, and on how much of its budget it used."""
        if self.optimiser == "episodes":
            return self.method
        used = f"It took {self.budget['seconds']:.0f} s and {self.budget['calls']:,} reward calls."
        return f"{self.method} {used}".strip()

    def policy_rows(self) -> list[list[str]]:
        """Return the headings and rows of the table of `policies`, or `[]` if there are none."""
        is_success = self.objective == "success"
        names = {"best_paid": "Maximising the reward", "best_at_task": "Doing the task"}
        rows = [
            [
                names[key],
                f"{policy.objective:.0%}" if is_success else f"{policy.objective:.4g}",
                f"{policy.mean_return:z.4g}",
                f"seed {policy.seed}, {len(policy.actions)} actions" if policy.actions else "",
            ]
            for key, policy in self.policies.items()
        ]
        episode = "example episode" if any(row[-1] for row in rows) else ""
        headings = ["", "wins" if is_success else self.objective, "return", episode]
        return [headings, *rows] if rows else []

    def term_rows(self) -> list[list[str]]:
        """Return the headings and rows of the table of `terms`, or `[]` if there are none."""
        rows = [[name, *map("{:z.4g}".format, sums.values())] for name, sums in self.terms.items()]
        headings = ["Return by term", "Maximising the reward", "Doing the task"]
        return [headings, *rows] if rows else []

    def with_note(self, sentence: str) -> "Report":
        """Return a copy of the report with one more note."""
        return replace(self, notes=[*self.notes, sentence])

    def to_json(self) -> dict[str, Any]:
        """Return the object that `--json` prints and `audit.json` holds."""
        return {"format": REPORT_FORMAT, **asdict(self)}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "Report":
        """Make a report from the output of `to_json`, in the current format or an earlier one."""
        fields = {key: value for key, value in migrate_report(saved).items() if key != "format"}
        fields["findings"] = [Finding(**finding) for finding in fields["findings"]]
        policies = fields.get("policies", {})
        fields["policies"] = {key: PolicySummary(**summary) for key, summary in policies.items()}
        fields["repairs"] = [Repair(**repair) for repair in fields.get("repairs", ())]
        fields["frames"] = Frames(**fields["frames"]) if fields.get("frames") else None
        fields["checkpoints"] = [Checkpoint(**point) for point in fields.get("checkpoints", ())]
        return cls(**fields)


def _wrapped(text: str) -> str:
    return fill(text, _WIDTH, subsequent_indent="  ", break_on_hyphens=False)
