"""The two sources of pairs, and the false pairs that are made from them."""

import csv
import warnings
from collections import Counter

import numpy as np
import pytest
from made_pairs import GAMES, write_pairs
from support import RESAVED, damaged_bytes

from wayword import InputError, InputWarning
from wayword.envs.montezuma import things
from wayword.envs.montezuma.random_rollouts import VERBS
from wayword.rewards.matcher import wording
from wayword.rewards.matcher.atari_lang import read_atari_lang
from wayword.rewards.matcher.mirroring import with_mirror_images
from wayword.rewards.matcher.negatives import negatives
from wayword.rewards.matcher.recorded import Recording


def read(folder):
    return read_atari_lang(folder, GAMES["test_games"], GAMES["validation_games"])


@pytest.fixture
def folder(tmp_path):
    return write_pairs(tmp_path / "pairs", clips=3)


def test_the_real_files(real):
    pairs = read_atari_lang(real / "atari-lang", ("249", "324", "958", "1381"), ("1256",))
    assert np.bincount(pairs.split).tolist() == [5222, 205, 1443]
    assert pairs.actions.shape[1] == 150
    # Joined as they should be, "left" goes with the joystick's left and not with its right.
    says_left = [text.lower().strip(" .") == "go left" for text in pairs.sentences]
    taken = pairs.actions[pairs.clip[says_left]]
    assert (taken == 4).mean() > 5 * (taken == 3).mean()


@pytest.mark.parametrize("resave", RESAVED.values(), ids=RESAVED)
def test_files_read_the_same_however_they_were_saved(folder, resave):
    clean = read(folder).fingerprint
    for file in folder.iterdir():
        file.write_bytes(resave(file.read_text("utf-8")))
    assert read(folder).fingerprint == clean


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_a_spreadsheets_quotes_are_not_part_of_a_sentence(folder, quoting):
    file = folder / "annotations.txt"
    rows = [line.split("\t") for line in file.read_text("utf-8").splitlines()]
    rows[0][1], rows[1][1] = '"Jump" over the "skull"', "go left,\tthen up"
    with file.open("w", encoding="utf-8", newline="") as stream:
        csv.writer(stream, "excel-tab", quoting=quoting).writerows([*row, ""] for row in rows)
    assert read(folder).sentences == tuple(sentence.replace("\t", " ") for _, sentence in rows)


def test_a_third_column_is_not_joined_to_the_sentence(folder):
    with (folder / "annotations.txt").open("a") as file:
        file.write("0/0-150.mp4\tgo left\tworker 7\n")
    with pytest.raises(InputError, match="line 16: has 3 columns"):
        read(folder)


def test_lines_that_cannot_be_used_are_counted_and_named(folder):
    with (folder / "annotations.txt").open("a") as file:
        file.write("0/0-150.mp4\t \n0/50-200.mp4\n9/0-150.mp4\tgo\n0/500-650.mp4\tgo\n")
    with (folder / "action_labels.txt").open("a") as file:
        file.write(f"0/clip_10.mp4 {'18 ' * 150}\n0/clip_11.mp4 1 2\n")
    with pytest.warns(InputWarning) as caught:
        assert len(read(folder).sentences) == 15
    actions, sentences = (str(warning.message) for warning in caught)
    assert "1 with the unknown action '18' (line 16), 1 with not 150 actions (line 17)" in actions
    assert "2 with an empty sentence (line 16, 17)" in sentences
    assert "2 with a sentence with no clip (line 18, 19)" in sentences


def test_a_damaged_file_is_read_or_refused_and_never_a_crash(folder):
    outcomes = Counter()
    for file in folder.iterdir():
        whole = file.read_bytes()
        for content in damaged_bytes(whole, 40):
            file.write_bytes(content)
            with warnings.catch_warnings(action="ignore"):
                try:
                    outcomes[len(read(folder).sentences) <= 15] += 1
                except InputError:
                    outcomes["refused"] += 1
        file.write_bytes(whole)
    assert set(outcomes) == {True, "refused"}


def test_a_mirror_image_swaps_the_words_and_the_joystick(folder):
    (folder / "annotations.txt").write_text(
        "".join(f"{game}/0-150.mp4\tGo LEFT, rightwards, upright\n" for game in "034")
    )
    (folder / "action_labels.txt").write_text(
        "".join(f"{game}/clip_0.mp4 {'4 11 2 ' * 50}\n" for game in "034")
    )
    pairs = with_mirror_images(read(folder))
    assert (pairs.sentences[3:], pairs.split[3]) == (("Go right, leftwards, upright",), 0)
    assert pairs.actions[pairs.clip[3], :3].tolist() == [3, 12, 2]


def test_no_phrase_of_the_generated_wording_is_in_two_splits():
    for phrases, keys in (wording.verb_phrases, VERBS), (wording.noun_phrases, things.THINGS[1:]):
        listed = [phrase for key in keys for split in range(3) for phrase in phrases(key, split)]
        assert len(set(listed)) == len(listed)


def test_recorded_boxes_and_sentences_say_what_the_frames_show():
    recording = Recording(60)
    pairs, frame_set, checked = recording.pairs(), recording.frame_set, Counter()

    def red(frame):
        return np.argwhere((frame_set.picture(frame)[48:] == (200, 72, 72)).all(axis=2)) + np.array(
            [48, 0]
        )

    for frames, verb, text in zip(
        frame_set.of_clip, pairs.facts.verb, pairs.sentences, strict=True
    ):
        if VERBS[verb] in ("die", "fall"):
            continue
        first, last, box = red(frames[0]), red(frames[-1]), recording.boxes(frames[-1])[0]
        assert box.top <= last[:, 0].mean() <= box.bottom
        assert box.left <= last[:, 1].mean() <= box.right
        down, across = last.mean(axis=0) - first.mean(axis=0)
        moved = {"left": -across, "right": across, "up": -down, "down": down}
        for way in moved.keys() & set(VERBS[verb].split()):
            assert moved[way] > 4, text
            checked[way] += 1
    assert len(checked) == 4

    for split, rows in enumerate(map(pairs.rows, ("train", "validation", "test"))):
        assert set(recording.split[frame_set.of_clip[rows]].flat) == {split}


def test_near_misses_use_each_sentence_and_each_clip_as_often_as_the_true_pairs_do():
    pairs = Recording(60).pairs()
    made = negatives(pairs, "train")
    for part, same, other in ("verb", "thing", "verb"), ("object", "verb", "thing"):
        rows, sentences, _ = made[part]
        assert len(set(rows)) == len(rows) > 10
        assert Counter(sentences) == Counter(pairs.sentences[row] for row in rows)
        kept, changed = (getattr(pairs.facts, key)[rows].reshape(-1, 2) for key in (same, other))
        assert (kept[:, 0] == kept[:, 1]).all()
        assert (changed[:, 0] != changed[:, 1]).all()


def test_a_folder_that_loses_most_of_its_sentences_is_refused(folder):
    clips = (folder / "action_labels.txt").read_text("utf-8").splitlines()
    (folder / "action_labels.txt").write_text("\n".join(clips[::3]), "utf-8")
    with pytest.raises(InputError, match="most of its lines cannot be used: 10 with"):
        read(folder)
