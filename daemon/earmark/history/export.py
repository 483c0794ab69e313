"""Labelled calls as a folder of recordings with a manifest, which grows from one export to the next."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

from earmark.common.atomic import staged
from earmark.errors import EarmarkError, naming_file
from earmark.history.calls import CallDetails
from earmark.reports.text import csv_line

MANIFEST = "manifest.csv"
_COLUMNS = "path", "language", "label", "speaker", "onset", "decided"
"""`evaluate` and `tune` read `language`, and `train` reads `label`."""
_CALLER_FIELDS = ("caller", "from", "callerid", "caller_id", "ani")


def export(calls: Iterable[tuple[CallDetails, bytes]], folder: Path) -> tuple[int, int]:
    """Each call comes with its audio. Returns how many were written, and how many the manifest has now."""
    manifest, written = folder / MANIFEST, 0
    with naming_file(folder):
        rows = _earlier_rows(manifest)
        for call, wav in calls:
            folder.mkdir(0o700, parents=True, exist_ok=True)
            with staged(folder / (name := f"{call.key}.wav")) as partial:
                partial.touch(0o600)
                partial.write_bytes(wav)
            rows[name] = csv_line(name, call.label, call.label, _caller(call), _onset(call), call.language)
            written += 1
        if written:
            with staged(manifest) as partial:
                partial.write_text(csv_line(*_COLUMNS) + "".join(sorted(rows.values())), "utf-8", newline="")
    return written, len(rows)


def _earlier_rows(manifest: Path) -> dict[str, str]:
    """By their paths. The history may have forgotten those calls by now."""
    if not manifest.exists():
        return {}
    header, *rows = manifest.read_text("utf-8-sig").splitlines() or [""]
    if header != ",".join(_COLUMNS):
        raise EarmarkError(f"{manifest} is not an export's, or its columns have been changed; choose another folder")
    return {row.partition(",")[0]: f"{row}\r\n" for row in rows if row.strip(", ")}


def _caller(call: CallDetails) -> str:
    """A pseudonym, so that one person's calls stay on one side of a split. Without a number, each call is a person."""
    metadata = {name.lower(): value for name, value in call.metadata.items()}
    number = next(
        (metadata[name] for name in _CALLER_FIELDS if any(map(str.isdigit, metadata.get(name, "")))), call.key
    )
    return f"caller-{hashlib.sha256(number.encode()).hexdigest()[:6]}"


def _onset(call: CallDetails) -> float:
    starts = [segment.start for event in call.events if event.type == "end" for segment in event.segments]
    return min(starts, default=0)
