"""A spreadsheet with one row for each recording, however many channels and segments it has."""

from itertools import groupby

from earmark.common.spreadsheet import csv_header, csv_line
from earmark.engine.offline import Party
from earmark.engine.segment_text import language_shares
from earmark.events import End, Event, Segment, Start, Status
from earmark.reports.report import Report
from earmark.reports.text import warning

_COLUMNS = (
    "file",
    "seconds",
    "speech_seconds",
    "voices",
    "language",
    "languages",
    "text",
    "english",
    "warning",
    "error",
)


class SummaryReport(Report):
    media_type, suffix = "text/csv", ".csv"

    def __init__(self) -> None:
        self._unwritten = csv_header(*_COLUMNS)
        self._ends: dict[Party, End] = {}
        self._warnings: list[str] = []
        self._open = 0

    def add(self, party: Party, event: Event) -> str:
        self._open += isinstance(event, Start)
        if isinstance(event, Status):
            self._warnings.append(warning(event))
        return super().add(party, event)

    def conclude(self, party: Party, end: End) -> str:
        self._ends[party] = end
        if len(self._ends) < self._open:
            return ""
        self._add_row({"file": party.file} | _summary(self._ends))
        return self.finish()

    def note_failure(self, message: str, file: str | None = None) -> None:
        if file is not None:
            self._add_row({"file": file, "error": message.removeprefix(f"{file}: ")})

    def finish(self) -> str:
        text, self._unwritten = self._unwritten, ""
        return text

    def _add_row(self, cells: dict[str, object]) -> None:
        cells["warning"] = ". ".join(dict.fromkeys(self._warnings))
        self._unwritten += csv_line(*map(cells.get, _COLUMNS))
        self._ends, self._warnings, self._open = {}, [], 0


def _summary(ends: dict[Party, End]) -> dict[str, object]:
    named = (
        segment.model_copy(update={"speaker": party.name_of(segment.speaker)})
        for party, end in ends.items()
        for segment in end.segments
    )
    segments = sorted(named, key=lambda segment: segment.start)
    shares = language_shares(segments)
    return {
        "seconds": max(end.time for end in ends.values()),
        "speech_seconds": round(sum(end.speech_seconds for end in ends.values()), 1),
        "voices": len({segment.speaker for segment in segments}),
        "language": next(iter(shares), None),
        "languages": ", ".join(f"{code} {share:.0%}" for code, share in shares.items()),
        "text": _dialogue(segments, "text"),
        "english": _dialogue(segments, "english"),
    }


def _dialogue(segments: list[Segment], field: str) -> str:
    """The speakers are named if there are several."""
    said = [(segment.speaker, text) for segment in segments if (text := getattr(segment, field))]
    turns = [(speaker, " ".join(text for _, text in own)) for speaker, own in groupby(said, lambda one: one[0])]
    return " ".join(f"[{speaker}] {text}" if len(turns) > 1 else text for speaker, text in turns)
