"""Protect saved evaluation results from being overwritten by a different or smaller evaluation."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from wayword.common.errors import InputError, join_first, require
from wayword.common.storage.atomic import locked_folder, require_own_folder, write_json
from wayword.common.storage.formats import check_version
from wayword.common.storage.records import read_record, read_records

EVALUATION_FORMAT = 1

ANSWERS_FILE, SCORES_FILE = "answers.jsonl", "scores.json"


def predicted_ids(file: Path) -> set[str]:
    """Return the episode ids in a leaderboard file, or an empty set if it cannot be read."""
    if file.is_file():
        with suppress(InputError):
            return {record.label("instr_id") for record in read_records(file)}
    return set()


@contextmanager
def lock_evaluation(
    out: Path, config: Mapping[str, Any], ids: Collection[str], protocols: Sequence[str]
) -> Iterator[None]:
    """Lock a folder for one evaluation. A rerun may add episodes and protocols, but not drop any.

    Args:
        out: The evaluation's folder.
        config: The settings and hashes that the scores depend on, as JSON values.
        ids: The ids of the episodes to be scored.
        protocols: The protocols (rules for ending an episode) to score them under.
    """
    file = out / "evaluation.json"
    require_own_folder(out, "the folder of an evaluation", file.name)
    with locked_folder(out, "another evaluation is writing here"):
        if file.exists() and any((out / name).exists() for name in (ANSWERS_FILE, SCORES_FILE)):
            stored = read_record(file).fields
            check_version(file, "evaluation", stored.get("format"), EVALUATION_FORMAT)
            changed = [key for key, value in config.items() if stored.get(key, value) != value]
            problem = f"{out}: holds an evaluation with another {join_first(changed)}"
            require(not changed, f"{problem}; choose another --out")
        scored_ids = {name for each in protocols for name in predicted_ids(out / f"{each}.json")}
        require(
            scored_ids <= set(ids),
            f"{out}: holds an evaluation of {len(scored_ids)} episodes, and this one would lose "
            f"{len(scored_ids - set(ids))} of them; raise --limit, or choose another --out",
        )
        # `beacon-token` is the one protocol that an evaluation runs only on request.
        require(
            "beacon-token" in protocols or not (out / "beacon-token.json").exists(),
            f"{out}: holds scores under beacon-token, which this evaluation would lose; give "
            "--beacon-token, or choose another --out",
        )
        write_json(file, {"format": EVALUATION_FORMAT, **config}, indent=2)
        yield
