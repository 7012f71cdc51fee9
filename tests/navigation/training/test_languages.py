"""Instructions that are not in English are learned, or refused with the remedy."""

import json

import pytest
from support import entry, tiny, write_data_folder
from tokenizers import BertWordPieceTokenizer

import wayword
from wayword import InputError, InputWarning

TELUGU = "ఎడమవైపు తిరిగి తలుపు దగ్గర ఆగండి."
TRAIN = ["--method", "bc", "--updates", 1, "--width", 16]


def write_tokenizer(folder, text):
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *text.split()]
    folder.mkdir()
    BertWordPieceTokenizer({piece: number for number, piece in enumerate(pieces)}).save(
        str(folder / "tokenizer.json")
    )
    return folder


def write_rxr(folder, **texts):
    write_data_folder(folder, []).joinpath("R2R_val.json").unlink()
    route = {"scan": "s", "path": ["a", "b", "c"], "heading": 0}
    rows = [
        json.dumps(route | {"instruction_id": number, "language": tag, "instruction": text})
        for number, (tag, text) in enumerate((t, x) for t, some in texts.items() for x in some)
    ]
    (folder / "rxr_train_guide.jsonl").write_text("\n".join(rows), "utf-8")
    return folder


@pytest.mark.parametrize(
    ("on", "back", "extras"),
    [("一直向前走", "向左转回来", "床门桌椅灯窗"), ("ตรงไป", "เลี้ยวซ้าย", "กขคงจฉ")],
)
def test_a_script_without_spaces_is_learned(tmp_path, on, back, extras):
    def entries(ends):
        texts = [[f"{way}{end}" for end in ends] for way in (on, back)]
        return [entry(1, "abcf", texts[0]), entry(2, "abde", texts[1])]

    data = write_data_folder(tmp_path / "data", entries(extras[:3]), split="train")
    write_data_folder(data, entries(extras[3:]))
    learning = {"updates": 60, "learning_rate": 1e-2, "dropout": 0, "views": "none"}
    wayword.train(tiny(data, logs="expert", method="bc", **learning), tmp_path / "run")
    policy, episodes = wayword.load(tmp_path / "run").policy, wayword.Dataset(data).episodes("val")
    scores = wayword.evaluate(policy, episodes, protocols=["self-stop"])["protocols"]
    assert scores["self-stop"]["ndtw"] == 100  # Only the words tell the two routes apart.


def test_words_that_never_recur_are_refused(tmp_path):
    texts = [f"goto{number}andstop" for number in range(200)]
    data = write_data_folder(tmp_path / "data", [entry(1, "abc", texts)], split="train")
    with pytest.raises(InputError, match=r"100% of their words are unknown.*spaces"):
        wayword.train(tiny(data), tmp_path / "run")


@pytest.mark.parametrize("flags", ["--tokenizer", "--agent scout --word-vectors"])
def test_one_language_that_a_bert_cannot_spell_is_refused(tmp_path, cli, flags):
    data = write_rxr(tmp_path / "data", en=["walk on."] * 20, te=[TELUGU] * 2)
    bert, run = write_tokenizer(tmp_path / "bert", "walk on ."), tmp_path / "run"
    words = ["--data", data, "--logs", "expert", *TRAIN, *flags.split(), bert, "--out", run]
    result = cli("nav", "train", *words)
    assert (result.code, run.exists()) == (2, False)
    assert "cannot spell 9% of the texts" in result.err
    assert "bert-base-multilingual-cased" in result.err


def test_a_run_says_when_it_is_given_a_language_that_it_cannot_spell(tmp_path):
    data = write_rxr(tmp_path / "data", en=["walk on."], te=[TELUGU])
    bert = write_tokenizer(tmp_path / "bert", "walk on .")
    wayword.train(tiny(data, tokenizer=bert, language="en", updates=1), tmp_path / "run")
    with pytest.warns(InputWarning, match="cannot read these instructions"):
        wayword.load(tmp_path / "run").start(TELUGU, "a", 0.0)


def test_an_empty_tokenizer_is_refused(houses, tmp_path):
    with pytest.raises(InputError, match="has no words"):
        wayword.train(tiny(houses, tokenizer=write_tokenizer(tmp_path / "b", "")), tmp_path / "run")


def test_a_saved_log_must_be_in_the_language_that_is_asked_for(tmp_path, cli):
    data = write_rxr(tmp_path / "data", en=["walk on."], te=[TELUGU])
    for name, only, code in ("both", [], 2), ("english", ["--language", "en"], 0):
        log = tmp_path / f"{name}.parquet"
        assert cli("nav", "log", "--data", data, "--kind", "expert", *only, "--out", log).code == 0
        words = ["--data", data, "--logs", log, "--language", "en", "--out", tmp_path / name]
        result = cli("nav", "train", *TRAIN, *words)
        assert (result.code, "used whole" in result.err) == (code, code == 2)


def test_predictions_in_another_language_are_not_called_unknown(tmp_path, cli):
    data = write_rxr(tmp_path / "data", en=["walk on."], te=[TELUGU])
    file = tmp_path / "walks.json"
    file.write_text(json.dumps([{"instr_id": i, "trajectory": ["a", "b"]} for i in ("0", "7_1")]))
    words = [file, "--data", data, "--split", "train", "--language", "en"]
    assert json.loads(cli("nav", "score", *words, "--json").out)["episodes"] == 1
    result = cli("nav", "import", *words, "--out", tmp_path / "log.parquet")
    assert (result.code, "not in the --language" in result.err) == (2, True)
