"""The rounds as a table that is printed row by row."""

from collections.abc import Sequence

from earmark.bench.rounds import LATE_MS, Round

_COLUMNS = {
    "calls": "{calls}",
    "refused": "{refused}",
    "lost": "{lost_updates}",
    "delay p50": "{median_delay_ms:.0f} ms",
    "delay p99": "{p99_delay_ms:.0f} ms",
    "decision": "{median_decision_seconds:.1f} s",
    "same language": "{same_language:.0%}",
    "skipped": "{skipped_looks}",
    "CPU/s": "{cpu_ms:.1f} ms",
    "memory": "{memory_mb:.0f} MB",
}
_NARROWEST = 8

HEADING = " ".join(title.rjust(_NARROWEST) for title in _COLUMNS)


def row(played: Round) -> str:
    figures = played.model_dump()
    return " ".join(cell.format(**figures).rjust(max(len(title), _NARROWEST)) for title, cell in _COLUMNS.items())


def verdict(rounds: Sequence[Round]) -> str:
    standard = f"with none refused, no update lost and 99% of updates within {LATE_MS} ms"
    if carried := [played.calls for played in rounds if played.was_carried]:
        return f"Most calls carried {standard}: {max(carried)}."
    return f"No round was carried {standard}."
