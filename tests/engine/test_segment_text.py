import numpy as np
import pytest

from earmark.engine.segment_text import language_shares, with_text
from earmark.events import Segment, Transcript, Word


def phrase(start, text, language="en", **more):
    """A word a second."""
    words = [Word(start=start + at, end=start + at + 1, text=f" {word}") for at, word in enumerate(text.split())]
    return Transcript(start=start, end=words[-1].end, speaker="live", language=language, text=text, words=words, **more)


def segment(start, end, speaker="a", language="en"):
    return Segment(start=start, end=end, speaker=speaker, language=language)


def test_a_phrase_is_cut_where_the_speaker_changes():
    said = phrase(0, "is it ready yes", confidence=0.8, english="is it ready yes")
    parts = with_text([segment(0, 2.8), segment(2.8, 4, "b"), segment(9, 10)], [said], str)
    assert [(one.speaker, one.text, one.english, one.confidence) for one in parts] == [
        ("a", "is it ready", "is it ready", 0.8),
        ("b", "yes", "yes", 0.8),
        ("a", "", "", None),
    ]


def test_a_segment_takes_the_languages_of_its_words():
    greeting = phrase(1, "buenos días señor", "es", english="good morning, sir")
    parts = with_text([segment(0, 4, language=None)], [phrase(0, "hello"), greeting], str)
    assert [one.english for one in parts] == ["", "good morning, sir"]
    assert [(one.start, one.end, one.language, one.text) for one in parts] == [
        (0, 1, "en", "hello"),
        (1, 4, "es", "buenos días señor"),
    ]
    assert [*language_shares(parts).items()] == [("es", 0.75), ("en", 0.25)]


@pytest.mark.parametrize("seed", range(30))
def test_every_word_of_a_phrase_that_meets_a_segment_is_in_one_and_in_order(seed):
    rng = np.random.default_rng(seed)
    segments = [segment(*span) for span in np.sort(rng.uniform(0, 40, 2 * rng.integers(1, 9))).reshape(-1, 2)]
    phrases = [phrase(5 * at, f"a{at} b{at} c{at}", rng.choice(["en", "es"])) for at in range(8)]
    parts = with_text(segments, phrases, str)
    kept = [one.text for one in phrases if any(own.start < one.end and one.start < own.end for own in segments)]
    assert " ".join(filter(None, (one.text for one in parts))) == " ".join(kept)
    times = [time for one in parts for time in (one.start, one.end)]
    assert times == sorted(times)
    assert sum(one.end - one.start for one in parts) == pytest.approx(sum(one.end - one.start for one in segments))
