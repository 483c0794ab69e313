"""The command line and REST, beside one running daemon."""

import json
from urllib.parse import quote

import pytest

from tests.speakers.support import silence, talk, wav
from tests.support.daemon import PATIENCE, Daemon, run, wait_for
from tests.support.sounds import s16le

TOKEN = "a secret for the tests"


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("home")


@pytest.fixture(scope="module")
def running(home, classifier):
    with Daemon(env={"EARMARK_DATA_DIR": str(home / "data"), "EARMARK_TOKEN": TOKEN}) as daemon:
        daemon.http.headers["Authorization"] = f"Bearer {TOKEN}"
        yield daemon


@pytest.fixture
def http(running):
    yield running.http
    for name in enrolled(running.http):
        running.http.delete("/v1/speakers", params={"name": name})


@pytest.fixture
def command(home):
    return lambda *arguments, **options: run(*arguments, cwd=home, env={"EARMARK_TOKEN": TOKEN}, **options)


@pytest.fixture
def call(running):
    """Sends audio to the open stream `call`, and returns who is speaking at its end."""
    with running.connect(f"/v1/listen?rate=16000&encoding=s16le&stream=call&token={quote(TOKEN)}") as socket:

        def speaker_after(samples):
            hops = len(samples) // 1600
            socket.send(s16le(samples[: hops * 1600]))
            while hops:
                event = json.loads(socket.recv(PATIENCE))
                hops -= event["type"] == "update"
            return event["results"]["speaker"]["top"]

        yield speaker_after
    wait_for(lambda: running.http.get("/v1/streams/call").json()["end"], "the call's end")


def enrolled(http):
    return [speaker["name"] for speaker in http.get("/v1/speakers").json()]


def test_enrol_rename_and_remove_over_rest(http, people):
    path = "/v1/speakers/" + quote("Ana / 1?", safe="")
    added = http.post(path, content=wav(people["ana"][0]))
    assert (added.status_code, added.json()["name"]) == (201, "Ana / 1?")
    assert http.get(path).json() == added.json()
    assert http.post("/v1/classify", content=wav(people["ana"][1])).json()["results"]["speaker"]["top"] == "Ana / 1?"
    assert http.patch(path, json={"new_name": ".."}).json()["name"] == ".."
    assert enrolled(http) == [".."]
    assert http.delete("/v1/speakers", params={"name": ".."}).status_code == 204
    assert enrolled(http) == []


def test_each_refusal_has_its_status_and_cause(http, people):
    ana, carl = people["ana"][0], people["carl"][0]
    http.post("/v1/speakers/Ana", content=wav(ana))
    for response, status, cause in (
        (http.post("/v1/speakers/Bo", content=wav(ana[:16000])), 422, "too little speech"),
        (http.post("/v1/speakers/Bo", content=wav(ana, carl)), 422, "several voices"),
        (http.post("/v1/speakers/Bo", content=b"some text"), 400, "not a recording"),
        (http.post("/v1/speakers/Bo", files={"file": wav(ana)}), 415, "--data-binary"),
        (http.post("/v1/speakers/unknown-1", content=wav(ana)), 400, "choose another name"),
        (http.post("/v1/speakers", content=wav(ana)), 400, "name"),
        (http.post("/v1/speakers/Ana", content=wav(carl)), 409, "sounds like someone else"),
        (http.post("/v1/speakers/Bo", content=wav(ana)), 409, "enrolled already, as 'Ana'"),
        (http.patch("/v1/speakers/Ana", json={"name": "Bo"}), 400, "new_name"),
        (http.delete("/v1/speakers/Bo"), 404, "nobody is enrolled as 'Bo'"),
        (http.post("/v1/streams/none/speakers", json={"voice": "unknown-1", "name": "Bo"}), 404, "no open stream"),
        (http.post("/v1/streams/none/speakers", data={"voice": "x", "name": "Bo", "replace": "?"}), 400, "true or"),
        (http.delete("/v1/speakers/Ana", headers={"Authorization": ""}), 401, "token"),
        (http.delete("/v1/speakers/Ana", headers={"Origin": "https://example.com"}), 403, "Origin"),
    ):
        assert (response.status_code, cause in response.json()["detail"]) == (status, True), response.text
    assert enrolled(http) == ["Ana"]


def test_naming_the_voices_of_a_live_stream(running, http, call, command, people):
    assert call(talk(people["ana"][0], people["carl"][0])) == "unknown-2"
    assert http.post("/v1/streams/call/speakers", json={"voice": "unknown-9", "name": "Bo"}).status_code == 404
    assert http.post("/v1/streams/call/speakers", json={"voice": "unknown-2", "name": "Carl"}).status_code == 201
    assert call(silence(0.1)) == "Carl"
    status, _, errors = command("speakers", "name", "call", "Carl", "Karl", "--port", running.port)
    assert (status, "enrolled already, as 'Carl'" in errors) == (1, True)
    status, output, _ = command("speakers", "name", "call", "unknown-1", "Ana", "--port", running.port)
    assert (status, output.startswith("'Ana' is enrolled")) == (0, True)
    assert call(people["ana"][1]) == "Ana"


def test_the_command_line_beside_the_daemon(http, call, command, home, people):
    assert call(talk(people["bea"][0])) == "unknown-1"
    assert command("speakers", "add", "Bea", "-", stdin=wav(*people["bea"][1:3]))[0] == 0
    wait_for(lambda: call(silence(0.1)) == "Bea", "the daemon to notice")

    assert command("speakers", "rename", "Bea", "Béa B")[0] == command("speakers", "export", "voices")[0] == 0
    assert "exists already" in command("speakers", "export", "voices")[2]
    assert command("speakers", "remove", "Béa B")[0] == 0
    wait_for(lambda: call(silence(0.1)) == "unknown-1", "the daemon to notice")
    assert command("speakers", "remove", "Béa B") == (1, "", "earmark: nobody is enrolled as 'Béa B'\n")

    assert command("speakers", "import", "voices")[:2] == (0, "Voices imported: 1\n")
    assert json.loads(command("speakers", "list", "--json")[1]) == http.get("/v1/speakers").json()[0]
    (home / "bea.wav").write_bytes(wav(people["bea"][3]))
    status, _, errors = command("speakers", "add", "Bee", "bea.wav")
    assert (status, "enrolled already, as 'Béa B'" in errors) == (1, True)
    assert command("classify", "bea.wav", "--rttm")[1].split()[7] == "Béa_B"


def test_a_damaged_store_is_reported_and_the_voices_are_kept(running, http, call, home, people):
    http.post("/v1/speakers/Ana", content=wav(people["ana"][0]))
    file = home / "data" / "speakers.sqlite"
    intact = file.read_bytes()
    file.write_bytes(b"damaged" * 1000)
    running.wait_for_log("keeping the voices as they were")
    assert http.get("/v1/speakers").status_code == 503
    assert call(people["ana"][1]) == "Ana"
    file.write_bytes(intact)
    running.wait_for_log("can be read again")
