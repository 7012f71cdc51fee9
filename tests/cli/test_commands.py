import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from support import damaged_values, read, save

import wayword
from wayword.cli.main import COMMANDS

METRICS = {"episodes", "tl", "ne", "sr", "osr", "spl", "ndtw", "sdtw", "cls"}
PROTOCOLS = ["self-stop", "beacon", "beacon-no-stop"]


def test_from_nothing_to_a_leaderboard_file(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for line in (
        "data houses --out h --houses 2 --paths 20",
        "data r4r --data h --out long",
        "nav log --data h --kind mixture --out log.parquet",
        "nav train --data h --logs log.parquet --method bc --updates 3 --no-cues --out run",
        "nav predict run --split test --out test.json",
        "nav eval run --split train --data long --subset tough",
        "nav draw run --split test --out episode.png",
    ):
        result = cli(*line.split())
        assert result.code == 0, result.err
    assert len(read(tmp_path / "test.json")) == 60
    assert (tmp_path / "episode.png").stat().st_size > 10_000
    refused = cli("nav", "score", "test.json", "--data", "h", "--split", "test")
    assert (refused.code, refused.out) == (2, "")
    assert "R2R_test.json: its paths hold only a start" in refused.err


@pytest.mark.parametrize("revisits", ["allow", "forbid"])
def test_eval_agrees_with_predict_then_score(cli, run, houses, tmp_path, revisits):
    split = "--split", "val_unseen"
    result = json.loads(cli("nav", "eval", run, *split, "--revisits", revisits, "--json").out)
    assert list(result["protocols"]) == list(result["controls"]["random-walk"]) == PROTOCOLS
    assert set(result["controls"]["explorer"]["beacon"]) >= METRICS
    assert (result["revisits"], result["checkpoint"]) == (revisits, "last")
    cli("nav", "predict", run, *split, "--revisits", revisits, "--out", tmp_path / "p.json")
    score = "nav", "score", tmp_path / "p.json", "--data", houses, *split, "--json"
    assert json.loads(cli(*score).out) == result["protocols"]["self-stop"]
    assert json.loads(cli(*score, "--beacon").out) == pytest.approx(result["protocols"]["beacon"])


def test_the_table_shows_the_controls_and_the_protocol_asked_for(cli, run):
    lines = cli("nav", "eval", run, "--split", "val_seen", "--beacon-token").out.splitlines()
    assert "checkpoint: last; revisits: allow" in lines[1]
    assert [line.split()[0] for line in lines[-4:]] == [
        "beacon-token",
        "agent",
        "random-walk",
        "explorer",
    ]


def test_a_log_can_come_from_a_run_or_a_users_policy(cli, run, houses, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "lazy.py").write_text(
        "import numpy\n"
        "def stay(seen, memory, token):\n"
        "    assert seen.captions.shape[1] == 8\n"
        "    return numpy.eye(1 + seen.valid.shape[1])[[0] * len(token)], None\n"
        "def broken(seen, memory, token):\n"
        "    return 1 / 0\n"
    )
    log = "nav", "log", "--data", houses, "--split", "val_seen", "--kind", "expert", "--out", "l"
    assert cli(*log, "--policy", "lazy:stay").code == 0
    assert (wayword.read_log("l").paths.lengths == 1).all()
    assert "at step 0 it raised ZeroDivisionError" in cli(*log, "--policy", "lazy:broken").err
    assert cli(*log, "--policy", run).code == 0
    cli("nav", "predict", run, "--split", "val_seen", "--out", "p.json")
    lengths = [len(row["trajectory"]) for row in read(tmp_path / "p.json")]
    assert np.array_equal(wayword.read_log("l").paths.lengths, lengths)


TRAIN = "nav train --data {data} --out {out} --method bc --logs"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("nav fly", "unknown command"),
        (f"{TRAIN} expert --updatez 3", "--updatez"),
        (f"{TRAIN} expert --updates 0", "updates must be at least 1"),
        (f"{TRAIN} expert --width 30", "width 30 must divide"),
        (f"{TRAIN} expert --fraction 0.00001", "is 0 of them"),
        (f"{TRAIN} expert --holdout 10", "cannot hold out 10"),
        (f"{TRAIN} expert --select-on test", "only a start"),
        (f"{TRAIN} expert --agent bert", "unknown agent 'bert'"),
        (f"{TRAIN} expert --agent nowhere:Agent", "cannot import nowhere"),
        (f"{TRAIN} expert --agent json:Agent", "json has no Agent"),
        (f"{TRAIN} expert --agent builtins:repr", "not a torch module"),
        (f"{TRAIN} expert --views nothing.tsv", "nothing.tsv: no such file"),
        (f"{TRAIN} expert --device cuda:99", "cannot be used"),
        (f"{TRAIN} noisy", "--logs takes a file, expert"),
        (f"{TRAIN} {{data}}/R2R_train.json", "not a Parquet log"),
        ("nav log --data {out} --kind random --out x", "no such folder"),
        ("nav log --data {data} --kind random --out {data}", "is a folder"),
        ("nav log --data {data} --kind random --split test --out {out}", "only a start"),
        ("nav eval {data} --split val_seen", "not a run folder"),
        ("nav eval {run} --split test", "only a start"),
        ("nav eval {run} --split holdout", "held no buildings out"),
        ("nav eval {run} --split val_seen --radius 0", "radius must be above 0"),
        ("nav eval {run} --split val_seen --views none", "trained on captions, but given no views"),
        ("nav draw {run} --split val_seen --episode x --out {out}", "no instruction x"),
        ("nav score {out} --data {data} --split val_seen", "no such file"),
        ("data houses --out {data} --seed 1 --houses 1 --paths 1", "already exists"),
    ],
)
def test_bad_input_exits_2_and_writes_nothing(cli, houses, run, tmp_path, line, message):
    result = cli(
        *(word.format(data=houses, run=run, out=tmp_path / "out") for word in line.split())
    )
    assert (result.code, result.out) == (2, "")
    assert message in result.err
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["config.json", "agent.json"])
def test_random_faults_in_a_run_folder_give_only_clean_errors(run, tmp_path, name):
    copy, refused = shutil.copytree(run, tmp_path / "run"), 0
    for value in damaged_values(read(run / name), 200):
        save(copy / name, value)
        try:
            wayword.load(copy)
        except wayword.InputError:
            refused += 1
    assert refused > 80


def test_help_logging_and_scoring_never_import_torch(world, tmp_path):
    file = save(tmp_path / "p.json", [{"instr_id": f"{i}_0", "trajectory": ["a"]} for i in (1, 2)])
    where = ["--data", str(world), "--split", "val"]
    calls = [["--help"], *([*name.split(), "--help"] for name in COMMANDS)]
    calls += [["nav", "score", str(file), *where]]
    calls += [["nav", "log", *where, "--kind", "random", "--out", str(tmp_path / "l")]]
    program = (
        "import sys, wayword; from wayword.cli.main import main; "
        f"print([main(call) for call in {calls!r}], 'torch' in sys.modules)"
    )
    out = subprocess.run([sys.executable, "-c", program], capture_output=True, check=True).stdout
    assert out.splitlines()[-1].decode() == f"{[0] * len(calls)} False"


def test_what_a_users_agent_prints_stays_out_of_the_json(cli, houses, tmp_path, monkeypatch):
    (tmp_path / "loud.py").write_text(
        "import sys\nfrom wayword.navigation.agents.build import build_agent\n"
        "def agent(spec):\n    print('built')\n    return build_agent('lstm', spec)\n"
        "def quitter(spec):\n    sys.exit('no licence')\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    train = "nav", "train", "--data", houses, "--logs=expert", "--method=bc", "--updates=1"
    trained = cli(*train, "--agent=loud:agent", "--out", tmp_path / "run", "--json")
    scored = cli("nav", "eval", tmp_path / "run", "--split=val_unseen", "--json")
    assert (json.loads(trained.out)["updates"], json.loads(scored.out)["subset"]) == (1, "all")
    assert "built" in trained.err
    left = cli(*train, "--agent=loud:quitter", "--out", tmp_path / "other")
    assert (left.code, "sys.exit('no licence')" in left.err) == (2, True)


def test_help_does_not_break_a_line_where_its_docstring_does(cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "300")
    assert "mixture, random or your own" in cli("nav", "log", "--help").out
