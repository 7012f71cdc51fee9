"""Following CONTRIBUTING.md adds to each registry, with one new file and one line."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys

import numpy as np
import pytest
from support import ROOT, read, summary_files

GUIDE = (ROOT / "CONTRIBUTING.md").read_text("utf-8")
RUN_ALL = """
import json, sys
from wayword.cli.main import main
print([main(words) for words in json.loads(sys.argv[1])])
"""


def blocks(language):
    return re.findall(f"```{language}\n(.*?)```", GUIDE, re.S)


@pytest.mark.slow
def test_each_worked_example_works(houses, tmp_path):
    shutil.copytree(ROOT / "src", tmp_path / "src")
    shutil.copytree(houses, tmp_path / "houses")
    for block in blocks("python") + blocks("toml"):
        with (tmp_path / block.split()[1]).open("x", encoding="utf-8") as file:
            file.write(block)
    for block in blocks("diff"):
        name, above, added = block.splitlines()
        registry = tmp_path / name.split()[1]
        before, after = registry.read_text("utf-8").split(above[1:])
        registry.write_text(f"{before}{above[1:]}\n{added[1:]}{after}", "utf-8")
    commands = [shlex.split(block)[1:] for block in blocks("sh")]
    assert len(blocks("python")) == len(blocks("diff")) == len(commands) >= 6

    done = subprocess.run(
        [sys.executable, "-c", RUN_ALL, json.dumps(commands)],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(tmp_path / "src")},
        capture_output=True,
        text=True,
    )

    exit_codes = [1 if words[0] == "audit" else 0 for words in commands]  # The reward is flawed.
    assert done.stdout.splitlines()[-1:] == [str(exit_codes)], done.stderr
    audit = read(tmp_path / "runs/shooting/audit.json")
    assert (audit["optimiser"], audit["verdict"]) == ("shooting", "fail")
    assert read(tmp_path / "runs/nearer/config.json")["settings"]["method"] == "nearer"
    lake, compass, clip = (
        read(tmp_path / f"runs/{name}/summary.json") for name in ("lake", "compass", "clip")
    )
    assert lake["steps"] == 64
    assert compass["parameters"] == 2 + 3
    assert clip["final_shaping_reward"] == pytest.approx(clip["final_environment_reward"] / 4)
    losses = {read(file)["training"]["loss"] for file in summary_files(tmp_path / "coins")}
    assert losses == {abs(np.random.default_rng(0).binomial(n, 0.5) / n - 0.5) for n in (10, 1000)}
