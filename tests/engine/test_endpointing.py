"""When a first decision comes, by default settings."""

import numpy as np
import pytest

from earmark import Classifier, Settings
from earmark.audio.files import read
from earmark.speakers.registry import SpeakerRegistry
from tests.speakers.support import Live
from tests.support.calls import RATE, at_level, decisions, line, prompt
from tests.support.needs import need
from tests.support.sounds import HOLD_MUSIC, tone


@pytest.fixture
def first(classifier, tmp_path):
    def first(samples, **decision):
        own = Classifier(Settings(data_dir=tmp_path, decision=decision)) if decision else classifier
        return decisions(own.stream_events([samples], rate=RATE, languages="en,es,fr"))[0]

    return first


def ringback(seconds):
    ring = np.pad(at_level(tone(440, 2, RATE) + tone(480, 2, RATE), -24), (0, 4 * RATE))
    return np.resize(ring, seconds * RATE)


def test_silence_is_given_up_after_ten_seconds(first):
    decision = first(line(12))
    assert (decision.reason, decision.time, decision.guess) == ("no-speech", 10, None)


@pytest.mark.parametrize("start", [0.5, 8.8, 9.8])
def test_the_timeouts_run_from_the_callers_speech(first, start):
    talk = line(20, (start, prompt("fr")), (start + 5, prompt("fr")))
    assert (first(talk).reason, first(talk).language) == ("confident", "fr")
    unsure = first(talk, confidence=1, deadline_confidence=1, undecided_seconds=1.2)
    assert (unsure.reason, unsure.language, unsure.guess.language) == ("deadline", None, "fr")
    assert unsure.time == pytest.approx(start + 1.3, abs=0.25)


def test_a_short_answer_is_decided_at_the_pause(first):
    decision = first(line(10, (1, prompt("fr")[: round(1.3 * RATE)])))
    assert (decision.reason, decision.language) == ("pause", "fr")
    assert 4.2 <= decision.time <= 4.8


@pytest.mark.parametrize("name", ["hello", "digits/6", "digits/1"])
def test_one_word_decides_nothing(first, name):
    decision = first(line(10, (1, prompt("en", name))))
    assert (decision.reason, decision.language) == ("deadline", None)
    assert decision.time == pytest.approx(7, abs=0.4)


def test_a_repeated_hello_decides_nothing(first):
    hello = prompt("en", "hello")
    assert first(line(10, (1, hello), (2.5, hello), (4, hello))).language is None


def test_ringback_does_not_use_up_the_wait(first):
    assert first(line(26, (0, ringback(20)), (20, prompt("fr"))), no_speech_seconds=3).language == "fr"


def test_the_hard_limit_holds_whatever_is_on_the_line(first):
    assert first(line(33, (0, ringback(33)))).time == 30
    assert first(line(12, (0, ringback(12))), deadline_seconds=4).time == 4


def test_music_is_no_speech_gender_or_speaker_and_does_not_use_up_the_wait(classifier):
    pieces = sorted(HOLD_MUSIC.glob("*.wav"))
    need(pieces, "hold music (Debian: asterisk-moh-opsound-wav)")
    for path in pieces:
        music = at_level(read(path, RATE)[20 * RATE : 35 * RATE], -26)
        events = list(classifier.stream_events([line(15, (0, music))], rate=RATE))
        assert [(decision.reason, decision.time) for decision in decisions(events)] == [("no-speech", 15)], path
        assert (events[-1].segments, set(events[-1].results.values())) == ([], {None}), path


@pytest.mark.parametrize(("decibels", "gap"), [(-46, 0.4), (-46, 3), (-58, 1.5)])
def test_a_faint_voice_gives_way_to_the_caller(first, decibels, gap):
    echo = prompt("en", decibels=decibels)
    assert first(line(16, (0.2, echo), (0.2 + len(echo) / RATE + gap, prompt("fr")))).language == "fr"


def test_a_quiet_caller_is_still_routed(first):
    assert first(line(16, (0.5, prompt("fr", decibels=-52)))).language == "fr"


def test_a_background_neither_decides_nor_keeps_the_caller_waiting(classifier):
    television = prompt("en", "demo-congrats", decibels=-44)
    samples = line(25, (0, television), (3, prompt("fr")[: round(1.4 * RATE)]))
    (decision,) = decisions(classifier.stream_events([samples], rate=RATE, languages="en,es,fr"))
    assert decision.language == "fr"
    assert decision.time < 7.5


def test_a_much_quieter_second_party_still_has_a_language_in_the_segments(classifier):
    samples = line(20, (0, prompt("fr")), (8, prompt("it", "demo-congrats", decibels=-44)))
    *_, end = classifier.stream_events([samples], rate=RATE, languages="en,it,fr")
    assert [end.segments[0].language, end.segments[-1].language] == ["fr", "it"]


def test_forget_just_before_a_prompt_erases_no_speech(tmp_path):
    live = Live(SpeakerRegistry(Settings().speakers, tmp_path), RATE)
    live.feed(line(2.2, (0.2, prompt("fr")[: 2 * RATE])))
    live.stream.forget()
    live.feed(line(2, (0, ringback(2))))
    assert live.end().speech_seconds > 1.5
