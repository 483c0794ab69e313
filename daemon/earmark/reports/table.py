"""A line for each recording, to read in a terminal."""

from earmark.classifier import Party
from earmark.events import End, custom_names
from earmark.reports.report import Report
from earmark.wording import best_answer, clock, printable

# The file comes last, so that rows line up without waiting for the longest name.
_ROW = "{}{:18}  {:11}  {:13}  {:>6}  {:>9}  {}\n"
_CUSTOM_CELL = "{:24}  "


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
        if end.mixed:
            name += f"  ({', '.join(f'{code} {share:.0%}' for code, share in end.languages.items())})"
        row = _row(answers, language if voices else "no speech", gender, age, voices, clock(end.time), name)
        heading = _row([one.upper() for one in custom], "LANGUAGE", "GENDER", "AGE", "VOICES", "LENGTH", "FILE")
        had_heading, self._has_heading = self._has_heading, True
        return row if had_heading else heading + row


def _row(custom: list[str], *cells: object) -> str:
    return _ROW.format("".join(map(_CUSTOM_CELL.format, custom)), *cells)
