"""SIP calls and the attendant, through a real daemon."""

import json
import re
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from earmark.audio.pcm import decode, encode_mulaw
from earmark.telephony.sip.message import SipMessage
from tests.ingest.sip.support import Phone, attended, bound, sip_port
from tests.support.calls import line, prompt, prompt_path
from tests.support.daemon import PATIENCE, Daemon, metrics, run, wait_for
from tests.telephony import sip_wire, wire
from tests.telephony.callers import calling, decision, new_id, outline, read_to_the_end, watching
from tests.telephony.test_tones import tone

LINES = """
[lines.redirected]
numbers = "200"
attendant = { method = "redirect", transfer = "sip:queue-{route}@pbx.test" }
[lines.released]
numbers = "300"
attendant.method = "bye"
[lines.brief]
numbers = "400"
attendant.wait_seconds = 0.3
[lines.patient]
numbers = "500"
attendant.wait_seconds = 8
"""
QUIET = b"\xff" * 8000


@pytest.fixture(scope="module")
def earmark(classifier):
    with Daemon("--sip", 0, "--audiosocket", 0, config=attended("wait_seconds = 2") + LINES) as daemon:
        yield daemon
        wait_for(lambda: not metrics(daemon)["earmark_sip_dialogs",], "every dialog to end")


def without_steps(events):
    return [code for code in outline(events) if code != "attendant"]


@pytest.mark.parametrize("transport", ["UDP", "TCP"])
def test_a_caller_who_talks_over_the_greeting_is_transferred(earmark, prompts, transport):
    with Phone(earmark, transport) as phone:
        assert phone.dial(prompts["fr"], "X-Earmark-Ward: 7", "X-Earmark-Default-Route: +449").code == 200
        assert (phone.transferred(), phone.take().method) == ("<sip:fr@127.0.0.1>", "BYE")
        assert decode(bytes(phone.heard), "mulaw").std() > 0.02
    metadata = {"caller": "+15550100", "called": "100", "ward": "7"}
    assert (decision(earmark, phone.call)["metadata"], decision(earmark, phone.call)["reason"]) == (
        metadata,
        "confident",
    )


def test_a_refused_route_goes_to_the_default_whatever_the_caller_says_and_then_back_to_the_switch(earmark, prompts):
    with Phone(earmark) as phone:
        wishes = "Default-Route: 0900", "Decision.Default_Route: 0900", "Line: released", "Languages: en,fr"
        phone.dial(
            prompts["it"], *(f"X-Earmark-{wish}" for wish in (*wishes, "Called: 200", "Decision.Line: released"))
        )
        assert [phone.transferred(404) for _ in range(2)] == ["<sip:it@127.0.0.1>", "<sip:default@127.0.0.1>"]
        assert phone.take().get("X-Earmark-Route") == "it"
    assert metrics(earmark)["earmark_transfers_total", "failed"] == 1
    earmark.wait_for_log("the transfer to sip:it@127.0.0.1 failed with 404")


def test_a_connection_that_closes_before_the_refer_or_with_it_is_reopened(earmark):
    with Phone(earmark, "TCP") as early, Phone(earmark, "TCP") as late:
        for phone in (early, late):
            phone.dial(None)
        late.send("INFO", body="Signal=2", kind="application/dtmf-relay")
        while late.receive().method != "REFER":
            pass
        early.send("INFO", body="Signal=2", kind="application/dtmf-relay")
        for phone in (early, late):
            phone.drop_connection()
            assert (phone.transferred(), phone.take().method) == ("<sip:fr@127.0.0.1>", "BYE")


def test_a_line_may_redirect_or_hang_up_with_the_route(earmark, prompts):
    with Phone(earmark) as redirected, Phone(earmark) as released:
        assert redirected.dial(prompts["fr"], to="200").code == 183
        released.dial(prompts["it"], to="300")
        assert ((moved := redirected.receive()).code, moved.get("Contact")) == (302, "<sip:queue-fr@pbx.test>")
        assert ((bye := released.take()).method, bye.get("X-Earmark-Route")) == ("BYE", "it")


def test_the_greetings_echo_is_not_the_caller_and_a_quiet_caller_does_not_wait(earmark):
    echoed = line(9, (0.2, prompt("en", "vm-enter-num-to-call", -30)), (3, prompt("fr", decibels=-42)))
    with Phone(earmark) as phone:
        phone.dial(encode_mulaw(echoed), to="500")
        assert phone.transferred() == "<sip:fr@127.0.0.1>"
        phone.take()
    decided = decision(earmark, phone.call)
    assert (decided["reason"], decided["speech_seconds"] < 3.5) == ("confident", True)


@pytest.mark.parametrize("way", ["event", "info", "tone"])
def test_a_silent_caller_hears_the_menu_and_their_key_is_the_first_decision_and_the_label(earmark, way):
    with Phone(earmark) as phone, watching(earmark, phone.call) as read:
        phone.dial(None if way == "event" else QUIET * 6 + encode_mulaw(tone("3")) * (way == "tone"))
        assert outline(read("status") + read("status")) == ["attendant", "unsure"]
        if way == "info":
            time.sleep(1)
            phone.ask("INFO", body="Signal=3\r\nDuration=100\r\n", kind="application/dtmf-relay")
        for number in range(3 * (way == "event")):
            phone.rtp.sendto(wire.packet(101, number, 0, b"\x03\x80\x03\x20"), ("127.0.0.1", phone.ports[0]))
        assert (phone.transferred(), phone.take().method) == ("<sip:it@127.0.0.1>", "BYE")
        assert without_steps(read()) == ["menu"]
    (call,) = earmark.http.get("/v1/calls", params={"stream": phone.call}).json()["calls"]
    assert (call["label"], call["source"]) == ("it", "sip")


def test_clear_speech_ends_the_menu_and_no_answer_takes_the_default(earmark, prompts):
    with Phone(earmark) as late, Phone(earmark) as mute:
        late.dial(QUIET * 6 + prompts["fr"])
        mute.dial(to="400")
        assert (late.transferred(), mute.transferred()) == ("<sip:fr@127.0.0.1>", "<sip:default@127.0.0.1>")
        late.take(), mute.take()
    assert decision(earmark, mute.call)["reason"] == "no-speech"


def test_hold_pauses_the_call_and_a_hang_up_ends_it(earmark):
    with Phone(earmark) as phone, watching(earmark, "own-name") as read:
        phone.dial(b"", "X-Earmark-Stream: own-name", to="500")
        assert b"a=recvonly" in phone.ask("INVITE", body=phone.offer("RTP/AVP 0", "sendonly")).body
        phone.ask("INVITE", body=phone.offer())
        assert (phone.ask("OPTIONS").code, phone.ask("BYE").code, phone.ask("BYE").code) == (200, 200, 481)
        assert without_steps(read())[:2] == ["paused", "resumed"]


def test_audio_that_came_before_the_bye_is_heard_however_late_the_daemon_is(earmark):
    with Phone(earmark) as phone, watching(earmark, phone.call) as read:
        phone.dial(None, to="500")
        earmark.process.send_signal(signal.SIGSTOP)
        try:
            for number in range(50):
                phone.rtp.sendto(wire.packet(0, number, 160 * number, QUIET[:160]), ("127.0.0.1", phone.ports[0]))
            phone.send("BYE")
        finally:
            earmark.process.send_signal(signal.SIGCONT)
        assert read()[-1]["time"] == 1


def test_a_recording_session_hears_the_caller_that_its_metadata_names(earmark, prompts):
    with Phone(earmark, "TCP") as phone:
        answer = phone.record(prompts["en"])
        phone.talk(phone.ports[1], prompts["it"])
        decided, played = decision(earmark, phone.call), decision(earmark, f"{phone.call}.outbound")
        assert (decided["language"], played["language"], decided["metadata"]["caller"]) == ("it", "en", "+15550111")
        assert ("+sip.srs" in answer.get("Contact"), phone.heard, phone.ask("BYE").code) == (True, b"", 200)


def test_each_stream_of_a_recording_session_gets_rtcp_from_the_port_after_its_own(earmark):
    with Phone(earmark) as phone:
        phone.record(None)
        phone.rtcp.settimeout(PATIENCE)
        reports = [phone.rtcp.recvfrom(999) for _ in phone.ports]
        phone.ask("BYE")
    assert {(data[1], source[1]) for data, source in reports} == {(201, port + 1) for port in phone.ports}


@pytest.mark.parametrize("protocol", ["audiosocket", "chan_websocket", "twilio"])
def test_the_attendant_serves_each_input_that_carries_sound_back(earmark, protocol):
    with watching(earmark, call := new_id()) as read, calling(earmark, protocol, call, QUIET * 6) as connection:
        assert outline(read("status") + read("status")) == ["attendant", "unsure"]
        time.sleep(0.5)
        if protocol == "audiosocket":
            connection.sendall(wire.frame(3, b"2"))
            played = len(read_to_the_end(connection))
        else:
            connection.send('{"event": "dtmf", "dtmf": {"digit": "2"}}' if protocol == "twilio" else "DTMF_END digit:2")
            played = sum(map(len, connection))
        assert (without_steps(read()), decision(earmark, call)["route"], played > 2000) == (["menu"], "fr", True)


@pytest.mark.parametrize("via", ["sip", "siprec"])
def test_a_call_can_be_rehearsed(earmark, tmp_path, via):
    status, output, errors = run("call", prompt_path("fr"), "--via", via, "--url", earmark.url, "--json", cwd=tmp_path)
    assert (status, errors, json.loads(output)["route"]) == (0, "", "fr")


def test_a_stranger_gets_no_answer_and_no_audio_and_a_full_or_stopping_daemon_says_503(classifier):
    config = "max_streams = 1\ncalls.allowed_peers = '127.0.0.1'"
    with (
        Daemon("--sip", 0, config=config) as daemon,
        Phone(daemon) as first,
        Phone(daemon, host="127.0.0.2") as stranger,
    ):
        stranger.send("INVITE", body=stranger.offer())
        elsewhere = bound(first, "127.0.0.2")
        assert first.ask("OPTIONS").code == 200
        body = sip_wire.offer("RTP/AVP 0", "rtcp-mux", port=elsewhere.getsockname()[1], address="127.0.0.2")
        assert first.dial(None, body=body).code == 200
        elsewhere.sendto(wire.packet(0, 1, 0, b"\xff" * 160), ("127.0.0.1", first.ports[0]))
        for method in ("OPTIONS", "INVITE"):
            with Phone(daemon) as second:
                assert second.ask(method).code == 503
        elsewhere.settimeout(0.3)
        for listen in (lambda: stranger.receive(0.3), lambda: elsewhere.recv(999)):
            with pytest.raises(TimeoutError):
                listen()
        with ThreadPoolExecutor() as pool:
            pool.submit(daemon.stop)
            assert (first.transferred(), first.take().method) == ("<sip:default@127.0.0.1>", "BYE")


def test_a_registration_answers_challenges_asks_for_longer_and_is_withdrawn(classifier, earmark):
    with Phone(earmark) as stack:
        (registrar := bound(stack)).settimeout(60)
        config = f"[[sip.accounts]]\nserver = 'sip:127.0.0.1:{registrar.getsockname()[1]}'\nuser = 700\npassword = 'x'"

        def answer(code, *headers):
            while True:
                data, source = registrar.recvfrom(9999)
                if data.strip() and data not in seen:
                    seen.add(data)
                    registrar.sendto(sip_wire.response(request := SipMessage.parse(data), code, *headers), source)
                    return request

        seen, challenge = set(), 'WWW-Authenticate: Digest realm="r", nonce="n", qop="auth", algorithm=SHA-256'
        with Daemon(config=config, ready=False) as daemon:
            answer(401, challenge), answer(401, challenge)
            daemon.wait_for_log("refused the user or the password")
            answer(401, challenge), answer(423, "Min-Expires: 600")
            granted = answer(200, "Expires: 2")
            assert (granted.get("Expires"), granted.get("Contact")) == (
                "600",
                f"<sip:700@127.0.0.1:{sip_port(daemon)}>",
            )
            assert re.search(r'response="\w{64}"', granted.get("Authorization"))
            answer(200, "Expires: 600")
            daemon.process.terminate()
            assert answer(200).get("Expires") == "0"


@pytest.fixture(scope="module")
def behind_nat(classifier):
    """With the listener of its account's server."""
    with socket.create_server(("127.0.0.1", 0)) as registrar:
        registrar.settimeout(60)
        server = f"sip:127.0.0.1:{registrar.getsockname()[1]};transport=tcp"
        config = (
            f"[sip]\naddress = '127.0.0.3'\ntrust_headers = true\n[[sip.accounts]]\nserver = '{server}'\nuser = 700"
        )
        with Daemon(config=attended() + LINES + config) as daemon:
            yield daemon, registrar


def test_a_registration_whose_connection_closes_is_renewed_on_another_without_failing(behind_nat):
    daemon, registrar = behind_nat
    for is_answered in (False, True, True):
        with registrar.accept()[0] as connection:
            request = SipMessage.parse(connection.recv(9999))
            assert request.get("Contact") == f"<sip:700@127.0.0.3:{sip_port(daemon)};transport=tcp>"
            connection.sendall(sip_wire.response(request, 200) * is_answered)
    daemon.wait_for_log("registered as 700@")
    assert "cannot register" not in daemon.log


def test_a_call_is_given_the_public_address_and_trusted_headers_choose_its_line_but_no_route(behind_nat):
    with Phone(behind_nat[0]) as phone, watching(behind_nat[0], phone.call) as read:
        answer = phone.dial(None, "X-Earmark-Line: brief", "X-Earmark-Default-Route: 0900")
        assert (b"c=IN IP4 127.0.0.3" in answer.body, "@127.0.0.3:" in answer.get("Contact")) == (True, True)
        phone.ask("BYE")
        (decided,) = (event for event in read() if event["type"] == "decision")
    assert (decided["line"], decided["route"]) == ("brief", "default")


@pytest.mark.parametrize(("host", "user"), [("127.0.0.1", ["700"]), ("127.0.0.2", [])])
def test_only_an_accounts_server_has_its_challenge_answered(behind_nat, host, user):
    with Phone(behind_nat[0], host=host) as phone:
        phone.dial(None)
        phone.ask("INFO", body="Signal=2", kind="application/dtmf-relay")
        phone.take(401, 'WWW-Authenticate: Digest realm="r", nonce="n"')
        assert re.findall(r'username="(\w+)"', phone.take(202).get("Authorization")) == user
        phone.ask("BYE")


def test_doctor_checks_the_recordings_and_the_keys(classifier, tmp_path):
    (tmp_path / "mute.ulaw").write_bytes(np.full(8000, 255, np.uint8).tobytes())
    rule = "[[routes]]\nname = 'operator'\ndigits = '1'\n[lines.ward]\nattendant.greeting = 'gone.wav'\n"
    (tmp_path / "config.toml").write_text("sources = 'none'\nport = 0\n" + attended("again = 'mute.ulaw'") + rule)
    status, output, _ = run("doctor", cwd=tmp_path)
    assert (status, [part in output for part in ("mute.ulaw is silent", "hides the rule", "gone.wav")]) == (
        1,
        [True] * 3,
    )
