"""Reports of each kind, their table files, and the page in a real browser."""

import csv
import shutil

from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys
from support import ROOT, read, save

import wayword
from wayword.common.pages.tables import Table
from wayword.experiments.manifest import write_manifest
from wayword.experiments.plan import plan
from wayword.experiments.study import read_study

HOSTILE = "</script><img src=x onerror=\"document.title='owned'\"> & $x^2$ \\input{a} | *b*"


def test_users_text_stays_text_in_each_format():
    table = Table(["=1+1", "b"], [["-0.5", "-1 / 2"], ["[a]\n50% & $_{}\\", "1 ± 2\x1b"]])
    assert list(csv.reader(table.csv().splitlines())) == [
        ["'=1+1", "b"],
        ["-0.5", "'-1 / 2"],
        ["[a] 50% & $_{}\\", "1 ± 2\\x1b"],
    ]
    assert table.markdown().splitlines()[3] == r"| \[a\] 50% \& \$\_{}\\ | 1 ± 2\\x1b |"
    expected = r"{[}a{]} 50\% \& \$\_\{\}\textbackslash{} & 1 $\pm$ 2\textbackslash{}x1b \\"
    assert table.latex().splitlines()[5] == expected


def test_the_viewer_steps_through_an_episode_in_a_browser(browser, run, houses, tmp_path):
    data = shutil.copytree(houses, tmp_path / "data")
    entries = read(data / "R2R_val_unseen.json")
    entries[0]["instructions"][0] += HOSTILE
    save(data / "R2R_val_unseen.json", entries)
    captions = read(file := data / f"captions/{entries[0]['scan']}.json")
    captions[entries[0]["path"][0]] = [f"{sector}: {HOSTILE}" for sector in range(8)]
    save(file, captions)
    page = wayword.write_report(run, data=data, out=tmp_path / "report")
    alone = shutil.move(page, tmp_path / "alone.html")
    browser.get(alone.as_uri())

    def find(selector):
        return browser.find_element(By.CSS_SELECTOR, selector)

    assert find(".instruction").text == entries[0]["instructions"][0]
    ahead = round(entries[0]["heading"] / 0.7854) % 8
    assert find("dd").text == f"{ahead}: {HOSTILE}"
    assert find(".status").text.startswith("Move 0 of")
    start = find(".here").get_attribute("transform")
    find(".forward").click()
    assert find(".status").text.startswith("Move 1 of")
    assert len(find(".walked").get_attribute("points").split()) == 2
    assert find(".here").get_attribute("transform") != start
    find(".viewer").send_keys(Keys.ARROW_LEFT)
    assert find(".here").get_attribute("transform") == start
    find(".step").send_keys(Keys.END)
    assert find(".status").text.endswith(("It succeeded.", "It failed."))
    find(".episode option:last-child").click()
    assert find(".instruction").text == entries[-1]["instructions"][-1]

    assert "explorer" in find("table").text
    drawn = browser.execute_script("return [...document.images].map(i => i.naturalWidth > 0)")
    assert drawn == [True, True]  # The loss, and the chance of success.
    assert browser.execute_script("return performance.getEntriesByType('resource')") == []
    assert (browser.title, browser.get_log("browser")) == ("run", [])


def test_an_unfinished_study_is_marked_and_its_labels_stay_text(browser, tmp_path, cli):
    (file := tmp_path / "study.toml").write_text(
        'job = "shaping"\nsettings = { task = "montezuma/a1" }\ngrid = { seed = [0, 1] }\n'
        f"description = '''{HOSTILE}'''\nalong = 'variant'\nstatistics.value = 'summary.auc'\n"
        f"variants = [{{ name = '''={HOSTILE}''', reward = 'none' }}, "
        "{ name = 'b', reward = 'rule1' }, { name = 'c', reward = 'rule2' }]\n"
    )
    study, out = read_study(file), tmp_path / "out"
    runs = plan(study, out)
    for run, auc in (runs[0], 0.25), (runs[3], 0.75), (runs[1], 0.125):
        rates = {"auc": auc, "final_win_rate": auc, "steps_per_second": 1}
        run.summary.save(training=rates | {"curve": [[1, 2], [0, auc]]})
    write_manifest(out, study.layout, runs)
    file.unlink()
    assert cli("report", out).out == f"{out / 'report.html'}\n"

    with (out / "report-tables/study-results.csv").open(encoding="utf-8") as table:
        rows = [(row[0], row[3]) for row in csv.reader(table)][1:]
    assert rows == [(f"'={HOSTILE}", "0.500"), ("b", "0.125 (only 1 of 2 seeds)"), ("c", "missing")]
    assert {path.suffix for path in out.glob("report-tables/study-*")} == {".csv", ".md", ".tex"}
    browser.get((out / "report.html").as_uri())
    text = browser.find_element(By.TAG_NAME, "body").text
    assert "3 of its 6 runs are missing" in text
    assert (browser.title, text.count(HOSTILE)) == ("out", 4)
    assert len(browser.find_elements(By.CSS_SELECTOR, "td.missing")) == 7
    assert len(browser.find_elements(By.TAG_NAME, "img")) == 2

    (out / "studies/study/manifest.json").unlink()  # The summaries alone make a table too.
    assert cli("report", out).code == 0
    assert "0.500" in (out / "report-tables/shaping-results.md").read_text("utf-8")


def test_a_folder_of_runs_and_audits(tmp_path, cli):
    for name in "run-1-shaping", "run-1-lstm":
        shutil.copytree(ROOT / "tests/stored" / name, tmp_path / name)
    (shutil.copytree(tmp_path / "run-1-shaping", tmp_path / "stopped") / "summary.json").unlink()
    audit = read(ROOT / "tests/stored/audit-1.json")
    (tmp_path / "secret.png").write_bytes(b"\x89PNGsecret")
    audit["findings"][0]["pictures"] = ["../secret.png"]
    save(tmp_path / "audit/audit.json", audit)
    save(tmp_path / "predictions.json", [])
    page = wayword.write_report(tmp_path).read_text("utf-8")
    for words in (
        "FAIL: maximising this reward",
        "could not be evaluated",
        "Not finished",
        "wins in",
    ):
        assert words in page
    assert "iVBOR3NlY3JldA" not in page

    save(tmp_path / "audit/audit.json", audit | {"probes": 3})
    faults = {"audit": "damaged", "none": "no such folder", "report-tables": "holds no run"}
    for name, cause in faults.items():
        result = cli("report", tmp_path / name)
        assert (result.code, cause in result.err) == (2, True)
