"""Places calls to a daemon as each switch would, faster than real time."""

import json
import socket
import uuid
from contextlib import contextmanager

from tests.support.daemon import PATIENCE, read_until
from tests.telephony import wire


def new_id():
    return str(uuid.uuid4())


def dial_audiosocket(daemon, source="127.0.0.1"):
    port = int(daemon.wait_for_log(r"AudioSocket: \S+:(\d+)")[1])
    return socket.create_connection(("127.0.0.1", port), PATIENCE, (source, 0))


def read_to_the_end(connection):
    with connection.makefile("rb") as received:
        return received.read()


def send_rtp(port, packets, source="127.0.0.1"):
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        sender.bind((source, 0))
        for packet in packets:
            sender.sendto(packet, ("127.0.0.1", port))


def open_rtp(daemon, call, **parameters):
    return daemon.http.post("/v1/rtp", json={"stream": call, **parameters}).raise_for_status().json()["port"]


def decision(daemon, call):
    return daemon.http.get(f"/v1/streams/{call}/decision", params={"wait": PATIENCE - 5}).raise_for_status().json()


@contextmanager
def watching(daemon, call=""):
    """Yields a function that reads the events, other than updates, up to one of a type."""
    with daemon.connect(f"/v1/events?stream={call}&types=start,decision,status,end") as events:
        yield lambda kind="end": read_until(events, kind)


def outline(events):
    """Each status's code and each decision's reason."""
    return [event.get("code") or event["reason"] for event in events if event["type"] in ("status", "decision")]


def websocket_call(protocol, call, mulaw):
    """The path, the subprotocol and the messages."""
    frames = wire.pieces(wire.pcm(mulaw), 320)
    if protocol == "twilio":
        return "/v1/twilio", None, [*wire.twilio_start(call), *wire.twilio_media(mulaw)]
    if protocol == "chan_websocket":
        return "/v1/asterisk", "media", [wire.media_start(call), *frames]
    if protocol == "mod_audio_stream":
        return f"/v1/freeswitch?stream={call}&rate=8k", None, frames
    if protocol == "mod_audio_fork":
        return "/v1/freeswitch", "audio.drachtio.org", [json.dumps({"uuid": call, "rate": 8000}), *frames]
    first = {"callSid": call, "sampleRate": 8000, "mixType": "mono", "from": "+15550100"}
    return "/v1/jambonz", "audio.jambonz.org", [json.dumps(first), *frames]


WEBSOCKET_PROTOCOLS = ("chan_websocket", "twilio", "mod_audio_stream", "mod_audio_fork", "jambonz")
PROTOCOLS = ("audiosocket", *WEBSOCKET_PROTOCOLS, "rtp")


@contextmanager
def calling(daemon, protocol, call, mulaw=b""):
    """Sends the audio, and hangs up on the way out."""
    if protocol == "audiosocket":
        with dial_audiosocket(daemon) as connection:
            connection.sendall(b"".join(wire.audiosocket(call, wire.pcm(mulaw))))
            yield connection
    elif protocol == "rtp":
        port = open_rtp(daemon, call)
        send_rtp(port, wire.rtp(mulaw, size=400, ticks=400))  # Few enough for the smallest kernel buffer.
        yield port
        daemon.http.delete(f"/v1/streams/{call}")
    else:
        path, subprotocol, messages = websocket_call(protocol, call, mulaw)
        with daemon.connect(path, subprotocols=subprotocol and [subprotocol]) as connection:
            assert connection.subprotocol == subprotocol
            for message in messages:
                connection.send(message)
            yield connection
