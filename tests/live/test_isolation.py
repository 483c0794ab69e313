"""A bug that one stream meets ends that stream alone."""

import pytest

from tests.support.daemon import Daemon, listen, patched, read_until
from tests.support.events import assert_same
from tests.support.sounds import s16le, synthetic_english
from tests.telephony.callers import outline

# Each function raises for the stream that is named after it.
POISONED = patched("""
from earmark.engine import engine
from earmark.engine.stream import Stream
from earmark.engine.input_buffer import InputBuffer
from earmark.engine.slow_path import SlowPath
from earmark.publish.hub import Hub

def poison(owner, name, is_meant):
    def perhaps(*arguments, real=getattr(owner, name), **options):
        if is_meant(name, *arguments):
            raise RuntimeError("sabotage")
        return real(*arguments, **options)
    setattr(owner, name, perhaps)

def open_(self, spec, real=engine.Engine.open):
    stream = real(self, spec)
    stream.input.id = stream.slow_path.id = stream.state.id = spec.id
    return stream

engine.Engine.open = open_
for owner, names in {InputBuffer: "take", Stream: "advance", SlowPath: "resume _announce _end"}.items():
    for name in names.split():
        poison(owner, name, lambda name, part, *_: part.id == name)
poison(Hub, "relay", lambda name, hub, event, text: (event.stream, event.type) == (name, "update"))
poison(engine, "infer", lambda name, models, states: any(state.id == name for state in states))
""")
SPEECH = s16le(synthetic_english(3))
LISTEN = "/v1/listen?rate=16000&encoding=s16le"


@pytest.fixture(scope="module")
def poisoned(classifier):
    with Daemon(
        config="languages = 'en,de'\ndecision.default_route = 'operator'", command=POISONED, crashes=True
    ) as daemon:
        yield daemon


def beside_a_bystander(daemon, name):
    """The poisoned stream's events, and the other's."""
    with daemon.connect(LISTEN) as bystander, daemon.connect(f"{LISTEN}&stream={name}") as victim:
        victim.send(SPEECH)
        bystander.send(SPEECH)
        bystander.send('{"type":"end"}')
        others = read_until(bystander, "end")
        if name in ("_end", "infer"):
            victim.send('{"type":"end"}')
        return read_until(victim, "end"), others


@pytest.mark.parametrize("name", ["take", "advance", "resume", "_announce", "_end", "relay"])
def test_it_ends_with_one_decision_and_the_others_go_on(poisoned, name):
    events, others = beside_a_bystander(poisoned, name)
    assert outline(events) == (["confident", "stream-failed"] if name == "_end" else ["stream-failed", "ended"])
    assert poisoned.http.get(f"/v1/streams/{name}/decision?format=text").text == (
        "en" if name == "_end" else "operator"
    )
    assert_same(others[-1:], listen(poisoned, [SPEECH])[-1:])
    assert f"the stream '{name}' failed" in poisoned.log


def test_a_stream_on_which_the_voice_models_fail_silences_no_other(poisoned):
    events, others = beside_a_bystander(poisoned, "infer")
    assert (outline(events), outline(others)) == (["hearing-failed", "no-speech"], ["confident"])
    assert_same(others[-1:], listen(poisoned, [SPEECH])[-1:])
