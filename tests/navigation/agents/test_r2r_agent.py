"""The trained agent that comes with the clone, `agents/r2r`."""

import re
import sys

import pytest
from support import ROOT, read

import wayword
from wayword import Candidate

AGENT = ROOT / "agents/r2r"


@pytest.mark.parametrize(("word", "door"), [("left", "west"), ("right", "east")])
def test_it_steps_the_way_that_it_is_told_without_the_bert_extra(word, door, monkeypatch):
    for module in "huggingface_hub", "tokenizers", "transformers":
        monkeypatch.setitem(sys.modules, module, None)
    instruction = f"Turn {word} and walk down the hallway. Stop in front of the stairs."
    journey = wayword.load(AGENT).start(instruction, "hall", heading=0.0)
    doors = [Candidate("west", -1.57, 0.0, 2.0), Candidate("east", 1.57, 0.0, 2.0)]
    decision = journey.step(doors, captions=["a hallway with a wooden floor"] * 8)
    assert decision.candidate.viewpoint == door
    assert max(decision.probabilities) > 0.8
    assert 0 < decision.chance_of_success < 1


def test_it_is_small_and_names_no_folder():
    assert sum(file.stat().st_size for file in AGENT.iterdir()) < 10**7
    for file in AGENT.glob("*.json*"):
        assert not re.search(r'"(/|[A-Z]:\\)[^"]', file.read_text("utf-8")), file


def test_its_readme_gives_the_hash_of_its_weights():
    assert read(AGENT / "summary.json")["weights_sha256"] in (AGENT / "README.md").read_text(
        "utf-8"
    )


def test_it_has_the_scores_in_its_readme_on_val_unseen(real, val_unseen):
    views = wayword.Dataset(real / "r2r").views(val_unseen.graph)
    result = wayword.evaluate(
        wayword.load(AGENT).policy, val_unseen, views, protocols=["self-stop"]
    )
    scores = result["protocols"]["self-stop"]
    row = re.search(r"\| `agents/r2r` \| (\S+) / (\S+) ", (AGENT / "README.md").read_text("utf-8"))
    # Another processor's rounding may change a few episodes.
    assert [scores["sr"], scores["spl"]] == pytest.approx(list(map(float, row.groups())), abs=0.3)
