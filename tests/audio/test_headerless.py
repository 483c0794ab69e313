import subprocess

import numpy as np
import pytest

from earmark.errors import AudioError
from tests.support.needs import need_program
from tests.support.recordings import Pipe, decoded, pitches, wav_bytes
from tests.support.sounds import encode, tone

TONE = tone(300, 2)
KILOHERTZ = {"": 8, "12": 12, "16": 16, "24": 24, "32": 32, "44": 44.1, "48": 48, "96": 96, "192": 192}
WRITTEN_AS = {
    "-f mulaw -ar 8000": "ul ulaw ulw mu mulaw PCMU g711u",
    "-f alaw -ar 8000": "al alaw alw PCMA g711a",
    **{f"-f s16le -ar {1000 * rate:.0f}": f"sln{number} slin{number}" for number, rate in KILOHERTZ.items()},
    "-f s16le -ar 8k": "r8",
    "-f s16le -ar 16k": "r16",
    "-f s24le -ar 24000": "r24",
    "-f s32le -ar 32000": "r32",
    **{f"-f g726le -ar 8000 -b:a {bits}k": f"g726-{bits}" for bits in (16, 24, 32, 40)},
    "-f g726 -ar 8000 -b:a 32k": "AAL2-G726-32",
    "-f g722": "g722",
    "-f gsm -ar 8000": "gsm",
}


def assert_is_the_tone(content, name):
    assert pitches(content, name) == pitches(Pipe(content), name) == ([300, 300], [])
    samples = decoded(content, name)
    power = np.abs(np.fft.rfft(samples[len(samples) // 2 :])) ** 2
    assert power[295:306].sum() > 0.9 * power.sum()


@pytest.mark.parametrize("options", WRITTEN_AS)
def test_the_suffix_gives_the_format_unless_a_header_does(tmp_path, options):
    content = encode(TONE, tmp_path / "call", options).read_bytes()
    for suffix in WRITTEN_AS[options].split():
        assert_is_the_tone(content, f"call.{suffix}")
        assert_is_the_tone(wav_bytes(TONE), f"call.{suffix}")


def test_dialogic_adpcm(tmp_path):
    wav, vox = encode(TONE, tmp_path / "call.wav"), tmp_path / "call.vox"
    subprocess.run([need_program("sox", "sox"), wav, "-r", "8000", vox], check=True)
    assert_is_the_tone(vox.read_bytes(), vox.name)
    assert_is_the_tone(wav.read_bytes(), vox.name)


def test_an_untagged_mp3_under_a_switchs_suffix_is_still_an_mp3(tmp_path):
    assert pitches(encode(TONE, tmp_path / "call.ulaw", "-f mp3 -id3v2_version 0"))[0] == [300, 300]


@pytest.mark.parametrize(
    ("suffix", "advice"), [("g726", "name it .g726-32"), ("g711", "name it .ulaw or .alaw"), ("siren7", "as WAV")]
)
def test_a_suffix_that_does_not_tell_is_not_guessed_at(suffix, advice):
    with pytest.raises(AudioError, match=f"^call.{suffix}: .*{advice}"):
        decoded(np.random.default_rng(0).bytes(8000), f"call.{suffix}")
    assert_is_the_tone(wav_bytes(TONE), f"call.{suffix}")
