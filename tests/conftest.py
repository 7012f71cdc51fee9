import os
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from made_pairs import write_encoder
from selenium import webdriver
from support import ROOT, entry, tiny, write_data_folder

import wayword
from wayword.cli.main import main
from wayword.navigation.datasets.houses.generate import make_houses


def pytest_collection_modifyitems(items):
    """Run the top-level tests first. They are the longest, and would otherwise idle a worker."""
    items.sort(key=lambda item: item.path.parent != ROOT / "tests")


@pytest.fixture(scope="session", autouse=True)
def _isolated(tmp_path_factory):
    """Give the tests their own cache folder, and each worker one thread."""
    torch.set_num_threads(1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WAYWORD_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("OMP_NUM_THREADS", "1")
        yield


@pytest.fixture(scope="session")
def real():
    """The folder of real data and reference outputs."""
    folder = Path(os.environ.get("WAYWORD_TEST_DATA", ROOT.parent / "shared/data"))
    if not (folder / "r2r").is_dir():
        pytest.skip(f"no real data in {folder}; WAYWORD_TEST_DATA names its folder")
    return folder


@pytest.fixture(scope="session")
def val_unseen(real):
    return wayword.Dataset(real / "r2r").episodes("val_unseen")


@pytest.fixture(scope="session")
def houses(tmp_path_factory):
    """A small generated dataset. A test that changes it must work on a copy."""
    folder = tmp_path_factory.mktemp("data") / "houses"
    make_houses(folder, houses=10, paths=40)
    return folder


@pytest.fixture(scope="session")
def run(houses, tmp_path_factory):
    """A finished run that has learned to move and to stop."""
    folder = tmp_path_factory.mktemp("runs") / "run"
    wayword.train(tiny(houses, logs="expert", method="bc", updates=150, width=32), folder)
    return folder


@pytest.fixture
def world(tmp_path):
    """A data folder with the building in `support`, a straight path and one that turns back."""
    return write_data_folder(tmp_path / "world", [entry(1, "abcf"), entry(2, "abde")])


@pytest.fixture
def episodes(world):
    return wayword.Dataset(world).episodes("val")


@pytest.fixture
def cli(capsys):
    """A function that runs a command in this process, and returns its `code`, `out` and `err`."""

    def call(*arguments):
        capsys.readouterr()
        code = main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return SimpleNamespace(code=code, out=out, err=err)

    return call


@pytest.fixture(scope="session")
def encoder(tmp_path_factory):
    """The folder of a tiny sentence encoder."""
    return write_encoder(tmp_path_factory.mktemp("encoder"))


@pytest.fixture(scope="session")
def browser():
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (chromium and driver):
        pytest.skip("needs chromium and chromedriver on the PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync disable-dev-shm-usage"
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags += " no-sandbox"  # Chromium's sandbox refuses to run as root.
    for flag in *flags.split(), "host-resolver-rules=MAP * ~NOTFOUND":
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as opened:
        yield opened
