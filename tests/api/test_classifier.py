import io
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import patch

import numpy as np
import pytest

from earmark import EarmarkError
from earmark.common.units import RATE
from earmark.errors import AudioError
from tests.support.events import answers, assert_same
from tests.support.sounds import RUSSIAN_WOMAN, SPANISH_MAN, cut_at_random, encode, synthetic_english, tone, turns


@pytest.fixture(scope="module")
def speech():
    return synthetic_english(2)


@pytest.fixture(scope="module")
def expected(classifier, speech):
    return list(classifier.stream_events([speech], rate=RATE, languages="en,de"))


def test_a_path_a_string_and_a_file_on_several_threads_give_the_samples_result(classifier, speech, expected, tmp_path):
    path = encode(speech, tmp_path / "a.wav", "-c:a pcm_f32le")
    files = [path, str(path), io.BytesIO(path.read_bytes()), path.read_bytes(), bytearray(path.read_bytes())]
    with ThreadPoolExecutor(3) as pool:
        ends = list(pool.map(lambda file: classifier.classify(file, languages=["en", "German"]), files))
    assert answers(ends[0]) == ("en", "female")
    assert_same(ends, expected[-1:] * 5)


@pytest.mark.parametrize(
    "convert",
    [np.float64, np.ndarray.tolist, lambda x: np.int32(x * 2.0**31), lambda x: np.stack([x, x], axis=1)],
    ids=["float64", "list", "int32", "stereo"],
)
def test_samples_in_other_shapes(classifier, speech, expected, convert):
    assert_same(list(classifier.stream_events([convert(speech)], rate=RATE, languages="en,de")), expected)


@pytest.mark.parametrize("shape", [np.copy, lambda x: np.stack([x, x], axis=1), lambda x: x.reshape(-1, 320)])
def test_a_whole_array_at_a_sound_cards_float_rate(classifier, speech, expected, shape):
    assert_same(list(classifier.stream_events(shape(speech), rate=float(RATE), languages="en,de")), expected)


def test_an_array_is_a_recording_given_its_rate(classifier, speech, expected):
    options = {"rate": RATE, "languages": "en,de"}
    assert_same([classifier.classify(speech, **options)], expected[-1:])
    assert_same(list(classifier.file_events(speech, **options)), expected)
    left, right = classifier.classify_channels(np.stack([0 * speech, speech], axis=1), **options)
    assert_same([right], expected[-1:])
    assert (left.stream, left.speech_seconds) == ("stream.channel-1", 0)


@pytest.mark.parametrize("method", ["classify", "classify_channels", "file_events"])
@pytest.mark.parametrize(
    ("audio", "rate", "cause"),
    [
        (np.zeros(1600), None, "ndarray; .* rate=16000"),
        (None, None, "NoneType; give a path"),
        (io.StringIO("text"), None, 'open it with "rb"'),
        (b"", None, "is empty"),
        (bytes(3200), RATE, "numpy.frombuffer"),
        ("call.wav", RATE, "A file tells its own rate"),
        ([[0.0], [0.0, 0.0]], RATE, r"\[samples, channels\]"),
    ],
    ids=["array", "nothing", "text", "no bytes", "raw bytes", "path", "ragged"],
)
def test_audio_of_the_wrong_kind_is_explained(classifier, method, audio, rate, cause):
    with pytest.raises(AudioError, match=cause):
        list(getattr(classifier, method)(audio, rate=rate))


def test_a_stream_in_opposite_phase_is_heard_however_it_is_cut(classifier, speech):
    stereo = np.stack([speech, -speech], axis=1)
    whole = list(classifier.stream_events(stereo, rate=RATE, languages="en,de"))
    assert answers(whole[-1]) == ("en", "female")
    assert_same(list(classifier.stream_events(cut_at_random(stereo, 0), rate=RATE, languages="en,de")), whole)


def test_int16_has_its_own_full_scale(classifier):
    _, update, *_ = classifier.stream_events([np.int16(tone(1000, 0.1) * 32768)], rate=RATE)
    assert update.level == -9


def test_events_come_before_the_audio_ends(classifier):
    def chunks():
        yield np.zeros(1600)
        raise AssertionError("read ahead")

    events = classifier.stream_events(chunks(), rate=RATE, stream="mine")
    assert [(event.stream, event.type) for event in (next(events), next(events))] == [
        ("mine", "start"),
        ("mine", "update"),
    ]


@pytest.mark.parametrize(
    ("chunks", "options", "cause"),
    [
        ([np.zeros((2, 1600))], {}, r"\[samples, channels\]"),
        ([b"\0\0"], {}, r"\[samples\]"),
        ([[1000, -1000]], {}, "int16 or int32"),
        ([], {"rate": 16}, "sample rate"),
        ([], {"languages": "xx"}, "unknown language"),
    ],
)
def test_bad_input_is_explained(classifier, chunks, options, cause):
    with pytest.raises(EarmarkError, match=cause):
        list(classifier.stream_events(chunks, **{"rate": RATE} | options))


def test_a_file_at_an_impossible_rate_is_named(classifier, tmp_path):
    with pytest.raises(EarmarkError, match=r"slow\.wav: the sample rate"):
        classifier.classify(encode(tone(100, 1), tmp_path / "slow.wav", "-ar 1000"))


def test_each_channel_gives_what_it_would_alone(classifier, tmp_path):
    parties = [RUSSIAN_WOMAN.samples(), SPANISH_MAN.samples()]
    ends = classifier.classify_channels(encode(np.stack(parties, axis=1), tmp_path / "call.wav", "-c:a pcm_f32le"))
    assert [end.stream for end in ends] == ["call.wav.channel-1", "call.wav.channel-2"]
    assert_same(ends, [list(classifier.stream_events([party], rate=RATE))[-1] for party in parties])


def test_mixing_a_calls_parties_is_reported(classifier, speech, caplog):
    classifier.classify(turns(speech, speech), rate=RATE)
    assert "a different party on each channel" in caplog.text


def test_damage_is_reported(classifier, tmp_path, caplog):
    data = bytearray(encode(tone(300, 3), tmp_path / "tone.m4a").read_bytes())
    data[2000:6000] = b"\xff" * 4000
    events = classifier.file_events(io.BytesIO(data))
    assert [event.code for event in events if event.type == "status"] == ["damaged-audio"]
    classifier.classify(data)
    assert "could not be decoded" in caplog.text


def test_a_long_recording_is_not_hoarded(classifier, tmp_path):
    """Counts live allocations, so the machine's load does not matter."""
    path = encode(np.zeros(60 * RATE), tmp_path / "long.flac")
    tracemalloc.start()
    try:
        held = [tracemalloc.get_traced_memory()[0] for event in classifier.file_events(path) if event.time in (15, 59)]
    finally:
        tracemalloc.stop()
    assert held[1] - held[0] < 100_000  # The samples between would take 3 MB, and their events 400 kB.


def test_no_request_is_listened_for_unless_the_decisions_are_returned(classifier, speech, tmp_path):
    path = encode(speech, tmp_path / "a.wav")
    with patch("earmark.engine.models.listen", return_value=None) as listen:
        for audio, options in ((path, {}), (speech, {"rate": RATE})):
            classifier.classify(audio, **options)
            classifier.classify_channels(audio, **options)
        assert not listen.called
        list(classifier.file_events(path))
        assert listen.called
