"""A recording, saved in the ways that people have them, gives the clean file's answer."""

import subprocess

import numpy as np
import pytest

from tests.support.events import answers
from tests.support.needs import need_program
from tests.support.sounds import SPANISH_MAN, encode

FORMATS = {
    "8-bit.wav": "-c:a pcm_u8 -ar 11025",
    "24-bit.wav": "-c:a pcm_s24le -ar 96000 -ac 2",
    "32-bit.wav": "-c:a pcm_s32le -ar 37000",
    "float.wav": "-c:a pcm_f32le -ar 192000",
    "mulaw.WAV": "-c:a pcm_mulaw -ar 8000",
    "gsm.wav": "-c:a gsm_ms -ar 8000",
    "a.mp3": "-ar 44100 -ac 2",
    "a.flac": "-ar 22050",
    "a.ogg": "",
    "a.opus": "",
    "a.m4a": "-ar 48000",
    "browser.webm": "-live 1",
    "video.mp4": "-f lavfi -i color=size=16x16:rate=5:duration=4",
    "really-mp3.wav": "-f mp3",
    "headerless.ul": "-ar 8000",
    "headerless.ALAW": "-ar 8000 -f alaw",
    "headerless.sln16": "-f s16le",
    "headerless.gsm": "-ar 8000",
}
CHANNELS = {
    "on the right only": lambda speech: np.stack([0 * speech, speech], axis=1),
    "in the centre of 5.1": lambda speech: speech[:, None] * [0, 0, 1, 0, 0, 0],
    "in opposite phase": lambda speech: np.stack([speech, -speech], axis=1),
    "with a DC offset": lambda speech: speech + 0.3,
}


@pytest.fixture(scope="module")
def speech():
    samples = SPANISH_MAN.samples()
    return 0.6 * samples / np.abs(samples).max()


@pytest.fixture(scope="module")
def assert_right(classifier):
    def check(path):
        end = classifier.classify(path, languages="en,es,de,ru")
        assert answers(end) == (SPANISH_MAN.language, SPANISH_MAN.gender)
        assert end.time == pytest.approx(4, abs=0.1)

    return check


@pytest.mark.parametrize("name", FORMATS)
def test_format(assert_right, speech, tmp_path, name):
    assert_right(encode(speech, tmp_path / name, FORMATS[name]))


def test_amr(assert_right, speech, tmp_path):
    """Debian's FFmpeg cannot write it."""
    wav, path = encode(speech, tmp_path / "memo.wav"), tmp_path / "memo.amr"
    subprocess.run([need_program("sox", "sox"), wav, "-r", "8000", "-t", "amr-nb", "-C", "7", path], check=True)
    assert_right(path)


@pytest.mark.parametrize("where", CHANNELS)
def test_speech(assert_right, speech, tmp_path, where):
    assert_right(encode(CHANNELS[where](speech), tmp_path / "call.wav"))
