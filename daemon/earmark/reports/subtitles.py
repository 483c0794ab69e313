"""A recording's transcripts as subtitles."""

import html
import textwrap
from collections.abc import Iterator
from typing import NamedTuple

from earmark.engine.offline import Party
from earmark.events import Event, Transcript
from earmark.reports.report import Report

_LINE_LENGTH, _LINES = 42, 2
"""The usual limits of a cue."""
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

    def add(self, party: Party, event: Event) -> str:
        if isinstance(event, Transcript):
            self._cues += _cues(event, f"channel-{party.channel}.{event.speaker}" if party.channel else event.speaker)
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


def _cues(phrase: Transcript, speaker: str) -> Iterator[_Cue]:
    """A long phrase's time is shared out by the length of the text. Any translation has cues of its own."""
    for text in dict.fromkeys(filter(None, (phrase.text, phrase.english))):
        lines, start = textwrap.wrap(text, _LINE_LENGTH), phrase.start
        for first in range(0, len(lines), _LINES):
            own = lines[first : first + _LINES]
            end = start + (phrase.end - phrase.start) * sum(map(len, own)) / sum(map(len, lines))
            yield _Cue(start, end, speaker, "\n".join(own))
            start = end


def _span(cue: _Cue, decimal_mark: str) -> str:
    def clock(seconds: float) -> str:
        whole, thousandths = divmod(round(seconds * 1000), 1000)
        return f"{whole // 3600:02}:{whole // 60 % 60:02}:{whole % 60:02}{decimal_mark}{thousandths:03}"

    return f"{clock(cue.start)} --> {clock(cue.end)}"
