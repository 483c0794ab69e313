"""Reading recordings: what comes out, and what is refused. test_formats.py checks the answers."""

import io
import os
import socket

import numpy as np
import pytest

from earmark.audio.files import Recording, read
from earmark.common.units import RATE
from earmark.errors import AudioError
from tests.support.recordings import Pipe, decoded, wav_bytes
from tests.support.sounds import encode, tone

TONE = tone(300, 2)


@pytest.fixture
def wav():
    return wav_bytes(TONE)


@pytest.mark.parametrize(
    "name", ["12:30.wav", "concat:a|b.wav", "100%d.png", "ñ 通話.WAV", "a.mp3", "a", "\udce9.\udce9"]
)
def test_the_name_does_not_matter(tmp_path, monkeypatch, wav, name):
    monkeypatch.chdir(tmp_path)
    (tmp_path / name).write_bytes(wav)
    np.testing.assert_allclose(decoded(name), TONE, atol=1e-4)


@pytest.mark.parametrize("file", [io.BytesIO, Pipe])
@pytest.mark.parametrize("claimed", [0, 2048, 0x7FFFFF00, 0xFFFFFFFF])
def test_a_wav_whose_header_was_never_finished_is_read_to_its_end(wav, claimed, file):
    sizes = [min(size, 0xFFFFFFFF).to_bytes(4, "little") for size in (claimed + 36, claimed)]
    unfinished = wav[:4] + sizes[0] + wav[8:40] + sizes[1] + wav[44:]
    np.testing.assert_allclose(decoded(file(unfinished)), TONE, atol=1e-4)
    assert Recording(file(unfinished)).seconds <= 2


def test_tags_are_not_heard_and_need_not_be_utf8(wav):
    tags = b"INFOINAM\x06\x00\x00\x00Ni\xf1o\x00\x00"
    body = wav[8:] + b"LIST" + len(tags).to_bytes(4, "little") + tags
    assert len(decoded(io.BytesIO(b"RIFF" + len(body).to_bytes(4, "little") + body))) == len(TONE)


@pytest.mark.parametrize("suffix", ["mp3", "flac", "opus", "webm", "m4a"])
def test_a_pipe_gives_what_the_file_gives(tmp_path, suffix):
    noise = np.random.default_rng(0).normal(0, 0.1, 10 * RATE)  # Larger than any buffer that could hide a seek.
    path = encode(noise, tmp_path / f"noise.{suffix}")
    whole = decoded(path)
    np.testing.assert_array_equal(decoded(Pipe(path.read_bytes()))[: len(whole)], whole)


def test_joined_files_may_change_rate_and_channels(tmp_path):
    parts = [encode(TONE, tmp_path / f"{n}.mp3", f"-ar {rate} -ac {n}") for n, rate in ((1, 16000), (2, 44100))]
    (tmp_path / "both.mp3").write_bytes(b"".join(part.read_bytes() for part in parts))
    samples = read(tmp_path / "both.mp3")
    assert len(samples) / RATE == pytest.approx(4, abs=0.3)
    assert np.abs(np.fft.rfft(samples[-RATE:])).argmax() == 300


def test_damage_midway_keeps_the_rest_in_its_place(tmp_path):
    data = bytearray(encode(tone(300, 10), tmp_path / "tone.m4a").read_bytes())
    data[len(data) // 3 : len(data) // 2] = b"\xff" * (len(data) // 2 - len(data) // 3)
    with Recording(io.BytesIO(data)) as recording:
        samples = np.concatenate(list(recording))
    assert recording.damaged_packets > 5
    assert len(samples) / RATE == pytest.approx(10, abs=0.1)
    assert samples[-RATE:].std() == pytest.approx(TONE.std(), rel=0.1)


def test_channels_come_apart_or_mixed_down(tmp_path):
    stereo = np.stack([TONE, tone(500, 2)], axis=1)
    with Recording(path := encode(stereo, tmp_path / "stereo.wav")) as recording:
        np.testing.assert_allclose(np.concatenate(list(recording.by_channel())), stereo, atol=1e-4)
    np.testing.assert_allclose(read(path), stereo.mean(axis=1), atol=1e-4)


@pytest.mark.parametrize(
    ("name", "content", "fault"),
    [
        ("empty.wav", b"", "is empty"),
        ("notes.wav", b"These are my notes on the call.\n" * 50, "is not a recording"),
        ("error.mp3", b"<html><body>404 Not Found</body></html>", "is not a recording"),
        ("capture.raw", bytes(8000), "does not say its rate and encoding"),
        ("picture.pgm", b"P5 2 2 255\n\x00\x01\x02\x03", "has no audio track"),
    ],
)
def test_what_is_not_audio_is_named_with_the_cause(name, content, fault):
    with pytest.raises(AudioError, match=f"^{name}: {fault}"):
        decoded(io.BytesIO(content), name)


def test_integers_saved_as_floats_are_refused_but_a_click_is_not(tmp_path):
    with pytest.raises(AudioError, match=r"far outside -1\.\.1"):
        read(encode(32767 * TONE, tmp_path / "unscaled.wav", "-c:a pcm_f32le"))
    assert len(read(encode(np.append(TONE[:-1], 1e9), tmp_path / "click.wav", "-c:a pcm_f32le"))) == len(TONE)


def test_a_header_alone_is_refused(wav):
    with pytest.raises(AudioError, match="holds no audio"):
        decoded(io.BytesIO(wav[:44]))


def test_a_header_that_claims_a_crowd_of_channels_is_refused(wav):
    with pytest.raises(AudioError, match="limit is 64"):
        decoded(io.BytesIO(wav[:22] + (200).to_bytes(2, "little") + wav[24:]))


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(AudioError, match=r"gone\.wav: No such file"):
        decoded(tmp_path / "gone.wav")


@pytest.mark.parametrize("suffix", ["wav", "mp3", "flac", "ogg", "m4a", "webm"])
def test_random_damage_gives_audio_or_our_error(tmp_path, suffix):
    random, read_some = np.random.default_rng(0), 0
    data = encode(random.normal(0, 0.1, 3 * RATE), tmp_path / f"noise.{suffix}").read_bytes()
    for _ in range(30):
        damaged = np.frombuffer(data[: random.integers(1, 2 * len(data))], np.uint8).copy()
        damaged[random.geometric(random.choice([0.02, 0.0002]), 3) % len(damaged)] = random.integers(256, size=3)
        try:
            read_some += len(decoded(io.BytesIO(damaged.tobytes()))) > 0
        except AudioError:
            continue
    assert read_some


@pytest.mark.parametrize("scheme", ["file", "http"])
@pytest.mark.parametrize(
    ("name", "playlist"),
    [
        ("list.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\n{}\n#EXT-X-ENDLIST\n"),
        ("list.ffconcat", "ffconcat version 1.0\nfile {}\n"),
    ],
)
def test_a_playlist_opens_nothing(tmp_path, monkeypatch, name, playlist, scheme):
    monkeypatch.chdir(tmp_path)
    private = encode(TONE, tmp_path / "private.mp3")
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/{private.name}"
        with pytest.raises(AudioError):
            decoded(io.BytesIO(playlist.format(url if scheme == "http" else private.name).encode()), name)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_a_long_file_is_read_a_second_at_a_time(tmp_path):
    (path := tmp_path / "long.ul").touch()
    os.truncate(path, 600 * 8000)
    with Recording(path) as recording:
        lengths = [len(piece) for piece in recording]
    assert lengths == [8000] * 600
