"""Every download here is from a server that the test runs on the loopback address."""

import hashlib
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from wayword.common.storage.download import is_intact
from wayword.navigation.datasets import fetch

CONTENT = {"a.json": bytes(range(256)) * 900, "maps/b.json": b"[]"}


class Mirror(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        server.requests.append(self.path)
        if server.refusals:
            status, headers = server.refusals.pop(0)
            body = b""
        elif self.path in server.files:
            status, headers, body = 200, {}, server.files[self.path]
        else:
            status, headers, body = 404, {}, b""
        self.send_response(status)
        length = {"Content-Length": str(len(body))} if server.gives_length else {}
        for header in (headers | length).items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body[: server.cuts.pop(0) if server.cuts else None])

    def log_message(self, *_):
        pass


@pytest.fixture
def mirror(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Mirror) as server:
        server.requests, server.refusals, server.cuts, server.gives_length = [], [], [], True
        server.files = {f"/o/r/c/{name}": content for name, content in CONTENT.items()}
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def get(cli, mirror, tmp_path):
    address = f"http://127.0.0.1:{mirror.server_port}/"
    return lambda name="r2r": cli("data", "fetch", name, "--out", tmp_path, "--mirror", address)


@pytest.fixture
def slept(monkeypatch):
    pauses = []
    monkeypatch.setattr(time, "sleep", pauses.append)
    return pauses


@pytest.fixture
def small(monkeypatch):
    files = [
        fetch.File(n, f"o/r/c/{n}", len(c), hashlib.sha256(c).hexdigest())
        for n, c in CONTENT.items()
    ]
    monkeypatch.setattr(fetch, "listed_files", lambda name: files)


def visible(folder):
    return {
        f.relative_to(folder).as_posix(): f.read_bytes()
        for f in folder.rglob("[!.]*")
        if f.is_file()
    }


@pytest.mark.usefixtures("small")
def test_fetch_shows_the_terms_and_downloads_each_file_once(get, mirror, tmp_path):
    result = get()
    assert (result.code, visible(tmp_path)) == (0, CONTENT)
    assert "Matterport3D Terms of Use" in result.err
    assert (get().code, len(mirror.requests)) == (0, 2)


@pytest.mark.usefixtures("small", "slept")
@pytest.mark.parametrize("gives_length", [True, False])
def test_a_cut_body_is_tried_three_more_times(get, mirror, tmp_path, gives_length):
    mirror.cuts, mirror.gives_length = [1000] * 4, gives_length
    result = get()
    assert (result.code, len(mirror.requests), list(tmp_path.glob("*a.json*"))) == (2, 4, [])
    assert "closed early" in result.err
    mirror.cuts = [100_000, 0, 1000]
    assert (get().code, visible(tmp_path)) == (0, CONTENT)


@pytest.mark.usefixtures("small")
@pytest.mark.parametrize("wait", ["86400", "Fri, 01 Jan 2100 00:00:00 GMT"])
def test_a_long_retry_after_is_reported_without_waiting(get, mirror, slept, wait):
    mirror.refusals = [(429, {"Retry-After": wait})]
    result = get()
    assert (result.code, slept, len(mirror.requests)) == (2, [], 1)
    assert f"Retry-After: {wait}" in result.err


@pytest.mark.usefixtures("small")
@pytest.mark.parametrize(
    ("refusals", "waits", "code"),
    [
        ([(429, {"Retry-After": "7"})], [7], 0),
        ([(503, {"Retry-After": "soon"})] * 2, [2], 0),
        ([(503, {})] * 3, [2, 4], 0),
        ([(500, {})] * 9, [2, 4], 2),
    ],
)
def test_a_busy_server_is_waited_for(get, mirror, slept, refusals, waits, code):
    mirror.refusals = list(refusals)
    result = get()
    assert (result.code, slept) == (code, waits)
    assert f"trying again in {waits[-1]} s" in result.err


@pytest.mark.usefixtures("small")
@pytest.mark.parametrize(
    ("served", "message"),
    [
        (CONTENT["a.json"][::-1], "checksum"),
        (b"<html>", "checksum"),
        (b"x" * 10**6, "checksum"),
        (None, "404 Client Error"),
    ],
    ids=["altered", "a page", "too long", "missing"],
)
def test_a_wrong_file_leaves_nothing(get, mirror, tmp_path, served, message):
    mirror.files = {"/o/r/c/a.json": served} if served else {}
    result = get()
    assert (result.code, list(tmp_path.glob("*a.json*"))) == (2, [])
    assert "a.json" in result.err
    assert message in result.err


@pytest.mark.usefixtures("small")
def test_an_edited_file_is_not_overwritten(get, tmp_path):
    (tmp_path / "a.json").write_bytes(b"my edit")
    assert "is not the published file" in get().err
    assert visible(tmp_path) == {"a.json": b"my edit"}


def test_a_mirror_must_be_an_http_address(cli, tmp_path):
    assert (
        "begins with http" in cli("data", "fetch", "r2r", "--out", tmp_path, "--mirror", "here").err
    )


@pytest.mark.parametrize(("name", "count"), [("r2r", 185), ("atari-lang", 2)])
def test_the_real_files_pass_their_checksums_from_a_copy_of_the_folder(
    real, cli, get, mirror, tmp_path, name, count
):
    mirror.files = {f"/{path}": content for path, content in visible(real / name).items()}
    assert get(name).code == 0
    assert (
        sum(is_intact(tmp_path / f.name, f.size, f.sha256) for f in fetch.listed_files(name))
        == count
    )
    assert cli("data", "check", tmp_path).code == 0
