"""The reports in plain text: a table for people, and the formats that programs read."""

import json
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import PurePath

from earmark.common.spreadsheet import csv_header, csv_line
from earmark.common.text import printable
from earmark.engine.offline import Party
from earmark.events import UNCLEAR, End, Event, Segment, Status, custom_names
from earmark.reports.report import Report
from earmark.reports.wording import best_answer, clock

_OVERALL = ("language", "gender", "age")
_FIRST_COLUMNS = ("file", "channel", "start", "end", "speaker", "language")
_LAST_COLUMNS = ("gender", "text", "english", "warning", "error", "confidence")
"""Around the overall results. New ones come last, so that none changes its place."""
# The file comes last, so that rows line up without waiting for the longest name.
_ROW = "{}{:18}  {:11}  {:13}  {:>6}  {:>9}  {}\n"
_CUSTOM_CELL = "{:24}  "


class JsonReport(Report):
    media_type, suffix = "application/json", ".json"
    split_channels = False  # Programs expect one line for a recording.

    def __init__(self) -> None:
        self._statuses: dict[Party, list[dict[str, str]]] = {}

    def add(self, party: Party, event: Event) -> str:
        if isinstance(event, Status):
            self._statuses.setdefault(party, []).append({"code": event.code, "message": event.message})
        return super().add(party, event)

    def conclude(self, party: Party, end: End) -> str:
        """An upload's sender has no other way to learn of a status."""
        statuses = self._statuses.pop(party, None)
        return _json_line(party, end, **({"statuses": statuses} if statuses else {}))


class EventsReport(Report):
    media_type, suffix = "application/x-ndjson", ".ndjson"
    split_channels = False
    reads_decisions = reads_updates = True

    def add(self, party: Party, event: Event) -> str:
        return _json_line(party, event)


class CsvReport(Report):
    """A row for each segment. A recording without speech, or that failed, still gets one, so that none goes missing."""

    media_type, suffix = "text/csv", ".csv"

    def __init__(self) -> None:
        self._columns: list[str] = []
        self._warnings: defaultdict[Party, list[str]] = defaultdict(list)
        self._rows: list[dict[str, object]] = []
        """Not written yet. The header waits for the first results, which name the user's models."""

    def add(self, party: Party, event: Event) -> str:
        if isinstance(event, Status):
            self._warnings[party].append(warning(event))
        return super().add(party, event)

    def note_failure(self, message: str, file: str | None = None) -> None:
        if file is not None:
            self._rows.append({"file": file, "error": message.removeprefix(f"{file}: ")})

    def conclude(self, party: Party, end: End) -> str:
        names = [*_OVERALL, *custom_names(end.results)]
        shared = party._asdict() | {"warning": ". ".join(dict.fromkeys(self._warnings.pop(party, [])))}
        for name in names:
            if result := end.results[name]:
                shared |= {f"overall_{name}": result.top, f"overall_{name}_probability": result.probs[result.top]}
        self._rows += [shared | dict(segment) for segment in end.segments] or [shared]
        return self._flush(names)

    def finish(self) -> str:
        return self._flush(_OVERALL)

    def _flush(self, names: Sequence[str]) -> str:
        header = ""
        if not self._columns:
            overall = (f"overall_{name}{tail}" for name in names for tail in ("", "_probability"))
            self._columns = [*_FIRST_COLUMNS, *overall, *_LAST_COLUMNS]
            header = csv_header(*self._columns)
        rows, self._rows = self._rows, []
        return header + "".join(csv_line(*map(row.get, self._columns)) for row in rows)


class RttmReport(Report):
    """NIST's Rich Transcription Time Marked format, which diarisation tools score."""

    suffix = ".rttm"

    def conclude(self, party: Party, end: End) -> str:
        return "".join(
            f"SPEAKER {_one_word(PurePath(party.file).stem)} {party.channel or 1} {segment.start:.3f} "
            f"{segment.end - segment.start:.3f} <NA> <NA> {_one_word(party.name_of(segment.speaker))} <NA> <NA>\n"
            for segment in end.segments
        )


def _json_line(party: Party, event: Event, **more: object) -> str:
    origin = {name: value for name, value in party._asdict().items() if value is not None}
    return json.dumps(event.model_dump(mode="json") | origin | more) + "\n"


def warning(status: Status) -> str:
    """For a cell. The times of all speech without text would not fit, and the segments show them."""
    return status.message.partition(":")[0] if status.code == UNCLEAR else status.message


def _one_word(name: str) -> str:
    return printable(re.sub(r"\s", "_", name))


class TableReport(Report):
    def __init__(self) -> None:
        self._has_heading = False

    def conclude(self, party: Party, end: End) -> str:
        custom = custom_names(end.results)
        language, gender, age, *answers = (
            printable(best_answer(name, result)) if (result := end.results[name]) else "-"
            for name in ("language", "gender", "age", *custom)
        )
        voices = len({segment.speaker for segment in end.segments})
        name = printable(str(party))
        if end.mixed and len(end.languages) < 2:
            name += "  (with English words)"
        elif end.mixed:
            name += f"  ({', '.join(f'{code} {share:.0%}' for code, share in end.languages.items())})"
        row = _row(answers, language if voices else "no speech", gender, age, voices, clock(end.time), name)
        row += "".join(map(_transcript_lines, end.segments))
        heading = _row([one.upper() for one in custom], "LANGUAGE", "GENDER", "AGE", "VOICES", "LENGTH", "FILE")
        had_heading, self._has_heading = self._has_heading, True
        return row if had_heading else heading + row


def _transcript_lines(segment: Segment) -> str:
    texts = dict.fromkeys(filter(None, (segment.text, segment.english)))
    return "".join(f"  {clock(segment.start):>9}  {printable(f'{segment.speaker}: {text}')}\n" for text in texts)


def _row(custom: list[str], *cells: object) -> str:
    return _ROW.format("".join(map(_CUSTOM_CELL.format, custom)), *cells)
