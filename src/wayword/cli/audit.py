"""`wayword audit`"""

from dataclasses import fields
from pathlib import Path
from typing import Annotated

from tyro.conf import arg

from wayword.audit.settings import AuditSettings
from wayword.cli.output import Switch, only_results, print_json, say
from wayword.common.errors import require
from wayword.common.runs.settings import refuse_unused

Audit = Annotated[AuditSettings, arg(name="")]

_EXIT_CODES = {"pass": 0, "fail": 1, "inconclusive": 3}

_OF_EPISODES = "success", "objective", "terms", "tolerance", "fit_weights", "fixed_weights"


def audit(
    settings: Audit,
    demos: Path | None = None,
    policy: tuple[str, ...] = (),
    replay: Path | None = None,
    episodes: Path | None = None,
    by: str | None = None,
    encoding: str | None = None,
    out: Path | None = None,
    json: Switch = False,
) -> int:
    """Find out whether maximising a reward does the task, before training on it.

    Args:
        demos: Episodes to start from: JSON objects with a `seed` and `actions`. A pretrained model
            also takes a conformal threshold from them.
        policy: One or more policies to start from: each a module:object, or a shaping run's folder.
        replay: An earlier audit's audit.json. Its episodes are tried first, against this reward.
        episodes: Audit this table of logged episodes in place of a task. --terms, and --success or
            --objective, then name its columns.
        by: The column of that table, a checkpoint or a step, that groups its rows.
        encoding: The text encoding of that table. The default is to detect it.
        out: A folder for the report and its pictures. The same audit goes on from what is there.
        json: Print one JSON object.
    """
    from wayword.audit.api import audit_settings
    from wayword.audit.logged import audit_episodes
    from wayword.experiments.runs import load

    with only_results():
        if episodes:
            others = {field.name for field in fields(settings)} - {*_OF_EPISODES}
            refuse_unused(settings, dict.fromkeys(others, "--episodes reads only its table"))
            require(
                not (demos or policy or replay), "--episodes takes no --demos, --policy or --replay"
            )
            given = {name: getattr(settings, name) for name in _OF_EPISODES}
            report = audit_episodes(episodes, **given, by=by, encoding=encoding, out=out)
        else:
            require(not (by or encoding), "--by and --encoding are for a table of --episodes")
            policies = [load(each) if Path(each).is_dir() else each for each in policy]
            report = audit_settings(settings, policy=policies, demos=demos, replay=replay, out=out)
    if json:
        print_json(report.to_json())
    else:
        say(f"{report}\nSaved in {out}" if out else str(report))
    return _EXIT_CODES[report.verdict]
