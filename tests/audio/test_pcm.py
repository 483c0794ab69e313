import av
import numpy as np
import pytest

from earmark.audio.pcm import PcmDecoder, decode, encode_mulaw
from tests.support.sounds import cut_at_random

EVERY_BYTE = bytes(range(256))


@pytest.mark.parametrize("law", ["mulaw", "alaw"])
def test_g711_agrees_with_ffmpeg(law):
    codec = av.CodecContext.create(f"pcm_{law}", "r")
    codec.sample_rate, codec.layout = 8000, "mono"
    (frame,) = codec.decode(av.Packet(EVERY_BYTE))
    np.testing.assert_array_equal(decode(EVERY_BYTE, law) * 32768, frame.to_ndarray()[0])


def test_s16le_is_little_endian_and_spans_minus_one_to_one():
    assert decode(b"\x00\x80\x00\x40\xff\x7f", "s16le").tolist() == [-1, 0.5, 32767 / 32768]


def test_mulaw_keeps_each_of_its_levels():
    levels = decode(EVERY_BYTE, "mulaw")
    np.testing.assert_array_equal(decode(encode_mulaw(levels), "mulaw"), levels)


def test_mulaw_clips_rather_than_wraps():
    assert encode_mulaw(np.array([5, -5], np.float32)) == b"\x80\x00"


def test_channels_are_interleaved_and_averaged():
    data = np.array([0.5, 0.25, -1, 0], "<f4").tobytes()
    assert PcmDecoder("f32le", channels=2).feed(data).tolist() == [0.375, -0.5]


@pytest.mark.parametrize("channels", [1, 2, 3])
@pytest.mark.parametrize("encoding", ["s16le", "f32le", "mulaw", "alaw"])
def test_bytes_may_be_cut_anywhere(encoding, channels):
    data = np.random.default_rng(0).uniform(-1, 1, 600).astype("<f4").tobytes()
    decoder = PcmDecoder(encoding, channels)
    pieces = [decoder.feed(piece) for piece in cut_at_random(data, seed=channels)]
    np.testing.assert_array_equal(np.concatenate(pieces), PcmDecoder(encoding, channels).feed(data))
