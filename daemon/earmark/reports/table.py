"""A line for each recording, to read in a terminal."""

from earmark.classifier import Party
from earmark.events import End
from earmark.reports.report import Report
from earmark.wording import best_answer, clock, printable

# The file comes last, so that rows line up without waiting for the longest name.
_ROW = "{:18}  {:11}  {:13}  {:>6}  {:>9}  {}\n"


class TableReport(Report):
    def __init__(self) -> None:
        self._heading = _ROW.format("LANGUAGE", "GENDER", "AGE", "VOICES", "LENGTH", "FILE")

    def conclude(self, party: Party, end: End) -> str:
        language, gender, age = (
            best_answer(name, result) if (result := end.results[name]) else "-"
            for name in ("language", "gender", "age")
        )
        voices = len({segment.speaker for segment in end.segments})
        name = printable(str(party))
        if end.mixed:
            name += f"  ({', '.join(f'{code} {share:.0%}' for code, share in end.languages.items())})"
        heading, self._heading = self._heading, ""
        return heading + _ROW.format(language if voices else "no speech", gender, age, voices, clock(end.time), name)
