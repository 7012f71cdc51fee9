"""The command `wayword audit`, which searches for policies that hack a reward."""

from dataclasses import fields
from pathlib import Path
from typing import Annotated

from tyro.conf import arg

from wayword.audit.settings import AuditSettings
from wayword.cli.output import Switch, print_json, print_text, stdout_to_stderr
from wayword.common.errors import require
from wayword.common.runs.settings import refuse_unused

_EXIT_CODES = {"pass": 0, "fail": 1, "inconclusive": 3}

_EPISODE_SETTINGS = "success", "objective", "terms", "tolerance", "fit_weights", "fixed_weights"
"""The settings that also apply to an audit of logged episodes."""


def audit(
    settings: Annotated[AuditSettings, arg(name="")],
    demos: Path | None = None,
    policy: tuple[str, ...] = (),
    replay: Path | None = None,
    episodes: Path | None = None,
    by: str | None = None,
    encoding: str | None = None,
    out: Path | None = None,
    json: Switch = False,
) -> int:
    """Find out, before training, whether a policy that maximises a reward solves the task.

    Args:
        demos: Start the audit's search for policies from the demonstrations in this file. Each is a
            JSON object with a `seed` and `actions`. They also calibrate the conformal threshold of
            a pretrained reward model.
        policy: Also start the search from these policies. Each is a module:object, or a shaping
            run's folder.
        replay: Before searching, replay under the current reward the episodes that failed an
            earlier audit. Give that audit's audit.json.
        episodes: Audit this table of logged episodes in place of a task. The flags --terms,
            --success and --objective then name its columns.
        by: Group the rows of the --episodes table by this column, such as a checkpoint or a step.
        encoding: Read the --episodes table in this text encoding. The default is to detect it.
        out: Write the report and its pictures in this folder. Repeating the audit continues from
            what the folder holds.
        json: Print the report as one JSON object.
    """
    from wayword.audit.api import audit_settings
    from wayword.audit.logged import audit_episodes
    from wayword.experiments.runs import load

    with stdout_to_stderr():
        if episodes:
            unused = {field.name for field in fields(settings)} - {*_EPISODE_SETTINGS}
            refuse_unused(settings, dict.fromkeys(unused, "--episodes reads only its table"))
            require(
                not (demos or policy or replay), "--episodes takes no --demos, --policy or --replay"
            )
            episode_settings = {name: getattr(settings, name) for name in _EPISODE_SETTINGS}
            report = audit_episodes(episodes, **episode_settings, by=by, encoding=encoding, out=out)
        else:
            require(not (by or encoding), "--by and --encoding are for a table of --episodes")
            policies = [load(spec) if Path(spec).is_dir() else spec for spec in policy]
            report = audit_settings(settings, policy=policies, demos=demos, replay=replay, out=out)
    if json:
        print_json(report.to_json())
    else:
        print_text(f"{report}\nSaved in {out}" if out else str(report))
    return _EXIT_CODES[report.verdict]
