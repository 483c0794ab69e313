import random

import numpy as np
import pytest

from earmark.audio.pcm import decode
from earmark.errors import CallError
from earmark.telephony.audiosocket import AudioSocket
from earmark.telephony.parser import Audio, Hangup, Key, Open
from tests.telephony.wire import audiosocket, codes, frame, noise, parse, pcm, samples

CALL = "40325ec2-5efd-4bd3-805f-53576e581d13"
UUID = bytes.fromhex("01 0010 40325ec25efd4bd3805f53576e581d13")


def test_the_hangup_is_asterisks_own_frame():
    assert AudioSocket().hangup_message() == bytes.fromhex("00 0000")


def test_asterisks_bytes():
    opened, audio, key, hangup = parse(AudioSocket(), [UUID + bytes.fromhex("10 0004 0040 00c0  03 0001 35  00 0000")])
    assert opened == Open(CALL)
    assert (list(audio.samples), audio.rate) == ([0.5, -0.5], 8000)
    assert (key, hangup) == (Key("5"), Hangup())


def test_each_audio_type_has_its_rate():
    signals = parse(AudioSocket(), [UUID, *(frame(kind, bytes(2)) for kind in range(0x10, 0x19))])
    assert [audio.rate for audio in signals[1:]] == [8000, 12000, 16000, 24000, 32000, 44100, 48000, 96000, 192000]


@pytest.mark.parametrize("seed", range(10))
def test_where_the_bytes_are_cut_changes_nothing(seed):
    mulaw = noise(2000)
    data = b"".join(audiosocket(CALL, pcm(mulaw)))
    cuts = sorted(random.Random(seed).sample(range(len(data)), 4**seed % 997))
    signals = parse(AudioSocket(), [data[a:b] for a, b in zip([0, *cuts], [*cuts, None], strict=True)])
    assert np.array_equal(samples(signals), decode(mulaw, "mulaw"))
    assert codes(signals) == []


@pytest.mark.parametrize(
    ("damage", "code"),
    [(frame(0x10, b"\1"), "truncated-frame"), (frame(0x42, b"new"), "bad-message"), (UUID, "out-of-order")],
)
def test_the_audio_after_a_bad_frame_is_intact(damage, code):
    signals = parse(AudioSocket(), [UUID, damage, frame(0x10, b"\x00\x40")])
    assert (codes(signals), list(samples(signals))) == ([code], [0.5])


def test_an_end_within_a_frame_is_reported():
    assert codes(parse(AudioSocket(), [UUID, frame(0x10, bytes(320))[:100]])) == ["truncated-frame"]


@pytest.mark.parametrize("first", [frame(0x10, bytes(320)), b"\x01\xff\xff", frame(0x01, b"short"), b"GET / HTTP/1.1"])
def test_anything_but_a_uuid_first_is_refused_from_its_header(first):
    with pytest.raises(CallError, match="begins with a UUID"):
        list(AudioSocket().receive(first[:3]))


def test_an_error_frame_ends_the_call_with_its_code():
    with pytest.raises(CallError, match="code 04"):
        parse(AudioSocket(), [UUID, frame(0xFF, b"\x04")])


def test_a_quiet_call_gets_silence_before_asterisks_two_seconds_are_up():
    parser = AudioSocket()
    assert [signal for _ in range(9) for signal in parser.pause()] == []
    list(parser.receive(UUID))
    assert [reply.message for _ in range(9) for reply in parser.pause()] == [frame(0x10, bytes(320))]


def test_random_frames_give_whole_samples_or_a_call_error():
    rng = random.Random(0)
    for _ in range(300):
        frames = [frame(rng.choice([0, 1, 3, 0x10, 0x18, 0x19, 0xFF]), rng.randbytes(rng.randrange(9))) for _ in "abc"]
        try:
            signals = parse(AudioSocket(), [UUID, *frames, rng.randbytes(5)])
        except CallError:
            continue
        assert all(len(signal.samples) for signal in signals if isinstance(signal, Audio))
