import sys
import time

from wayword.common.runs.progress import note, progress


def test_without_a_terminal_progress_is_a_line_every_ten_seconds_and_at_the_end(
    capsys, monkeypatch
):
    now = 0
    monkeypatch.setattr(time, "monotonic", lambda: now)
    with progress("job", 4) as report:
        for done in 1, 2, 3, 4:
            now = 4 * done
            report(done, "loss 1")
    assert capsys.readouterr() == (
        "",
        "job: 3/4, loss 1, 0:00:04 left\njob: 4/4, loss 1, 0:00:00 left\n",
    )


def test_a_terminal_gets_a_bar_in_which_text_stays_text(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    with progress("[red]job", 3) as report:
        report(3, "loss 1")
    shown = capsys.readouterr().err
    assert "[red]job" in shown
    assert "━" in shown


def test_control_characters_are_escaped(capsys):
    note("id \x1b[2J दाएँ")
    assert capsys.readouterr().err == "id \\x1b[2J दाएँ\n"
