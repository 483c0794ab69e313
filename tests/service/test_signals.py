"""Stopping and reloading."""

import os
import shutil
import signal
import subprocess

import pytest
from websockets.exceptions import ConnectionClosedOK

from tests.custom.support import constant_model, write_model
from tests.support.daemon import PATIENCE, Daemon, listen, patched, read_until, refusal, wait_for
from tests.support.sounds import encode, s16le, synthetic_english
from tests.telephony import wire
from tests.telephony.callers import calling, decision, new_id, open_rtp, read_to_the_end, send_rtp, watching

PATIENT = "drain_seconds = 200\ndecision.deadline_seconds = 200\ncalls.idle_seconds = 200\n"


def routed_to(name, languages):
    return f'languages = {languages}\n{PATIENT}[[routes]]\nname = "{name}"\nlanguage = "en"\n'


def test_sigterm_stops_our_sources_at_once_and_lets_calls_finish(classifier):
    tcp, udp = new_id(), new_id()
    lingering = patched("from earmark.service import daemon\ndaemon._ASKING_SECONDS = 200")
    with (
        Daemon("--source", "demo", "--audiosocket", 0, config=PATIENT, command=lingering) as daemon,
        watching(daemon) as read,
        calling(daemon, "audiosocket", tcp) as connection,
    ):
        port = open_rtp(daemon, udp)
        wait_for(lambda: daemon.http.get(f"/v1/streams/{tcp}").is_success, "the call")
        daemon.process.terminate()
        assert read()[-1]["stream"] == "demo"

        readiness = daemon.http.get("/readyz")
        assert (readiness.status_code, readiness.json()["stopping"]) == (503, True)
        assert refusal(daemon, "/v1/jambonz") == (503, "the daemon is stopping")
        assert daemon.http.post("/v1/demo").status_code == 503

        connection.sendall(b"".join(wire.audiosocket(tcp, s16le(synthetic_english(3, 8000)))[1:]) + wire.frame(0))
        assert (decision(daemon, tcp)["language"], read()[-1]["time"]) == ("en", 3)
        send_rtp(port, wire.rtp(b"\xff" * 8000))
        wait_for(lambda: (daemon.http.get(f"/v1/streams/{udp}").json()["update"] or {}).get("time") == 1, "the RTP")
        daemon.http.delete(f"/v1/streams/{udp}")
        assert read()[-1]["stream"] == udp
        with pytest.raises(subprocess.TimeoutExpired):
            daemon.process.wait(1)
        assert "<Enqueue>en" in daemon.http.post("/v1/twilio/route", data={"CallSid": tcp}).text
        daemon.process.terminate()
        assert daemon.process.wait(PATIENCE) == 0


@pytest.mark.parametrize(
    ("drain_seconds", "signals"),
    [(0.2, [signal.SIGTERM]), (200, [signal.SIGTERM] * 2), (200, [signal.SIGINT])],
    ids=["deadline", "twice", "interrupt"],
)
def test_a_call_that_outlasts_the_drain_gets_its_decision_its_end_and_a_goodbye(classifier, drain_seconds, signals):
    with (
        Daemon("--audiosocket", 0, config=PATIENT, env={"EARMARK_DRAIN_SECONDS": str(drain_seconds)}) as daemon,
        daemon.connect("/v1/events?types=start,decision,end") as subscriber,
        calling(daemon, "audiosocket", new_id()) as connection,
    ):
        read_until(subscriber, "start")
        for number in signals:
            daemon.process.send_signal(number)
            wait_for(lambda: "stopping" in daemon.log, "the stop")
        assert [event["type"] for event in read_until(subscriber, "end")] == ["decision", "end"]
        assert read_to_the_end(connection).endswith(wire.frame(0))
        with pytest.raises(ConnectionClosedOK):
            subscriber.recv(PATIENCE)
        assert daemon.process.wait(PATIENCE) == 0


@pytest.fixture(scope="module")
def reloading(classifier):
    with Daemon(config=routed_to("old", ["en", "de"])) as daemon:
        yield daemon


def in_force(daemon):
    """The route of a new English stream, and its candidates."""
    start, *events = listen(daemon, [s16le(synthetic_english(2))])
    return next(event["route"] for event in events if event["type"] == "decision"), start["candidates"]


def test_sighup_reloads_routes_and_languages_for_every_input(reloading, tmp_path):
    def uploaded():
        events = reloading.http.post("/v1/classify?format=events", content=speech.read_bytes())
        return events.text

    speech, call = encode(synthetic_english(2), tmp_path / "a.wav"), new_id()
    reloading.reload(routed_to("old", ["en", "de"]))
    assert '"old"' in uploaded()
    with reloading.connect("/v1/listen?rate=16000&encoding=s16le") as already_open:
        assert "changed: languages, routes" in reloading.reload(routed_to("new", ["en", "fr"]))
        already_open.send(s16le(synthetic_english(2)))
        already_open.send('{"type":"end"}')
        assert read_until(already_open, "decision")[-1]["route"] == "new"
    assert in_force(reloading) == ("new", ["en", "fr"])
    assert '"new"' in uploaded()
    with watching(reloading, call) as read, calling(reloading, "twilio", call):
        assert read("start")[-1]["candidates"] == ["en", "fr"]


def test_a_bad_or_missing_file_leaves_the_old_settings_in_force(reloading):
    reloading.reload(routed_to("good", ["en", "it"]))
    assert "not valid TOML" in reloading.reload('languages = ["en"')
    assert "klingon" in reloading.reload(routed_to("bad", ["klingon"]))
    for empty in ("", "# Settings\n[decision]\n"):
        assert "sets nothing" in reloading.reload(empty)
    assert "cut short" in reloading.reload(routed_to("good", ["en", "fr"]).partition("00\n")[0])
    reloading.config.unlink()
    reloading.process.send_signal(signal.SIGHUP)
    reloading.wait_for_log("keeping the old settings: config.toml: No such file")
    assert in_force(reloading) == ("good", ["en", "it"])
    assert reloading.http.get("/readyz").is_success
    assert reloading.http.get("/v1/status").json()["parts"]["settings"]["state"] == "failed"

    reloading.reload(routed_to("good", ["en", "it"]))
    assert "settings" not in reloading.http.get("/v1/status").json()["parts"]


def test_reloaded_routes_are_checked_against_the_models(reloading):
    assert "no model named `dialect`" in reloading.reload(routed_to("old", ["en"]) + 'models.dialect = "north"')


def test_a_route_that_cannot_be_taken_shows_in_the_status_until_it_is_mended(reloading):
    reloading.reload(routed_to("english", ["de", "fr"]))
    assert "'english' can never be taken" in reloading.http.get("/v1/status").json()["parts"]["routes"]["message"]
    reloading.reload(routed_to("english", ["de", "en"]))
    assert "routes" not in reloading.http.get("/v1/status").json()["parts"]


def test_the_log_names_the_settings_file(reloading):
    assert f"settings: {reloading.config}\n" in reloading.log


def test_a_change_that_needs_a_restart_is_named(reloading):
    assert "need a restart: language\n" in reloading.reload("language.workers = 77\n" + routed_to("old", ["en"]))


def test_closing_the_terminal_stops_a_daemon_whose_log_goes_elsewhere(classifier):
    window, terminal = os.openpty()
    attach = f"import os; os.setsid(); os.open({os.ttyname(terminal)!r}, os.O_RDWR)"
    with Daemon(command=patched(f"{attach}; import signal; signal.signal(signal.SIGHUP, signal.SIG_DFL)")) as daemon:
        os.close(terminal)
        os.close(window)
        assert daemon.process.wait(PATIENCE) == 0


def test_uploads_keep_the_models_of_live_streams_when_one_is_replaced_on_disk(classifier, tmp_path):
    def moods():
        uploaded = daemon.http.post("/v1/classify", content=speech.read_bytes()).json()
        return [end["results"]["mood"]["top"] for end in (uploaded, listen(daemon, [s16le(synthetic_english(2))])[-1])]

    folder, speech = tmp_path / "mood", encode(synthetic_english(2), tmp_path / "a.wav")
    config = f"models = ['{write_model(folder, *constant_model('mood', calm=3, angry=0))}']\n"
    with Daemon(config=config) as daemon:
        shutil.rmtree(folder)
        write_model(folder, *constant_model("mood", calm=0, glad=3))
        assert moods() == ["calm"] * 2
        assert "has no label 'glad'" in daemon.reload(config + "[[routes]]\nname = 'r'\nmodels.mood = 'glad'")
        assert "settings reloaded" in daemon.reload(config + "max_streams = 9")
        assert moods() == ["calm"] * 2
