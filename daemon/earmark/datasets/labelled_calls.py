"""The history's labelled calls as a folder of recordings with a manifest, which grows with each export."""

import hashlib
import io
import wave
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from earmark.common.atomic import staged
from earmark.common.calls import number_of
from earmark.common.numbers import parse_number
from earmark.common.spreadsheet import csv_header, csv_line
from earmark.common.text import listed
from earmark.datasets.manifest import Clip
from earmark.datasets.table import Table
from earmark.errors import EarmarkError, naming_file
from earmark.events import End, Segment
from earmark.history.calls import Call, CallDetails

MANIFEST = "manifest.csv"
_COLUMNS = "path", "language", "label", "speaker", "onset", "decided"
"""`evaluate` and `tune` read `language`, and `train` reads `label`."""
_LINE = "line"
"""Earlier exports lack this column."""


@dataclass
class Exported:
    written: int = 0
    without_speech: int = 0
    erased: int = 0
    total: int = 0


def export(
    calls: Iterable[tuple[CallDetails, bytes]],
    folder: Path,
    look_up: Callable[[str], Call | None],
    was_erased: Callable[[str], bool],
) -> Exported:
    """Each call comes with its audio. `look_up` gives a key's call, if the history still has it."""
    manifest, counts = folder / MANIFEST, Exported()
    with naming_file(folder):
        columns, earlier = _read(manifest)
        rows = {}
        for call, wav in calls:
            if (onset := _onset(call, wav)) is None:
                counts.without_speech += 1
                continue
            folder.mkdir(0o700, parents=True, exist_ok=True)
            with staged(folder / (name := f"{call.key}.wav")) as partial:
                partial.touch(0o600)
                partial.write_bytes(wav)
            cells = name, call.label, call.label, _caller(call), onset, call.language
            rows[name] = earlier.pop(name, {}) | dict(zip(_COLUMNS, cells, strict=True)) | {_LINE: call.line}
            columns += [_LINE] * bool(call.line and _LINE not in columns)
            counts.written += 1
        # By the files too, since a row may have been taken out of the manifest by hand.
        names = {*earlier, *(path.name for path in folder.glob("*.wav"))} - rows.keys()
        unwanted = {name for name in names if number_of(key := name.removesuffix(".wav")) and was_erased(key)}
        counts.erased = len(unwanted)
        for name, row in earlier.items():
            if name in unwanted:
                continue
            if not (number_of(key := name.removesuffix(".wav")) and (known := look_up(key))):
                rows[name] = row
            elif known.label:
                rows[name] = row | {"language": known.label, "label": known.label}
            else:
                unwanted.add(name)
        if rows or earlier:
            lines = [csv_header(*columns), *(csv_line(*map(rows[name].get, columns)) for name in sorted(rows))]
            with staged(manifest) as partial:
                partial.write_text("".join(lines), "utf-8", newline="")
        for name in unwanted:
            (folder / name).unlink(missing_ok=True)
    counts.total = len(rows)
    return counts


def on_line(clips: list[Clip], manifest: Path, line: str | None) -> list[Clip]:
    """Those of that line's calls, or of the calls that had none. A manifest that names no line fits any."""
    table = Table(manifest)
    lines = dict(table.rows(("path", _LINE), lambda cells: (table.file(cells), cells.get(_LINE))))
    if not (names := {name for name in lines.values() if name}):
        return clips
    if not (own := [clip for clip in clips if lines.get(clip.path) == line]):
        raise EarmarkError(f"the calls in {manifest} are of the lines {listed(names)}; choose one with --line")
    return own


def _read(manifest: Path) -> tuple[list[str], dict[str, dict[str, object]]]:
    """Its columns, with any that the user has added, and its rows by their paths."""
    if not manifest.exists():
        return [*_COLUMNS], {}
    table = Table(manifest)
    if missing := [name for name in _COLUMNS if name not in table.names]:
        raise EarmarkError(f"{manifest} is not an export's, as it has no `{missing[0]}` column; choose another folder")

    def by_path(cells: dict[str, str]) -> tuple[str, dict[str, object]]:
        table.file(cells)
        return cells["path"], {**cells}

    columns = [*filter(None, table.names)]
    return columns, dict(table.rows(columns, by_path))


def _caller(call: CallDetails) -> str:
    """A pseudonym, so that one person's calls stay on one side of a split. Without a number, each call is a person."""
    number = own.national if (own := parse_number(call.caller, None)) else call.key
    return f"caller-{hashlib.sha256(number.encode()).hexdigest()[:6]}"


def _onset(call: CallDetails, wav: bytes) -> float | None:
    """None if the caller said nothing in the audio that was kept."""
    if not any(getattr(event, "speech_seconds", 0) for event in call.events):
        return None
    segments = [segment for event in call.events if isinstance(event, End) for segment in event.segments]
    onset = min((part.start for part in (*segments, *call.events) if isinstance(part, Segment)), default=0)
    with wave.open(io.BytesIO(wav)) as reader:
        return round(onset, 2) if onset < reader.getnframes() / reader.getframerate() else None
