import random

import pytest
from fgr2r import at_punctuation, boundary_scores

from wayword import split_instruction
from wayword.envs.montezuma import things
from wayword.rewards.matcher.wording import noun_phrases
from wayword.text.phrases import Corrupter, phrases
from wayword.text.splitting import boundaries


@pytest.mark.parametrize(
    ("paragraph", "expected"),
    [
        ("Go down and walk right, then jump.", "Go down|walk right|jump"),
        ("Go down the ladder after walking right.", "walking right|Go down the ladder"),
        ("After you jump, climb. Get the key.", "jump|climb|Get the key"),
        ("Get the key before opening the door, then leave.", "Get the key|opening the door|leave"),
        ("Before you open the door, grab the key. Go left.", "grab the key|open the door|Go left"),
        ("Open the door, but first get the key.", "get the key|Open the door"),
        ("Jump. After that, go left. Finally, wait.", "Jump|go left|wait"),
        ("Walk left, and after jumping, wait", "Walk left|jumping|wait"),
        ("1. Go left\r\n2. Jump 2.5 metres\n- wait", "Go left|Jump 2.5 metres|wait"),
        ("Go left. Before that, jump.", "jump|Go left"),
        ("Go left, but before that, jump", "jump|Go left"),
        ("Grab it after you climb and jump over the skull", "climb|jump over the skull|Grab it"),
        ("Before you climb and jump, wait. Go on", "wait|climb|jump|Go on"),
        ("go left and " + "finally " * 99 + "x", "go left and " + "finally " * 99 + "x"),
        ("At the door, turn left", "At the door, turn left"),
        ("Stop after the table and chairs", "Stop after the table and chairs"),
    ],
    ids=lambda text: text[:30],
)
def test_sentences_come_in_the_order_meant(paragraph, expected):
    assert split_instruction(paragraph) == expected.split("|")


def test_no_word_but_a_connective_is_ever_lost_or_repeated():
    rng = random.Random(0)
    glue = ["and", "then", "after", "before", "but first", ",", ".", "\n", "!", "after that"]
    for _ in range(300):
        kept = [rng.choice(["go", "jumping", "ladder", "é", "中"]) for _ in range(rng.randrange(9))]
        text = " ".join(
            f"{rng.choice(glue)} {word}" if rng.random() < 0.6 else word for word in kept
        )
        words = " ".join(split_instruction(text)).replace(",", " ").split()
        assert sorted(word for word in words if word in kept) == sorted(kept), text


def test_the_splitter_beats_punctuation_on_fine_grained_r2r(real):
    file = real / "fgr2r/FGR2R_val_unseen.json"
    plain = [boundary_scores(file, at_punctuation(marks))[2] for marks in (".!?", ".!?;,")]
    assert boundary_scores(file, boundaries)[2] > max(plain) + 10 > 70


def test_phrases_are_found_with_their_meaning():
    sentence = "Jump to the left over the rolling skulls and climb down the ladder"
    found = {part: list(phrases(sentence, part)) for part in ("verb", "object")}
    texts = [sentence[start:end] for start, end, _ in found["verb"] + found["object"]]
    assert texts == ["Jump to the left", "climb down", "the rolling skulls", "the ladder"]
    assert [phrase.meaning for phrase in found["object"]] == ["enemy skull", "ladder"]


def test_a_corruption_takes_a_training_phrase_that_means_something_else():
    training = ["walk left to the key", "go left by a rope", "jump", "jump left", "wait"] * 3
    training.append("fall down the shaft")  # Too rare to be used.
    verbs, objects = (Corrupter(training, part) for part in ("verb", "object"))
    rng = random.Random(0)
    made = {verbs("run left to the key", rng) for _ in range(60)}
    assert made == {f"{verb} to the key" for verb in ("jump", "jump left", "wait")}
    assert {verbs("leap left", rng) for _ in range(60)} == {"walk left", "go left", "wait"}
    assert objects("grab the big keys", rng) == "grab a rope"
    assert objects("wait", rng) is None


def test_a_noun_is_never_swapped_for_another_name_of_the_same_thing():
    # The generator knows what each of its phrases names.
    names = {
        thing: [n for s in range(3) for n in noun_phrases(thing, s)] for thing in things.THINGS[1:]
    }
    names["ladder"] += ["the ladder slightly", "the stairs"]
    corrupt = Corrupter([f"wait by {n}" for some in names.values() for n in some] * 3, "object")
    rng = random.Random(0)
    for some in names.values():
        made = {corrupt(f"wait by {name}", rng) for name in some for _ in range(40)} - {None}
        assert len(made) > 20
        assert not [text for text in made for name in some if text.startswith(f"wait by {name}")]


@pytest.mark.parametrize(
    ("most", "more", "limit"),
    [("Go left. " * 32, "Go left.", "32"), ("Go " + "x" * 9997, "x", "10,000")],
    ids=["sentences", "characters"],
)
def test_the_limits_are_the_manuals(cli, most, more, limit):
    assert cli("matcher", "split", most).code == 0
    refused = cli("matcher", "split", most + more)
    assert (refused.code, f"the limit is {limit}" in refused.err) == (2, True)


def test_sentences_end_at_the_full_stops_of_other_scripts():
    assert split_instruction("向左走。跳过骷髅。") == ["向左走", "跳过骷髅"]
