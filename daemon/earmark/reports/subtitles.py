"""A recording's final segments as subtitles."""

import html
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from wcwidth import wrap

from earmark.engine.offline import Party
from earmark.engine.segment_text import segment_at
from earmark.events import End, Event, Transcript, Word
from earmark.reports.report import Report

_COLUMNS, _LINES, _LONGEST_SECONDS = 42, 2, 7
"""The usual limits of a cue. A Chinese character takes two columns."""
_SENTENCE_ENDS = tuple(".?!。？！؟۔।")  # noqa: RUF001
_SHORTEST_SECONDS = 1
"""A shorter sentence shares its cue with the next, or it could not be read."""
_NO_MARKUP = str.maketrans("<>{}", "‹›()")  # noqa: RUF001
"""SubRip has tags, and no way to escape them."""


class _Cue(NamedTuple):
    start: float
    end: float
    speaker: str
    text: str


class _SubtitleReport(Report):
    is_subtitles = True

    def __init__(self) -> None:
        self._cues: list[_Cue] = []
        self._translated: dict[Party, list[Transcript]] = {}

    def add(self, party: Party, event: Event) -> str:
        if isinstance(event, Transcript) and event.english not in (None, event.text):
            self._translated.setdefault(party, []).append(event)
        return super().add(party, event)

    def conclude(self, party: Party, end: End) -> str:
        """A translation has cues of its own."""
        parts = [(segment.speaker, segment.words) for segment in end.segments]
        for phrase in self._translated.pop(party, []) if end.segments else ():
            parts.append((end.segments[segment_at(end.segments, phrase.start, phrase.end)].speaker, _spread(phrase)))
        for speaker, words in parts:
            name = party.name_of(speaker)
            self._cues += (_Cue(own[0].start, own[-1].end, name, "\n".join(_lines(own))) for own in _by_cue(words))
        return ""


class SubRipReport(_SubtitleReport):
    media_type, suffix = "application/x-subrip", ".srt"

    def finish(self) -> str:
        numbered = enumerate(sorted(self._cues), 1)
        return "".join(f"{n}\n{_span(cue, ',')}\n{cue.text.translate(_NO_MARKUP)}\n\n" for n, cue in numbered)


class WebVttReport(_SubtitleReport):
    media_type, suffix = "text/vtt", ".vtt"

    def finish(self) -> str:
        cues = (
            f"{_span(cue, '.')}\n<v {html.escape(' '.join(cue.speaker.split()), False)}>{html.escape(cue.text, False)}"
            for cue in sorted(self._cues)
        )
        return "".join(f"{block}\n\n" for block in ("WEBVTT", *cues))


def _spread(phrase: Transcript) -> list[Word]:
    """Its translation's words, evenly over its time."""
    texts = (phrase.english or "").split()
    each = (phrase.end - phrase.start) / max(len(texts), 1)
    return [
        Word(start=phrase.start + each * at, end=phrase.start + each * (at + 1), text=f" {text}")
        for at, text in enumerate(texts)
    ]


def _by_cue(words: Sequence[Word]) -> Iterator[list[Word]]:
    cue: list[Word] = []
    for word in words:
        is_over = cue and cue[-1].text.endswith(_SENTENCE_ENDS) and cue[-1].end - cue[0].start >= _SHORTEST_SECONDS
        if cue and (is_over or word.end - cue[0].start > _LONGEST_SECONDS or len(_lines([*cue, word])) > _LINES):
            yield cue
            cue = []
        cue.append(word)
    if cue:
        yield cue


def _lines(words: Sequence[Word]) -> list[str]:
    return wrap("".join(word.text for word in words).strip(), _COLUMNS, break_on_hyphens=False)


def _span(cue: _Cue, decimal_mark: str) -> str:
    def clock(seconds: float) -> str:
        whole, thousandths = divmod(round(seconds * 1000), 1000)
        return f"{whole // 3600:02}:{whole // 60 % 60:02}:{whole % 60:02}{decimal_mark}{thousandths:03}"

    return f"{clock(cue.start)} --> {clock(cue.end)}"
