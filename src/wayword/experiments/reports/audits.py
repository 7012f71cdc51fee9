"""The section of a report that shows an audit."""

from pathlib import Path

from wayword.audit.report.folder import read_audit
from wayword.common.pages.page import Block, Section, Text, TitledTable, saved_picture
from wayword.common.pages.tables import Table

_RETURNS_CAPTION = "The return so far, for the hack and for an episode that does the task."


def audit_section(folder: Path, title: str | None = None) -> Section:
    """Return a section with a reward audit's verdict, its policies, and a replay of each fault."""
    report = read_audit(folder)
    tone = report.verdict if report.verdict in ("pass", "fail") else "warning"
    blocks: list[Block] = [Text(f"{report.headline}.", tone)]
    if policy_rows := report.policy_rows():
        blocks += [
            TitledTable("Two policies", Table(policy_rows[0], policy_rows[1:])),
            Text(report.regret_sentence),
        ]
    if report.picture:
        caption = "The objective against the return of every policy that was tried."
        blocks += saved_picture(folder / Path(report.picture).name, caption)
    if terms := report.term_rows():
        blocks.append(TitledTable("Terms", Table(terms[0], terms[1:])))
    for finding in report.findings:
        heading = f"{'Fault' if finding.fails else 'Warning'} ({finding.kind})"
        blocks.append(Text(f"{heading}: {finding.sentence}"))
        episode = f"{len(finding.actions)} actions from the seed {finding.seed}"
        for name in finding.pictures if finding.fails else ():
            caption = f"The replay: {episode}." if name.endswith(".gif") else _RETURNS_CAPTION
            blocks += saved_picture(folder / Path(name).name, caption)
    if frames := report.frames:
        blocks.append(Text(str(frames)))
        caption = "The frames that the model rewards. Each frame has its score above it."
        if frames.picture:
            blocks += saved_picture(folder / Path(frames.picture).name, caption)
    blocks += [Text(f"Repair: {r.sentence} In code: {r.code}") for r in report.repairs]
    blocks += [Text(note) for note in (*report.notes, report.searched)]
    return Section(title or f"Audit: {folder.resolve().name}", blocks)
