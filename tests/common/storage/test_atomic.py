import errno
import os
import subprocess
import sys

import pytest

from wayword import InputError
from wayword.common.storage.atomic import atomic_write, new_folder, write_text


def test_a_full_disk_leaves_the_old_file_and_no_other(tmp_path):
    def fill_the_disk():
        with atomic_write(tmp_path / "file") as scratch:
            scratch.write_text("ne")
            raise OSError(errno.ENOSPC, "No space left on device")

    write_text(tmp_path / "file", "old")
    with pytest.raises(InputError, match=r"file: cannot be written.*No space left"):
        fill_the_disk()
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("file", "old")]


def test_a_new_folder_may_be_repeated_and_overwrites_nothing(tmp_path):
    def make(**files):
        with new_folder(tmp_path / "out") as folder:
            for name, content in files.items():
                write_text(folder / name, content)

    make(b="1")
    make(b="1", c="2")
    with pytest.raises(InputError, match="c: already exists"):
        make(a="0", c="changed")
    found = {path.name: path.read_text() for path in tmp_path.rglob("*") if path.is_file()}
    assert found == {"b": "1", "c": "2"}


KILLED = """
import os
from pathlib import Path
from wayword.common.storage.atomic import atomic_write, new_folder

with atomic_write(Path("a[1]")) as file, new_folder(Path("b")) as b, new_folder(Path("c")) as c:
    for part in file, b / "part", c / "part":
        part.write_text("half")
    os._exit(9)
"""


def test_writing_again_removes_what_a_killed_writer_left(tmp_path):
    (tmp_path / "c").mkdir()
    assert subprocess.run([sys.executable, "-c", KILLED], cwd=tmp_path).returncode == 9
    assert len(list(tmp_path.rglob("*.partial"))) == 3
    write_text(tmp_path / "a[1]", "whole")
    for name in "bc":
        with new_folder(tmp_path / name) as folder:
            write_text(folder / "whole", "")
    left = {path.relative_to(tmp_path).as_posix() for path in tmp_path.rglob("*")}
    assert left == {"a[1]", "b", "b/whole", "c", "c/whole"}


def test_a_writer_that_is_still_at_work_keeps_its_file(tmp_path):
    with atomic_write(tmp_path / "file") as scratch:
        scratch.write_text("slow")
        write_text(tmp_path / "file", "quick")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("file", "slow")]


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="no named pipes here")
def test_a_pipe_is_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(InputError, match="a device or a pipe"):
        write_text(tmp_path / "pipe", "text")
    assert (tmp_path / "pipe").is_fifo()
