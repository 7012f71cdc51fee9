"""`examples/chat_server.py`, against a mock server on the loopback address."""

import json
import runpy
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from support import ROOT

import wayword


def reply(text, finish_reason="stop"):
    return 200, {"choices": [{"message": {"content": text}, "finish_reason": finish_reason}]}


@pytest.fixture(scope="module")
def chat():
    """The example's policy, the requests that reached the server, and its next replies."""
    mock = SimpleNamespace(asked=[], replies=[])

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            mock.asked.append((self.path, self.headers["Authorization"], body))
            status, content = mock.replies.pop(0) if mock.replies else reply("Answer: stop")
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Retry-After", "0.01")
            self.end_headers()
            self.wfile.write(json.dumps(content).encode())

    with (
        ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server,
        pytest.MonkeyPatch.context() as patch,
    ):
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}/v1/"
        for name, value in {"BASE_URL": address, "MODEL": "mock", "API_KEY": "made-up"}.items():
            patch.setenv(f"OPENAI_{name}", value)
        patch.setenv("no_proxy", "127.0.0.1")
        mock.policy = runpy.run_path(str(ROOT / "examples/chat_server.py"))["policy"]
        yield mock
        server.shutdown()


def walk(chat, episodes, *replies):
    chat.replies[:], text = replies, wayword.TextPolicy(chat.policy)
    found = wayword.evaluate(text, episodes, protocols=["self-stop"], trajectories=True)
    steps = found["trajectories"]["self-stop"][0]["trajectory"]
    return "".join(step[0] for step in steps), text.tally()


def test_the_policy_asks_the_server_and_retries_a_rate_limit(chat, episodes):
    route, tally = walk(
        chat,
        episodes,
        (429, {"error": {"message": "slow down"}}),
        reply("<think>Answer: stop?</think>Answer: 0"),
        (503, {}),
        reply("Not answer 2. **Answer:** 1"),
    )
    assert (route, tally["answers"], tally["failed"]) == ("abc", 3, 0)
    path, key, body = chat.asked[0]
    assert (path, key, body["model"]) == ("/v1/chat/completions", "Bearer made-up", "mock")
    assert "0. Turn 90° right and walk 2.0 m" in body["messages"][0]["content"]


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (reply('I could say "Answer: stop", but', "length"), "cut off"),
        (reply("Answer: 0", "content_filter"), "content_filter"),
        ((400, {"error": {"message": "the context is 8 tokens"}}), "the context is 8 tokens"),
        (reply("<think>Answer: stop?</think>Hm?"), "it gave 'Hm?'"),
        (reply("<think>Answer: stop?"), "it gave ''"),
        (reply(None), "it gave ''"),
        (reply("Answer: -0"), "it gave 'Answer: -0'"),
        (reply("Answer: stopping is wrong"), "it gave 'Answer: stopping"),
    ],
)
def test_an_unusable_reply_is_a_failure_with_its_cause(chat, episodes, given, cause):
    tally = walk(chat, episodes, given)[1]
    assert (tally["failed"], cause in tally["first_failure"]) == (1, True)
