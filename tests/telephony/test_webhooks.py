import asyncio
import base64
import json
import threading
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest.mock import Mock

import pytest
from standardwebhooks import Webhook, WebhookVerificationError

from earmark.errors import SettingsError
from earmark.events import Status
from earmark.server import webhooks
from earmark.settings import WebhookSettings
from tests.support.daemon import PATIENCE, Daemon, wait_for
from tests.telephony.callers import calling, decision, new_id, outline, watching

SECRET = "whsec_" + base64.b64encode(b"twenty-four bytes of key").decode()


class Receiver(ThreadingHTTPServer):
    """A path such as /503-200 lists its answers, of which the last repeats. /hang gives none."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.posts = defaultdict(list)
        self.released = threading.Event()


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        posts = self.server.posts[self.path]
        posts.append((self.rfile.read(int(self.headers["content-length"])), dict(self.headers)))
        if self.path == "/hang":
            self.server.released.wait(PATIENCE)
            return
        answers = self.path[1:].split("-")
        self.send_response(int(answers[min(len(posts), len(answers)) - 1]))
        self.send_header("location", "/200")
        self.end_headers()

    def log_message(self, *arguments):
        pass


@pytest.fixture
def receiver():
    with Receiver() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.released.set()
        server.shutdown()


def test_decisions_are_signed_and_a_broken_receiver_holds_nothing_up(receiver, classifier, prompts):
    paths = ("/hang", "/404", "/503-200")
    config = f"languages = 'en,fr'\nwebhook.urls = {[receiver.url + path for path in paths]}"
    call, last = new_id(), new_id()
    with Daemon(config=config, env={"EARMARK_WEBHOOK__SECRET": SECRET}) as daemon, watching(daemon, call) as read:
        with calling(daemon, "twilio", call, prompts["fr"]):
            decided = decision(daemon, call)
            assert outline(read("status"))[1:] == ["webhook-failed"]
        assert read()[-1]["time"] == 4
        wait_for(lambda: len(receiver.posts["/503-200"]) == 2, "the retry")
        daemon.http.post("/v1/rtp", json={"stream": last})
        receiver.released.set()

    (body, first), (_, retry), (at_the_stop, _) = receiver.posts["/503-200"]
    assert Webhook(SECRET).verify(body, first) == Webhook(SECRET).verify(body, retry) == decided
    assert first["webhook-id"] == retry["webhook-id"]
    assert json.loads(at_the_stop)["stream"] == last
    with pytest.raises(WebhookVerificationError):
        Webhook(SECRET).verify(body.replace(b'"fr"', b'"en"'), first)


def post(url, events, monkeypatch):
    monkeypatch.setattr(webhooks, "RETRY_SECONDS", [0.01] * len(webhooks.RETRY_SECONDS))
    monkeypatch.setattr(webhooks, "_FLUSH_SECONDS", PATIENCE)

    async def run():
        hub = Mock(sinks=[])
        async with webhooks.posting(hub, Mock(), WebhookSettings(urls=[url], secret="words", types="status")):
            for stream, code in events:
                event = Status(stream=stream, code=code, message="")
                hub.sinks[0](event, event.model_dump_json())

    asyncio.run(run())


@pytest.mark.parametrize(("path", "tries"), [("/500", 5), ("/429-408-204", 3), ("/401", 1), ("/307", 1)])
def test_retries_are_bounded_and_only_for_what_may_pass(receiver, monkeypatch, path, tries):
    post(receiver.url + path, [("a", "one")], monkeypatch)
    assert {asked: len(posts) for asked, posts in receiver.posts.items()} == {path: tries}


def test_a_receiver_that_never_answers_is_given_up(receiver, monkeypatch, caplog):
    monkeypatch.setattr(webhooks, "_TIMEOUT_SECONDS", 0.05)
    post(f"{receiver.url}/hang", [("a", "one")], monkeypatch)
    assert "could not be reached (TimeoutError)" in caplog.text
    assert "/hang" not in caplog.text


def test_a_streams_events_keep_their_order_through_retries(receiver, monkeypatch):
    post(f"{receiver.url}/503-503-200", [("a", "one"), ("a", "two")], monkeypatch)
    codes = [Webhook(b"words").verify(*posted)["code"] for posted in receiver.posts["/503-503-200"]]
    assert codes == ["one", "one", "one", "two"]


def test_the_backlog_is_bounded(receiver, monkeypatch, caplog):
    monkeypatch.setattr(webhooks, "_MOST_PENDING", 3)
    post(f"{receiver.url}/200", [(stream, "one") for stream in "abcde"], monkeypatch)
    assert (len(receiver.posts["/200"]), caplog.text.count("others are waiting")) == (3, 2)


@pytest.mark.parametrize("secret", [None, "", "whsec_", "whsec_a"])
def test_nothing_is_posted_unsigned(secret):
    with pytest.raises(SettingsError, match="secret"):
        webhooks.signing_key(WebhookSettings(urls=["http://127.0.0.1/"], secret=secret))
