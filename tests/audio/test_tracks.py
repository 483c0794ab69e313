"""Containers with several tracks, or with gaps in their timestamps."""

import json

import numpy as np
import pytest

from earmark.audio.files import Recording
from earmark.common.units import RATE
from earmark.reports.formats import REPORTS
from tests.support.events import answers
from tests.support.recordings import Pipe, pitches
from tests.support.sounds import encode, synthetic_english, tone

VIDEO = "-f lavfi -i color=size=16x16:rate=5:duration=4"


def paused(seconds):
    return f"-af asetpts=PTS+gte(T\\,2)*{seconds}/TB"


def two_tracks(folder, name, first, second, options="", delay=0):
    other = encode(second, folder / "second.wav", "-ar 48000")
    return encode(first, folder / name, f"-itsoffset {delay} -i {other} {VIDEO} -map 2 -map 0 -map 1 {options}")


@pytest.mark.parametrize("suffix", ["webm", "mkv", "mp4", "ogg", "ts"])
def test_a_gap_in_the_timestamps_is_silence(tmp_path, suffix):
    options = f"{paused(3)} -ar 48000" + " -page_duration 20000" * (suffix == "ogg")  # Ogg has a time for each page.
    path = encode(np.append(tone(300, 2), tone(500, 2)), tmp_path / f"call.{suffix}", options)
    assert pitches(path) == pitches(Pipe(path.read_bytes())) == ([300, 300, 0, 0, 0, 500, 500], [])


def test_a_jump_of_hours_is_named_and_not_filled(tmp_path):
    assert pitches(encode(tone(300, 4), tmp_path / "call.webm", paused(9000))) == ([300] * 4, ["time-jump"])


def test_audio_that_starts_after_the_picture_keeps_its_time(tmp_path):
    late = encode(tone(300, 2), tmp_path / "late.wav")
    path = encode(np.zeros(1), tmp_path / "film.mkv", f"-itsoffset 2 -i {late} {VIDEO} -map 2 -map 1")
    assert pitches(path) == ([0, 0, 300, 300], [])


@pytest.mark.parametrize("suffix", ["mkv", "mp4", "ts"])
def test_every_track_is_heard_at_its_time(tmp_path, suffix):
    path = two_tracks(tmp_path, f"film.{suffix}", tone(300, 1), tone(500, 2), delay=2)
    assert pitches(path) == ([300, 0, 500, 500], ["several-tracks"])


def test_speech_on_the_second_track_is_classified_and_the_report_says_how(classifier, tmp_path):
    path, report = two_tracks(tmp_path, "film.mp4", np.zeros(3 * RATE), synthetic_english()), REPORTS["json"]()
    with Recording(path) as recording:
        end = json.loads("".join(report.add(*pair) for pair in classifier.recording_events(recording)))
    assert answers(end) == ("en", "female")
    assert [status["code"] for status in end["statuses"]] == ["several-tracks"]


def test_a_dub_is_named_and_is_heard_only_apart(tmp_path):
    tags = "-metadata:s:a:0 language=eng -metadata:s:a:1 language=spa -disposition:a:0 default -disposition:a:1 0"
    path = two_tracks(tmp_path, "film.mkv", tone(300, 2) / 2, tone(500, 2), tags)
    assert pitches(path) == ([300, 300], ["several-tracks"])
    with Recording(path) as recording:
        second = next(recording.by_channel())
    assert np.abs(np.fft.rfft(second, axis=0)).argmax(axis=0).tolist() == [300, 500]
    assert (recording.channels, recording.notices) == (2, [])


def test_a_track_that_ends_early_is_not_waited_for(tmp_path):
    short = encode(tone(500, 1), tmp_path / "short.wav")
    path = encode(tone(300, 300), tmp_path / "long.mka", f"-i {short} -map 0 -map 1 -c:a pcm_s16le")
    pipe = Pipe(path.read_bytes())
    with Recording(pipe) as recording:
        progress = [pipe.tell() / len(pipe.getvalue()) for _ in recording]
    assert len(progress) == 300
    assert progress[10] < 0.5
