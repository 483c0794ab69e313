"""What a telephone line carries beside plain speech."""

import numpy as np
import pytest

from earmark.audio.files import read
from earmark.audio.simulation import TELEPHONE_RATE, through_telephone
from earmark.common.units import RATE
from earmark.events import Decision
from tests.support.needs import need
from tests.support.sounds import HOLD_MUSIC, RUSSIAN_WOMAN, SPANISH_MAN, tone

KEYS = [(697, 1209), (852, 1336), (941, 1477), (770, 1336)]


def silence(seconds):
    return np.zeros(round(seconds * RATE), np.float32)


def chord(pitches, seconds):
    return sum(tone(hertz, seconds) for hertz in pitches) / (2 * len(pitches))


SOUNDS = {
    "hum": lambda: chord([50, 150, 250, 350, 450], 12),
    "rectified hum": lambda: chord([100, 200, 300], 12),
    "noise": lambda: np.random.default_rng(0).normal(0, 0.1, 12 * RATE).astype(np.float32),
    "American ringback": lambda: np.concatenate([chord([440, 480], 2), silence(4)] * 3),
    "European ringback": lambda: np.concatenate([chord([425], 1), silence(4)] * 3),
    "DTMF": lambda: np.concatenate([part for key in KEYS * 10 for part in (chord(key, 0.15), silence(0.1))]),
}


def call(classifier, samples, languages="en,es,ru"):
    events = list(classifier.stream_events([through_telephone(samples)], rate=TELEPHONE_RATE, languages=languages))
    return [event.language for event in events if isinstance(event, Decision)], events[-1]


@pytest.mark.parametrize("name", SOUNDS)
def test_line_sounds_get_no_language(classifier, name):
    assert call(classifier, SOUNDS[name]())[0] == [None]


def test_hold_music_gets_no_language(classifier):
    pieces = sorted(HOLD_MUSIC.glob("*.wav"))
    need(pieces, "hold music (Debian: asterisk-moh-opsound-wav)")
    decisions = {path.stem: call(classifier, read(path)[: 60 * RATE])[0] for path in pieces}
    assert decisions == {path.stem: [None] for path in pieces}


@pytest.mark.parametrize("voice", [RUSSIAN_WOMAN, SPANISH_MAN], ids=lambda voice: voice.language)
def test_leading_silence_and_a_quiet_line_change_nothing(classifier, voice):
    speech = voice.samples()
    assert call(classifier, np.concatenate([silence(30), speech]))[0] == [None, voice.language]
    assert call(classifier, speech * (10 ** (-50 / 20) / speech.std()))[0] == [voice.language]


def test_ten_minutes_in_a_voice_is_heard_as_at_the_start(classifier):
    pause = np.random.default_rng(0).normal(0, 0.002, 56 * RATE).astype(np.float32)
    talk = [RUSSIAN_WOMAN.samples(), pause] * 10
    decisions, end = call(classifier, np.concatenate([*talk, SPANISH_MAN.samples(), SPANISH_MAN.samples()]))
    assert decisions == ["ru", "es"]
    assert end.segments[-1].start == pytest.approx(600, abs=1)
