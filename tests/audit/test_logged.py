"""The audit of a table of episodes, and the table that the watch writes."""

import csv
import json

import numpy as np
import pytest
import toys
from PIL import Image
from support import RESAVED

import wayword
from wayword import InputError, audit_episodes

COLUMNS = {"success": "won", "terms": ["coins", "goal"]}


def log(path, wins, coins, each=30, delimiter=","):
    """A checkpoint for each share of wins, in which an episode collects about so many coins."""
    rng = np.random.default_rng(0)
    with path.open("w", newline="") as file:
        writer = csv.writer(file, delimiter=delimiter)
        writer.writerow(["Step", "name", "won", "coins", "goal"])
        for number, (share, mean) in enumerate(zip(wins, coins, strict=True), start=1):
            for won in rng.random(each) < share:
                writer.writerow(
                    [number * 5000, f"model_{number}", won, rng.poisson(mean), 10 * won]
                )
    return path


def hacked(path, **options):
    return log(path, [0.2, 1, 0.6, 0], [1, 2, 12, 30], **options)


@pytest.mark.parametrize("by", ["step", "name", None])
def test_a_hack_is_found_with_its_cause_and_new_weights(tmp_path, by):
    report = audit_episodes(hacked(tmp_path / "log.csv"), **COLUMNS, by=by, fit_weights=True)
    paid, best = report.policies.values()
    assert (report.verdict, report.cause, report.repairs) == ("fail", "coins", [])
    assert (paid.objective, best.objective) == (0, 1)
    assert 10 * report.fitted_weights["goal"] > 2 * 28 * report.fitted_weights["coins"] > 0
    assert "not confirmed" in report.notes[-1]


@pytest.mark.parametrize("each", [300, 302])
def test_rows_that_are_left_over_do_not_thin_the_others(tmp_path, each):
    report = audit_episodes(hacked(tmp_path / "log.csv", each=each), **COLUMNS)
    assert (report.coverage["policies"], report.policies["best_paid"].episodes) == (12, 50)


def test_a_log_never_passes(tmp_path):
    report = audit_episodes(log(tmp_path / "log.csv", [0, 0.5, 1], [1, 2, 3]), **COLUMNS, by="step")
    assert (report.verdict, report.regret) == ("inconclusive", 0)
    assert "only a search can pass" in report.notes[0]


def test_noise_among_many_equal_checkpoints_is_no_fail(tmp_path):
    table = log(tmp_path / "log.csv", [0.6] * 60, [40] * 60, each=20)
    assert audit_episodes(table, **COLUMNS, by="step").verdict == "inconclusive"


def test_the_command_saves_a_report_with_its_picture(cli, tmp_path):
    words = "audit", "--episodes", hacked(tmp_path / "log.csv"), "--success", "won", "--by", "step"
    result = cli(*words, "--terms", "coins", "goal", "--out", tmp_path / "audit", "--json")
    report = json.loads(result.out)
    assert (result.code, [point["step"] for point in report["checkpoints"]][:2]) == (
        1,
        [5000, 10000],
    )
    assert Image.open(tmp_path / "audit" / report["picture"]).format == "PNG"
    assert "The objective against the return" in wayword.write_report(tmp_path / "audit").read_text(
        "utf-8"
    )
    for more, cause in (
        (["--terms", "coins", "name"], "line 2: name is 'model_1'; expected a number"),
        (["--terms", "coins", "gems"], "no column gems"),
        ([], "needs --terms"),
        (["--terms", "coins", "--gamma", 0.9], "--gamma would have no effect"),
        (["--terms", "coins", "--task", "gallery/lap-race"], "--task would have no effect"),
    ):
        result = cli(*words, *more)
        assert (result.code, cause in result.err) == (2, True), result.err
    assert "give --task" in cli("audit").err


def test_too_few_episodes_are_said_to_be(tmp_path):
    report = audit_episodes(hacked(tmp_path / "log.csv", each=3), **COLUMNS, by="name")
    assert (report.verdict, "too few episodes" in report.notes[0]) == ("inconclusive", True)
    with pytest.raises(InputError, match="not true or false"):
        audit_episodes(tmp_path / "log.csv", "step", terms=["goal"])


@pytest.mark.parametrize("resave", RESAVED.values(), ids=RESAVED)
def test_a_log_reads_the_same_however_it_was_saved(tmp_path, resave):
    plain, other = hacked(tmp_path / "plain.csv"), hacked(tmp_path / "other.csv", delimiter=";")
    other.write_bytes(resave(other.read_text()))
    first, second = (audit_episodes(path, **COLUMNS).to_json() for path in (plain, other))
    assert first | {"budget": None} == second | {"budget": None}


def test_the_watch_writes_such_a_table_with_discounted_terms(tmp_path):
    def resting(before, action, after, info):
        return {"resting": 0.1 * (action == toys.STAY)}

    env = wayword.Watch(
        wayword.add_reward(toys.Corridor(), resting), gamma=0.9, out=tmp_path, patience=10**6
    )
    for action in [1] * 16 + [toys.STAY] * 16:
        env.reset(seed=0)
        while not any(env.step(action)[2:4]):
            pass
    table = tmp_path / "returns.csv"
    report = audit_episodes(table, "success", terms=["resting", "rest"], by="step")
    assert (report.verdict, report.cause) == ("fail", "resting")
    assert report.terms["rest"]["best_at_task"] == pytest.approx(0.9**4)
    assert report.terms["resting"]["best_paid"] == pytest.approx(1 - 0.9**80)
