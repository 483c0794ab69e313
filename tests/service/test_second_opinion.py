"""The second opinion comes late or never, and nothing else waits for it. Its hub is on loopback."""

import json
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import psutil
import pytest

from earmark import Settings
from tests.support.daemon import SECOND_OPINION, Daemon, environment, listen, patched, run, wait_for
from tests.support.sounds import encode, s16le, synthetic_english
from tests.support.whisper import random_weights, save

SPEECH = synthetic_english(3)
QUERY = "rate=16000&encoding=s16le"


class Hub(BaseHTTPRequestHandler):
    """It has a `tokenizer`, and `weights` under any other name. It holds them back until it `may_send`."""

    @property
    def content(self):
        return self.server.tokenizer if self.path.endswith("tokenizer.json") else self.server.weights

    def do_HEAD(self):
        self.server.requests.append(self.path)
        self.send_response(200 if self.server.weights else 404)
        for name, value in {
            "X-Repo-Commit": "c" * 40,
            "ETag": f'"{len(self.content)}"',
            "Content-Length": len(self.content),
        }.items():
            self.send_header(name, value)
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.server.may_send.wait()
        with suppress(OSError):
            self.wfile.write(self.content)

    def log_message(self, *arguments):
        pass


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    return (save(random_weights(), tmp_path_factory.mktemp("small")) / "model.safetensors").read_bytes()


@pytest.fixture(scope="module")
def base(classifier):
    """Its folders in this machine's cache. The word recogniser is prepared when it is first asked for."""
    classifier._models.optional.get("words")
    return [path for path in Settings().cache_folder.glob("*whisper-base-*") if path.is_dir()]


@pytest.fixture
def hub(base, weights, tmp_path):
    """Its `variables` lead to it, and to a cache that holds only Whisper-base."""
    (cache := tmp_path / "cache").mkdir()
    for folder in base:
        (cache / folder.name).symlink_to(folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.weights, server.requests, server.may_send = weights, [], threading.Event()
        server.tokenizer = next(path for folder in base for path in folder.glob("tokenizer.json")).read_bytes()
        server.variables = SECOND_OPINION | {
            "EARMARK_CACHE_DIR": str(cache),
            "HF_HOME": str(tmp_path / "hub"),
            "HF_HUB_CACHE": str(tmp_path / "hub"),
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HUB_DOWNLOAD_TIMEOUT": "600",
        }
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.may_send.set()
        server.shutdown()


def condition(daemon):
    return daemon.http.get("/v1/status").json()["parts"].get("second-opinion", {"state": None, "message": ""})


def decided(daemon, query=QUERY):
    return next(event["language"] for event in listen(daemon, [s16le(SPEECH)], query) if event["type"] == "decision")


def preparers(daemon):
    found = []
    for child in psutil.Process(daemon.process.pid).children():
        with suppress(psutil.Error):
            found += [child] * ("earmark.models.preparing" in child.cmdline())
    return found


@contextmanager
def downloading(hub, **options):
    with Daemon(config="languages = 'en,fr'\ndecision.confidence = 1", env=hub.variables, **options) as daemon:
        wait_for(lambda: hub.requests, "the download")
        yield daemon


def test_calls_are_decided_while_another_process_downloads_and_converts_it(hub):
    with downloading(hub) as daemon:
        assert decided(daemon) == "en"
        assert condition(daemon)["state"] == "starting"
        assert condition(daemon)["message"].startswith("downloading openai/whisper-small")
        assert len(preparers(daemon)) == 1
        hub.may_send.set()
        wait_for(lambda: condition(daemon)["state"] == "ok", "the second opinion")
        assert "converting openai/whisper-small" in daemon.log
        assert not preparers(daemon)


def test_the_download_does_not_outlive_a_daemon_that_is_killed(hub):
    with downloading(hub) as daemon:
        (child,) = preparers(daemon)
        daemon.process.kill()
        wait_for(lambda: not child.is_running() or child.status() == psutil.STATUS_ZOMBIE, "the child's end")


def test_a_conversion_that_is_killed_takes_no_call_with_it(hub):
    with downloading(hub) as daemon:
        preparers(daemon)[0].kill()
        daemon.wait_for_log("no second opinion: preparing openai/whisper-small ended with status -9")
        assert (decided(daemon), daemon.http.get("/readyz").status_code) == ("en", 200)


def test_if_it_cannot_be_had_the_daemon_says_so_once_and_tries_ever_more_seldom(hub):
    hub.weights = b""
    impatient = """
import asyncio
from earmark.live import language_loading

class Impatient:
    def __getattr__(self, name):
        return getattr(asyncio, name)

    async def sleep(self, seconds):
        print("retrying in", seconds, flush=True)
        await asyncio.sleep(0 if seconds < 60 else 3600)

language_loading.asyncio = Impatient()
"""
    with downloading(hub, command=patched(impatient)) as daemon:
        daemon.wait_for_log(r"(?s)retrying in 15\n.*retrying in 30\n.*retrying in 60\n")
        asked = len(hub.requests)
        assert (decided(daemon), daemon.http.get("/readyz").status_code) == ("en", 200)
        assert condition(daemon)["state"] == "failed"
        assert 'set language.second_opinion = "none"' in condition(daemon)["message"]
        assert daemon.log.count("no second opinion: cannot download openai/whisper-small") == 1
        assert len(hub.requests) == asked


def test_without_candidates_it_waits_for_the_first_call_that_brings_some(hub):
    with Daemon(env=hub.variables) as daemon:
        assert decided(daemon) == "en"
        assert (hub.requests, condition(daemon)["state"]) == ([], None)
        assert decided(daemon, f"{QUERY}&languages=en,fr") == "en"
        wait_for(lambda: hub.requests, "the download")
        (preparer,) = preparers(daemon)
    assert not preparer.is_running()


def test_classify_answers_without_it_and_says_why_once(hub, tmp_path):
    hub.weights, files = b"", [encode(SPEECH[:24_000], tmp_path / name) for name in ("a.wav", "b.wav")]
    assert run("classify", *files, cwd=tmp_path, env=hub.variables)[::2] == (0, "")
    assert not hub.requests
    status, output, errors = run("classify", *files, "--languages", "en,fr", "--json", cwd=tmp_path, env=hub.variables)
    assert (status, [json.loads(line)["results"]["language"]["top"] for line in output.splitlines()]) == (0, ["en"] * 2)
    assert errors.count("no second opinion: cannot download openai/whisper-small") == 1


def test_a_voice_agents_stream_is_decided_while_it_downloads(hub, tmp_path):
    program = """
import asyncio, sys
from earmark import Classifier
from earmark.audio.files import read

async def main():
    async with Classifier().open_async(rate=16000, languages="en,fr", confidence=1) as stream:
        await stream.push(read("a.wav"))
        await stream.close()
        print(*[event.language async for event in stream if event.type == "decision"], flush=True)
        await asyncio.to_thread(sys.stdin.read)

asyncio.run(main())
"""
    encode(SPEECH, tmp_path / "a.wav")
    variables = environment(**hub.variables, XDG_CONFIG_HOME=str(tmp_path), EARMARK_DATA_DIR=str(tmp_path))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", program], cwd=tmp_path, env=variables, **pipes) as agent:
        assert agent.stdout.readline() == "en\n"
        wait_for(lambda: hub.requests, "the download")
    assert agent.returncode == 0


def test_doctor_downloads_nothing_and_fetch_gets_it_for_the_calls_that_bring_candidates(hub, tmp_path):
    def finding(**variables):
        _, output, _ = run("doctor", cwd=tmp_path, env=hub.variables | variables)
        verdicts = {subject: verdict for verdict, subject, *_ in map(str.split, output.splitlines())}
        return verdicts["language"], verdicts["opinion"]

    (tmp_path / "config.toml").write_text("port = 0\nsources = []\nzeromq.enabled = false")
    assert (finding(), finding(EARMARK_LANGUAGES="en,fr"), hub.requests) == (("ok", "ok"), ("ok", "warning"), [])
    hub.may_send.set()
    no_second_pass = {"EARMARK_SPEAKERS__SECOND_PASS": "none"}  # It fits only the real weights.
    assert run("fetch", cwd=tmp_path, env=hub.variables | no_second_pass)[0] == 0
    assert finding(EARMARK_LANGUAGES="en,fr") == ("ok", "ok")


@pytest.mark.parametrize(("written", "meant"), [("", "none"), ("best", "openai/whisper-small"), ("a/b", "a/b")])
def test_a_settings_file_may_name_it_or_leave_it_empty(tmp_path, written, meant):
    (tmp_path / "config.toml").write_text(f"language.second_opinion = '{written}'")
    assert Settings.of_file(tmp_path / "config.toml").language.second_opinion == meant
