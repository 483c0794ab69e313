"""The sample calls, with their right values."""

from collections import Counter, defaultdict
from itertools import product

import numpy as np
import pytest

from earmark import Settings
from earmark.audio.resample import resample
from earmark.engine.loaders import SECOND_PASS, prepare
from earmark.errors import SpeakerError
from earmark.speakers.registry import SpeakerRegistry
from earmark.speakers.settings import SpeakerSettings
from tests.speakers.support import add, diarize, order, wav
from tests.support.calls import CASES, RATE, case, decisions

TEN = "en,ur,ar,de,it,ko,es,fr,hi,zh"


def play(classifier, name, languages=TEN, **options):
    return list(classifier.stream_events([case(name)], rate=RATE, languages=languages, **options))


@pytest.mark.parametrize(
    ("name", "language"),
    [("echo", "es"), ("background", "es"), ("ringback", "de"), ("late-start", "de"), ("quiet-caller", "fr")],
)
def test_the_caller_is_routed(classifier, name, language):
    assert [decision.language for decision in decisions(play(classifier, name))] == [language]


@pytest.mark.parametrize(("name", "language", "start"), [("song", "es", 15.5), ("hold-music", "fr", 17.3)])
def test_music_has_no_segment(classifier, name, language, start):
    events = play(classifier, name)
    assert decisions(events)[0].language == language
    assert events[-1].segments[0].start == pytest.approx(start, abs=0.3)


def test_a_loud_echo_is_discounted_given_the_other_leg(classifier):
    assert decisions(play(classifier, "loud-echo", outbound=case("loud-echo.outbound")))[0].language == "fr"


def test_a_short_answer_does_not_wait_long(classifier):
    decision = decisions(play(classifier, "short-answer"))[0]
    assert decision.time <= {"es": 4.5, None: 7}[decision.language]


def test_one_word_is_not_taken_for_english(classifier):
    events = play(classifier, "one-word")
    assert decisions(events)[0].language in ("es", None)
    assert events[-1].segments[0].language in ("es", None)


def test_a_whisper_is_speech(classifier):
    """Its first four seconds are only noise."""
    assert play(classifier, "whisper")[-1].speech_seconds >= 1.7


def test_an_accent_is_not_its_language(classifier):
    events = play(classifier, "accent", "en,zh,es")
    assert [decision.language for decision in decisions(events)] == ["en"]
    assert "zh" not in events[-1].languages


def test_a_change_by_the_same_speaker_is_announced(classifier):
    first, second = decisions(play(classifier, "change", "en,es,fr"))
    assert (first.language, second.language, second.reason) == ("en", "es", "changed")
    assert second.time <= 7.2


@pytest.mark.parametrize(("languages", "right"), [("en,yue", "yue"), ("en,zh", "zh")])
def test_cantonese_can_be_a_candidate(classifier, languages, right):
    assert decisions(play(classifier, "cantonese", languages))[0].language == right


def test_cantonese_is_not_taken_for_mandarin(classifier):
    decision = decisions(play(classifier, "cantonese", "en,zh,yue"))[0]
    assert (decision.language, decision.guess.language) == ("yue", "yue")


@pytest.mark.parametrize(("name", "language", "seconds"), [("mains-buzz", "fr", 6.7), ("cabin-rumble", "es", 5.8)])
def test_speech_is_found_in_a_drone(classifier, name, language, seconds):
    events = play(classifier, name, "en,es,fr,de")
    assert [decision.language for decision in decisions(events)] == [language]
    assert events[-1].speech_seconds == pytest.approx(seconds, abs=0.5)


def test_a_ringing_room_gives_no_wrong_language(classifier):
    assert decisions(play(classifier, "speakerphone", "en,es,fr,de"))[0].language in ("fr", None)


def test_a_stranger_has_a_guess(classifier):
    decision = decisions(play(classifier, "late-start", "en,es"))[0]
    assert (decision.language, decision.guess.language) == ("other", "de")
    assert decision.guess.probability > 0.8


@pytest.mark.parametrize("name", ["man-and-woman", "two-women", "two-men"])
@pytest.mark.parametrize("is_recording", [False, True])
def test_two_parties_are_told_apart(classifier, name, is_recording):
    prepare(Settings(), [SECOND_PASS])
    segments = (classifier.classify(case(name), rate=RATE) if is_recording else play(classifier, name)[-1]).segments
    turns = [line.split() for line in (CASES / f"{name}.rttm").read_text().splitlines()]
    shared = Counter()
    for segment, (*_, start, length, _, _, speaker, _, _) in product(segments, turns):
        overlap = min(segment.end, float(start) + float(length)) - max(segment.start, float(start))
        shared[segment.speaker, speaker] += max(overlap, 0)
    assert len({segment.speaker for segment in segments}) == 2
    assert sum(seconds for _, seconds in shared.most_common(2)) > 0.9 * shared.total()


def test_a_boy_is_a_child_of_no_confident_gender(classifier):
    end = play(classifier, "boy")[-1]
    assert end.results["age"].top == "child"
    assert max(end.results["gender"].probs.values()) < 0.6
    assert {segment.gender for segment in end.segments} == {None}


def alone(name):
    """Each party's turns, as a WAV file."""
    samples, turns = case(name), defaultdict(list)
    for *_, start, length, _, _, speaker, _, _ in map(str.split, (CASES / f"{name}.rttm").read_text().splitlines()):
        turns[speaker].append(samples[round(float(start) * RATE) :][: round(float(length) * RATE)])
    return [wav(resample(np.concatenate(own), RATE, 16_000)) for own in turns.values()]


@pytest.mark.parametrize("name", ["man-and-woman", "two-women", "two-men"])
def test_two_parties_never_become_one_voiceprint_or_share_a_name(name, tmp_path):
    registry, (one, other) = SpeakerRegistry(SpeakerSettings(), tmp_path), alone(name)
    for files in ([(CASES / f"{name}.wav").read_bytes()], [one, other]):
        with pytest.raises(SpeakerError, match=r"several voices|another person"):
            add(registry, "both", *files)
    add(registry, "first", one)
    with pytest.raises(SpeakerError, match="someone else"):
        add(registry, "first", other)
    assert set(order(diarize(registry, case(name), RATE)[1])) == {"first", "unknown-1"}
