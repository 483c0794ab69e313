"""What every stream's events promise."""

import weakref

import numpy as np
import pytest

from earmark import Settings
from earmark.common.units import RATE
from earmark.engine.engine import Engine
from earmark.engine.stream import StreamSpec
from earmark.events import AGES
from tests.support.events import answers
from tests.support.sounds import SPANISH_MAN, synthetic_english, tone

NO_SPEECH = {
    "digital silence": np.zeros(12 * RATE),
    "a quiet room": np.random.default_rng(0).normal(0, 0.002, 12 * RATE),
    "a DC offset": np.full(12 * RATE, 0.2),
    "mains hum": 0.05 * tone(50, 12),
}


def of_type(events, kind):
    return [event for event in events if event.type == kind]


@pytest.fixture(scope="module")
def events(classifier):
    return list(classifier.stream_events([SPANISH_MAN.samples()], rate=RATE, languages="en,es"))


def test_they_are_numbered_from_start_to_end_with_an_update_every_tenth_of_a_second(events):
    assert (events[0].type, events[-1].type) == ("start", "end")
    assert [event.seq for event in events] == list(range(len(events)))
    assert [update.time for update in of_type(events, "update")] == [hop / 10 for hop in range(1, 41)]


def test_results_begin_as_null_and_become_distributions(events):
    assert not any(of_type(events, "update")[0].results.values())
    assert set(events[-1].results["language"].probs) == {"en", "es", "other"}
    assert tuple(events[-1].results["age"].probs) == AGES
    for result in (result for event in events for result in getattr(event, "results", {}).values() if result):
        assert sum(result.probs.values()) == pytest.approx(1, abs=1e-3)
        assert result.probs[result.top] == max(result.probs.values())


def test_one_language_is_decided_once(events):
    (decision,) = of_type(events, "decision")
    assert (decision.language, decision.reason) == ("es", "confident")
    assert (events[-1].languages, events[-1].mixed) == ({"es": 1}, False)


@pytest.mark.parametrize("sound", NO_SPEECH)
def test_silence_gives_no_language(classifier, sound):
    events = list(classifier.stream_events([NO_SPEECH[sound]], rate=RATE))
    (decision,) = of_type(events, "decision")
    assert (decision.language, decision.reason, decision.time) == (None, "no-speech", 10)
    assert not any(result for event in events[1:] for result in event.results.values())
    assert events[-1].segments == []


def test_no_audio_is_told_from_no_speech(classifier):
    _, decision, end = classifier.stream_events([], rate=RATE)
    assert (decision.language, decision.reason, end.time) == (None, "no-audio", 0)


def test_samples_that_are_not_numbers_are_reported_once_and_spoil_nothing(classifier):
    chunks = [np.full(RATE // 2, np.nan), np.full(RATE // 2, np.inf), SPANISH_MAN.samples()]
    events = list(classifier.stream_events(chunks, rate=RATE, languages="en,es"))
    assert [status.code for status in of_type(events, "status")] == ["bad-samples"]
    assert answers(events[-1]) == ("es", "male")


def test_no_audio_outlives_its_stream(models):
    engine, hops = Engine(models, Settings()), []
    stream = engine.open(StreamSpec("call", RATE, "samples"))
    stream.tap = lambda _, samples: hops.append(weakref.ref(samples))
    stream.feed(synthetic_english())
    stream.close()
    assert [*engine.run()][-1].type == "end"
    assert [hop() for hop in hops] == [None] * 30
