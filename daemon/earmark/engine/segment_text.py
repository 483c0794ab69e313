"""Gives each word of a stream's transcripts to one of its final segments, by the time at which it was said."""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby, pairwise
from statistics import fmean
from typing import NamedTuple

from earmark.events import Segment, Transcript, Word


class _Said(NamedTuple):
    word: Word
    phrase: Transcript

    @property
    def english(self) -> str:
        """A translation has no times, so it goes whole with its phrase's middle word."""
        word, phrase = self
        if phrase.english == phrase.text:
            return word.text
        return f" {phrase.english}" if phrase.english and word is phrase.words[len(phrase.words) // 2] else ""


def with_text(
    segments: Sequence[Segment], phrases: Iterable[Transcript], label_of: Callable[[str], str]
) -> list[Segment]:
    """Each gets the language of its words, and is split where that changes."""
    owned = [list[_Said]() for _ in segments]
    latest = 0
    for phrase in phrases if segments else ():
        if _shared(segments[segment_at(segments, phrase.start, phrase.end)], phrase.start, phrase.end) <= 0:
            continue  # It turned out to be music or an echo.
        for word in phrase.words:
            latest = max(latest, segment_at(segments, word.start, word.end))
            owned[latest].append(_Said(word, phrase))
    return [part for segment, said in zip(segments, owned, strict=True) for part in _parts(segment, said, label_of)]


def segment_at(segments: Sequence[Segment], start: float, end: float) -> int:
    """The index of the one that has most of that time, or else is nearest to it."""
    first = max(bisect_right(segments, start, key=lambda one: one.start) - 1, 0)
    last = min(bisect_left(segments, end, first, key=lambda one: one.end), len(segments) - 1)
    return max(range(first, last + 1), key=lambda at: _shared(segments[at], start, end))


def language_shares(segments: Iterable[Segment]) -> dict[str, float]:
    """By their time, the largest first."""
    hundredths = Counter[str]()
    for segment in segments:
        if segment.language:
            hundredths[segment.language] += round(100 * (segment.end - segment.start))
    return {code: round(own / hundredths.total(), 4) for code, own in (+hundredths).most_common()}


def _shared(segment: Segment, start: float, end: float) -> float:
    """In seconds. It is negative if they lie apart."""
    return min(segment.end, end) - max(segment.start, start)


def _parts(segment: Segment, said: Sequence[_Said], label_of: Callable[[str], str]) -> Iterator[Segment]:
    runs = [(label, [*run]) for label, run in groupby(said, lambda one: label_of(one.phrase.language))]
    runs = runs or [(segment.language or "", [])]
    changes = (min(max(run[0].word.start, segment.start), segment.end) for _, run in runs[1:])
    for (label, run), (start, end) in zip(runs, pairwise([segment.start, *changes, segment.end]), strict=True):
        news = {
            "start": start,
            "end": end,
            "language": label or None,
            "text": "".join(one.word.text for one in run).strip(),
            "english": "".join(one.english for one in run).strip(),
            "confidence": round(fmean(one.phrase.confidence or 0 for one in run), 2) if run else None,
            "words": [one.word for one in run],
        }
        yield segment.model_copy(update=news)
