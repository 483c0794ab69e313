"""Who may place a call."""

import base64

import pytest
from twilio.request_validator import RequestValidator
from websockets.exceptions import InvalidStatus

from earmark import Settings
from earmark.errors import SettingsError
from earmark.service.startup import check_exposure
from tests.support.daemon import Daemon
from tests.telephony import wire
from tests.telephony.callers import dial_audiosocket, new_id, outline, read_to_the_end, send_rtp, watching

TOKEN, AUTH_TOKEN, HOST = "our-token", "twilios-token", "earmark.example.com"
BEARER = {"Authorization": f"Bearer {TOKEN}"}
TWILIO = RequestValidator(AUTH_TOKEN)


@pytest.fixture(scope="module")
def guarded(classifier):
    config = f'token = "{TOKEN}"\npublic_hosts = ["{HOST}"]\ntwilio.auth_token = "{AUTH_TOKEN}"'
    with Daemon("--audiosocket", 0, config=config, env={"EARMARK_CALLS__ALLOWED_PEERS": "127.0.0.0/31, ::1"}) as daemon:
        yield daemon


def handshake(daemon, path, headers):
    try:
        with daemon.connect(path, additional_headers=headers):
            return 101
    except InvalidStatus as refusal:
        return refusal.response.status_code


def signed(url, form=None, validator=TWILIO, **options):
    return {"X-Twilio-Signature": validator.compute_signature(url, form or {}, **options)}


def basic(password):
    return {"Authorization": "Basic " + base64.b64encode(f"switch:{password}".encode()).decode()}


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        (signed(f"wss://{HOST}/v1/twilio"), 101),
        (signed(f"wss://{HOST}/v1/twilio/"), 101),
        (signed(f"wss://{HOST}:443/v1/twilio"), 101),
        (signed(f"wss://{HOST}/v1/twilio", algorithm="HMAC_SHA256"), 101),
        (BEARER, 101),
        (signed("wss://elsewhere.example.com/v1/twilio"), 403),
        (signed(f"wss://{HOST}/v1/twilio", validator=RequestValidator("another")), 403),
        ({}, 403),
    ],
)
def test_twilios_signature_counts_as_the_token(guarded, headers, status):
    assert handshake(guarded, "/v1/twilio", headers) == status


def test_the_signature_opens_nothing_else(guarded):
    assert handshake(guarded, "/v1/events", signed(f"wss://{HOST}/v1/events")) == 401


def test_the_signature_covers_the_form(guarded):
    form = {"CallSid": "CA1", "From": "+1 555 0100", "FromCity": "São Paulo", "FromZip": ""}
    headers = signed(f"https://{HOST}/v1/twilio/route?line=2", form)
    assert guarded.http.post("/v1/twilio/route?line=2", data=form, headers=headers).status_code == 200
    altered = form | {"CallSid": "CA2"}
    assert guarded.http.post("/v1/twilio/route?line=2", data=altered, headers=headers).status_code == 403


@pytest.mark.parametrize(
    ("config", "status"), [(f'token = "{TOKEN}"', 401), (f'twilio.auth_token = "{AUTH_TOKEN}"', 403)]
)
def test_either_secret_alone_closes_twilios_endpoints(classifier, config, status):
    with Daemon(config=config) as daemon:
        assert handshake(daemon, "/v1/twilio", {}) == status
        assert daemon.http.post("/v1/twilio/route", data={"CallSid": "CA1"}).status_code == status


@pytest.mark.parametrize("path", ["/v1/asterisk", "/v1/freeswitch", "/v1/jambonz"])
def test_the_other_switches_need_the_token(guarded, path):
    offers = ({}, basic("wrong"), {"Authorization": "Basic a"}, basic(TOKEN), BEARER)
    assert [handshake(guarded, path, headers) for headers in offers] == [401, 401, 401, 101, 101]


@pytest.mark.parametrize(
    "path", ["/v1/rtp", "/v1/streams/a/expect", "/v1/streams/a/forget", "/v1/jambonz/route", "/v1/twilio/other"]
)
def test_the_rest_calls_need_the_token(guarded, path):
    assert guarded.http.post(path).status_code == 401


def test_a_token_in_the_url_is_not_published(guarded):
    call = new_id()
    with guarded.connect(f"/v1/freeswitch?stream={call}&rate=8000&token={TOKEN}") as connection:
        connection.send(bytes(320))
    guarded.http.get(f"/v1/streams/{call}/decision?wait=100", headers=BEARER).raise_for_status()
    assert TOKEN not in guarded.http.get("/v1/streams", headers=BEARER).text + guarded.log


@pytest.mark.parametrize("path", ["/v1/twilio", "/v1/asterisk", "/v1/freeswitch", "/v1/jambonz"])
def test_a_foreign_page_cannot_call_but_mod_audio_streams_own_origin_can(routed, path):
    origins = ("https://elsewhere.example.com", "ws://elsewhere.example.com", f"ws://127.0.0.1:{routed.port}")
    assert [handshake(routed, path, {"Origin": origin}) for origin in origins] == [403, 403, 101]


def test_only_allowed_peers_are_heard(guarded):
    with dial_audiosocket(guarded, source="127.0.0.2") as stranger:
        assert read_to_the_end(stranger) == b""
    guarded.wait_for_log("AudioSocket from 127.0.0.2 was refused")

    call = new_id()
    port = guarded.http.post("/v1/rtp", json={"stream": call}, headers=BEARER).json()["port"]
    with watching(guarded, f"{call}&token={TOKEN}") as read:
        send_rtp(port, wire.rtp(b"\xff" * 8000), source="127.0.0.2")
        guarded.wait_for_log("RTP from 127.0.0.2 is dropped")
        guarded.http.delete(f"/v1/streams/{call}", headers=BEARER)
        assert outline(read()) == ["no-audio"]


def test_ports_without_credentials_leave_loopback_only_with_a_list_of_peers():
    with pytest.raises(SettingsError, match="allowed_peers"):
        check_exposure(Settings(token=TOKEN, calls={"host": "0.0.0.0"}))
    check_exposure(Settings(calls={"host": "0.0.0.0", "allowed_peers": ["192.0.2.0/24"]}))


def test_by_default_audiosocket_is_off_and_rtp_is_on_loopback(daemon):
    assert "AudioSocket" not in daemon.log
    opened = daemon.http.post("/v1/rtp").json()
    daemon.http.delete(f"/v1/streams/{opened['stream']}")
    assert opened["host"] == "127.0.0.1"
