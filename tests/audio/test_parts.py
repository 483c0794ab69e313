"""Files that were joined end to end, and WAVs whose header is wrong."""

import io
import struct

import numpy as np
import pytest

from earmark.audio.files import Recording
from earmark.common.units import RATE
from earmark.errors import AudioError
from tests.support.recordings import Pipe, decoded, pitches, wav_bytes
from tests.support.sounds import encode, tone

files = pytest.mark.parametrize("file", [io.BytesIO, Pipe])


def chunk(name, content):
    return name + struct.pack("<I", len(content)) + content + bytes(len(content) % 2)


ID3 = b"ID3\3\0\0\0\0\x27\x08" + b"cover" * 1000
TAGS = [chunk(b"LIST", b"INFO" + chunk(b"ICMT", b"note " * 99)), chunk(b"id3 ", ID3 * 20), b"APETAGEX" + b"x" * 500]
OTHER_TRAILERS = [b"", ID3, b"TAG" + b"x" * 125, chunk(b"cue ", b"\x7f" * 900), chunk(b"iXML", b"<a/>" * 999)]


def with_lengths(wav, riff, data):
    return wav[:4] + struct.pack("<I", riff) + wav[8:40] + struct.pack("<I", data) + wav[44:]


@files
@pytest.mark.parametrize("seed", range(60))
def test_wavs_give_all_their_audio_and_nothing_else(file, seed):
    """However many are joined, whatever their headers claim, and whatever follows their audio."""
    random, content, expected = np.random.default_rng(seed), b"", []
    for _ in range(random.integers(1, 4)):
        expected.append(samples := random.uniform(-0.9, 0.9, random.integers(400, 50_000)))
        size = 2 * len(samples)
        claimed = random.choice([size, size, 0, 2 * random.integers(len(samples) - 200), size + 100, 0xFFFFFFFF])
        trailers = [*TAGS, *OTHER_TRAILERS] if claimed == size else [*TAGS, b""]
        wav = wav_bytes(samples) + trailers[random.integers(len(trailers))]
        content += with_lengths(wav, random.choice([len(wav) - 8, min(claimed + 36, 0xFFFFFFFF)]), claimed)
    np.testing.assert_allclose(decoded(file(content)), np.concatenate(expected), atol=1e-4)


@files
@pytest.mark.parametrize("pad", [b"", b"\0"])
def test_audio_of_an_odd_length_gains_nothing_from_a_tag(file, pad):
    layout = struct.pack("<HHIIHH", 1, 1, 8000, 8000, 1, 8)
    body = b"WAVE" + chunk(b"fmt ", layout) + chunk(b"data", b"\x80" * 801)[:-1] + pad + TAGS[0]
    assert decoded(file(chunk(b"RIFF", body))).tolist() == [0] * 801


@files
@pytest.mark.parametrize(
    ("first", "second"),
    [
        *((f"-f {name}",) * 2 for name in ("wav", "aiff", "au", "flac", "ipod", "matroska", "webm", "mp3", "adts")),
        *((f"-f ogg -c:a {codec}",) * 2 for codec in ("libvorbis", "libopus", "flac")),
        ("-f ogg -c:a libvorbis", "-f ogg -c:a libopus"),
        ("-f wav -c:a pcm_mulaw", "-f wav -c:a pcm_s24le"),
    ],
)
def test_joined_recordings_may_differ_in_rate_channels_and_codec(tmp_path, file, first, second):
    one = encode(tone(300, 1), tmp_path / "1", first).read_bytes()
    two = encode(tone(500, 2), tmp_path / "2", f"{second} -ar 48000 -ac 2").read_bytes()
    hertz, notices = pitches(file(one + two + one))
    assert hertz == [300, 500, 500, 300]
    assert notices == ["damaged-audio"] * ("mp3" in first)  # An MP3's tags are skipped as damage.


@files
def test_a_part_that_cannot_be_read_is_named_and_the_rest_are_heard(file):
    one, two = wav_bytes(tone(300, 1)), wav_bytes(tone(500, 1))
    assert pitches(file(one[:44] + one + one[:20] + bytes(24) + two)) == ([300, 500], ["unread-part"])


def test_no_part_is_converted_to_or_from_an_absurd_rate():
    sound = tone(300, 1)
    assert pitches(wav_bytes(sound) + wav_bytes(sound, rate=1)) == ([300], ["unread-part"])
    with pytest.raises(AudioError, match="sample rate of 1000000000 Hz"):
        decoded(wav_bytes(sound, rate=10**9) + wav_bytes(sound))


def test_a_part_with_other_channels_is_mixed_for_each():
    sound = tone(500, 1)
    with Recording(wav_bytes(tone(300, 1)) + wav_bytes(np.stack([sound, -sound], axis=1))) as recording:
        samples = np.concatenate(list(recording.by_channel()))
    np.testing.assert_allclose(samples[-RATE // 2 :, 0], sound[-RATE // 2 :], atol=1e-4)
    assert [notice.code for notice in recording.notices] == ["channels-changed"]


def test_a_pipe_is_read_only_as_far_as_it_is_heard():
    pipe = Pipe(with_lengths(wav_bytes(tone(300, 100)), 0xFFFFFFFF, 0xFFFFFFFF))
    with Recording(pipe) as recording:
        next(iter(recording))
        assert pipe.tell() < 10 * 2 * RATE


@pytest.mark.parametrize(
    "formats", [*((name, name) for name in ("wav -rf64 always", "w64", "caf", "asf")), ("flac", "wav"), ("wav", "mp3")]
)
def test_rarer_formats_and_pairs_are_read_to_the_end(tmp_path, formats):
    one, two = (
        encode(tone(hertz, 1), tmp_path / str(hertz), f"-f {name}")
        for hertz, name in zip((300, 500), formats, strict=True)
    )
    assert pitches(io.BytesIO(one.read_bytes() + two.read_bytes()))[0] == [300, 500]
