"""Runs inside the page's daemon, and lets a test write events into its hub. All that follows the hub is real."""

from collections import Counter
from datetime import UTC, datetime

from earmark.events import EVENT, Json
from earmark.http.routes.page import router
from earmark.http.services import Injected
from earmark.ingest.sources import Sources
from earmark.publish.hub import KEEP_ENDED_SECONDS
from earmark.publish.overview import Overview

HEARD = {"speech_seconds": 1, "results": {}, "mixed": False}
DEFAULTS = {
    "start": {"source": "twilio", "metadata": {}, "candidates": []},
    "update": HEARD | {"speech": 0.99, "level": -24},
    "decision": HEARD | {"confidence": 0.96, "reason": "confident", "rule": None},
    "end": HEARD | {"segments": [], "languages": {}},
}
LANGUAGES = ("en", "es", "en", "fr", "ur", "es", "ar", "en", "de", "ko", "other")
AGES = {"child": 0, "teens": 0.1, "twenties": 0.4, "thirties": 0.3, "forties": 0.1, "fifties": 0.1, "sixties+": 0}
VOICE = {
    "gender": {"top": "female", "probs": {"female": 0.97, "male": 0.03}},
    "age": {"top": "twenties", "probs": AGES},
    "speaker": {"top": "unknown-1", "probs": {"unknown-1": 1}},
}
seqs, hops, simulated = Counter(), Counter(), Counter()
# The demo must outlast the slowest browser.
Sources.start_demo = lambda self, *, repeat, start=Sources.start_demo: start(self, repeat=True)


def publish(hub, stream, kind, **fields):
    if kind == "start":
        seqs[stream] = hops[stream] = 0
    hops[stream] += kind == "update"
    # A stream's clock runs with its audio, so that its waits are the same however slowly the test runs.
    at = datetime.now(UTC) if kind in ("start", "status", "end") else hub.open[stream].start.at
    envelope = {"type": kind, "stream": stream, "seq": seqs[stream], "time": hops[stream] / 10, "at": at}
    seqs[stream] += 1
    event = EVENT.validate_python(envelope | DEFAULTS.get(kind, {}) | fields)
    hub.relay(event, Json(event))


@router.post("/script/events")
async def write(events: list[dict], services: Injected):
    for event in events:
        publish(services.hub, **event)


@router.post("/script/simulation")
async def simulate(streams: int, seconds: float, call_seconds: int, services: Injected):
    hub, call_hops, first = services.hub, 10 * call_seconds, simulated["hops"]
    simulated["hops"] += round(10 * seconds)
    for hop in range(first, simulated["hops"]):
        for line in range(streams):
            number = (hop + call_hops * line // 100) // call_hops
            stream, language = f"call-{line}-{number}", LANGUAGES[line % len(LANGUAGES)]
            if stream not in hub.open:
                if (previous := f"call-{line}-{number - 1}") in hub.open:
                    publish(hub, previous, "end")
                publish(hub, stream, "start")
            done = hops[stream]
            share = min(0.99, 0.3 + done / 40)
            result = {"top": language, "probs": {language: share, "it": 1 - share}} if done >= 8 else None
            publish(hub, stream, "update", results={"language": result} | VOICE)
            if done == 20 + line % 9:
                publish(hub, stream, "decision", language=language, route=f"queue-{language}", rule=1)
            if done % 100 == 99:
                publish(hub, stream, "turn", start=done / 10 - 9, end=done / 10, language=language, speaker="unknown-1")
            if done == call_hops // 2:
                publish(hub, stream, "status", code="bad-message", message="a message was not understood")


@router.post("/script/expiry")
async def expire(services: Injected):
    for view in services.hub.overview.recent:
        view.expire()


@router.delete("/script")
async def start_afresh(services: Injected):
    hub = services.hub
    for stream in [stream for stream in hub.open if stream in seqs and not services.runner.feed(stream)]:
        del hub.open[stream]
    vars(hub.overview).update(vars(Overview(KEEP_ENDED_SECONDS)), _pages=hub.overview._pages)
    for counter in (seqs, hops, simulated):
        counter.clear()
