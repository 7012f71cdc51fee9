"""The manual's examples run, and its links and names are real."""

import contextlib
import re
import runpy
import shlex
import shutil
import sys

import numpy as np
import pytest
import verdicts
from promise import offered
from support import ROOT

import wayword
from wayword.experiments.study_files import NAMED

PAGES = [
    *ROOT.glob("*.md"),
    *ROOT.glob("docs/*.md"),
    ROOT / "results/README.md",
    ROOT / "agents/r2r/README.md",
]
QUICKER = {
    "data houses": "--houses 2 --paths 10",
    "nav train": "--updates 3",
    "shape train": "--steps 64 --no-pictures",
    "shape play": "--episodes 1",
    "shape eval": "--episodes 1",
    "study run": "--dry-run",
    "audit --task": "--calls 30000",
}
"""Flags that are added to a command of the manual, by its first two words, to shorten it."""
SHARED_FOLDERS = {
    "houses": "wayword data houses",
    "runs/first": "wayword nav train --data houses --logs noisy30 --method sparse",
    "runs/a1": "wayword shape train --task montezuma/a1 --reward rule1 --see-progress",
}
"""The folders that a page may use without making them, and the command that makes each."""
TESTED_ELSEWHERE = {"own-method", "own-task"}
"""Pages whose examples are files to save, which have test modules of their own."""


def blocks(page, language):
    return re.findall(f"```{language}\n(.*?)```", page.read_text("utf-8"), re.S)


def commands(page):
    """The `wayword` commands in a page's `sh` blocks, except the demo, which has its own test."""
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    return [line for line in lines if re.match("wayword (?!demo)", line)]


EXAMPLE_PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if page.stem not in TESTED_ELSEWHERE and (commands(page) or blocks(page, "python"))
]


def run_command(cli, line):
    words = shlex.split(line, comments=True)[1:]
    result = cli(*words, *QUICKER.get(" ".join(words[:2]), "").split())
    # Every reward that the manual audits can be hacked until it is repaired.
    finds_hacking = words[0] == "audit" and "--repair" not in words
    assert result.code == (1 if finds_hacking else 0), (line, result.err)


@pytest.fixture(scope="module")
def shared_root(tmp_path_factory):
    return tmp_path_factory.mktemp("manual")


@pytest.fixture
def copy_shared_folder(cli, shared_root, tmp_path):
    """A function that copies one of `SHARED_FOLDERS` into `tmp_path`. Each is made only once."""

    def make(name):
        if (shared_root / name).exists():
            return
        if "--data houses" in SHARED_FOLDERS[name]:
            make("houses")
        with contextlib.chdir(shared_root):
            run_command(cli, f"{SHARED_FOLDERS[name]} --out {name}")

    def copy(name):
        make(name)
        shutil.copytree(shared_root / name, tmp_path / name)

    return copy


@pytest.mark.parametrize("page", EXAMPLE_PAGES, ids=lambda page: page.name)
def test_the_examples_of_a_page_run(page, cli, copy_shared_folder, tmp_path, monkeypatch):
    """Save the page's TOML files, run its commands, and then run its Python as one script.

    `pytest tests/test_docs.py -k audit.md` runs one page.
    """
    # A search for plans passes a reward only on its default budget, which QUICKER would cut short.
    monkeypatch.setattr("wayword.audit.optimisers.go_explore.optimiser.DEFAULT_CALLS", 30_000)
    monkeypatch.chdir(tmp_path)
    files, script = blocks(page, "toml"), "\n".join(blocks(page, "python"))
    code = "\n".join([*files, *commands(page), script])
    for name in SHARED_FOLDERS:
        if name in code and f"--out {name}" not in code:
            copy_shared_folder(name)
    for file in files:
        (tmp_path / file.split()[1]).write_text(file, "utf-8")  # Its first line is `# NAME.toml`.
    for line in commands(page):
        run_command(cli, line)
    names = {}
    exec(compile(script, page.name, "exec"), names)
    for name in names:
        if name.startswith("test_"):
            names[name]()


def test_the_pages_with_examples_are_found():
    assert {"README.md", "start-logs.md", "start-reward.md"} <= {p.name for p in EXAMPLE_PAGES}


def test_the_example_scripts_run(run, houses, monkeypatch, capsys):
    monkeypatch.syspath_prepend(ROOT / "examples")
    for script, *arguments in ("own_loop.py", houses, 5), ("step_by_hand.py", run, houses):
        monkeypatch.setattr(sys, "argv", [script, *map(str, arguments)])
        runpy.run_path(str(ROOT / "examples" / script), run_name="__main__")
    assert re.search("agent: .*explorer: .*walked: ", capsys.readouterr().out, re.S)


def test_every_command_that_is_shown_exists_with_its_flags():
    """Commands in `text` blocks need real data or minutes, so only their flags are checked."""
    known = {name: flags for name, flags in offered().items() if name.startswith("wayword ")}
    text = "\n".join(page.read_text("utf-8") for page in PAGES).replace("\\\n", "")
    lines = re.findall("^wayword .*", "\n".join(re.findall("```text\n(.*?)```", text, re.S)), re.M)
    assert len(lines) > 20
    for line in lines:
        (flags,) = (flags for name, flags in known.items() if line.startswith(f"{name} "))
        assert set(re.findall(r" (--[a-z-]+)", line)) <= set(flags), line


def test_links_lead_to_files():
    """`make docs` also checks the headings that links lead to."""
    for page in PAGES:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8")):
            assert (page.parent / target).exists(), (page.name, target)


def test_the_manual_lists_exactly_the_public_names():
    table = (ROOT / "docs/python.md").read_text("utf-8").partition("\n## ")[0]
    listed = {
        name
        for cell in re.findall(r"^\| (`.*?) \|", table, re.M)
        for name in re.findall(r"\w+", cell)
    }
    assert listed == set(wayword.__all__) - {"__version__"}
    assert all(getattr(wayword, name).__doc__ for name in listed)


@pytest.fixture(scope="module")
def refresh():
    with contextlib.chdir(ROOT):  # Some studies name a reward in `examples`.
        yield runpy.run_path(str(ROOT / "docs/refresh.py"))


def test_the_tables_and_the_headline_figures_are_those_of_the_summaries(refresh):
    texts = [page.read_text("utf-8") for page in refresh["PAGES"]]
    assert [refresh["refreshed"](text) for text in texts] == texts, "run `python docs/refresh.py`"
    readme = (ROOT / "README.md").read_text("utf-8")
    emptied = refresh["MARKED"].sub(r"\1\4", readme)
    assert not re.search(r"\d\.\d+ / \d", emptied)
    assert refresh["refreshed"](emptied) == readme != emptied


def test_every_study_is_named_in_the_manual_and_finished_in_the_results(refresh):
    text = "".join(page.read_text("utf-8") for page in PAGES)
    tabulated = {name for _, _, name, _ in refresh["MARKED"].findall(text)}
    for name in (file.stem for file in NAMED.glob("*.toml")):
        assert name in tabulated or f"`{name}`" in text
        table = refresh["outcome"](name).table
        assert re.search(r"\| [\d.,]+", table.splitlines()[2]), name
        assert not re.search(r"missing|only \d+ of", table), name
    assert not list((ROOT / "results").glob("*.json")), "move these to their study's folder"


@pytest.mark.parametrize(
    ("ends", "kind", "expected"),
    [
        ((1, 12), "more", "Reproduced"),
        ((1, 9), "more", "Reproduced, but smaller"),
        ((11, 12), "more", "Reproduced, and larger"),
        ((-1, 9), "more", "Not reproduced"),
        ((-1, 11), "more", "Inconclusive"),
        ((0, 0), "more", "Inconclusive"),
        (None, "more", "Inconclusive"),
        ((-2, 2), "same", "Reproduced"),
        ((-2, 4), "same", "Inconclusive"),
        ((-5, -4), "same", "Not reproduced"),
    ],
)
def test_a_verdict_on_a_claim_needs_an_interval_that_bears_it(ends, kind, expected):
    assert verdicts.verdict(ends, kind, paper=10, margin=3) == expected


def test_pre_commit_has_the_ruff_that_ci_has():
    (pin,) = re.findall(r"^ruff==.*", (ROOT / "constraints.txt").read_text("utf-8"), re.M)
    hooks = (ROOT / ".pre-commit-config.yaml").read_text("utf-8")
    assert set(re.findall(r"ruff==[\d.]+", hooks)) == {pin}


def test_the_seeds_needed_agree_with_a_table_of_t():
    # With a difference of 1 and deviations of 1, n seeds suffice once t(2n - 2) * sqrt(2 / n) < 1.
    # That is 2.145 * 0.5 = 1.07 for eight seeds, and 2.120 * 0.471 = 0.999 for nine.
    values = np.array([-1.0, 0.0, 1.0])
    assert verdicts.seeds_needed(values + 1, values, "more") == 9
    assert verdicts.seeds_needed(values, values, "more") is None
