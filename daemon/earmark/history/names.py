"""Keeps the speakers' names in the history in step with the enrolled voices, so that a removed one is in no call."""

import re
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from earmark.events import End, Event, Result, Segment, Transcript
from earmark.history.database import Database
from earmark.history.entry import text_hash
from earmark.history.erasing import erase_event
from earmark.history.event_rows import add_events, read_events
from earmark.speakers.store import Store

REMOVED = "(removed)"
_CALLS_AT_ONCE = 500
"""So that new calls can be written in between."""


def note_names(db: sqlite3.Connection, call: int, events: Iterable[Event]) -> bool:
    """Returns whether any is new to the history, which then needs `follow_voices`."""
    has_new = False
    for name in {name for event in events for name in _names(event) if not re.fullmatch(r"unknown-\d+", name)}:
        row = text_hash(name), name
        if known := db.execute("SELECT id FROM voices WHERE hash = ? AND name = ?", row).fetchone():
            voice = known[0]
        else:
            voice, has_new = db.execute("INSERT INTO voices (hash, name) VALUES (?, ?)", row).lastrowid, True
        db.execute("INSERT OR IGNORE INTO mentions VALUES (?, ?)", (call, voice))
    return has_new


def follow_voices(database: Database, voices: Store) -> None:
    """A name that is no longer enrolled is erased, or replaced if its voiceprint now has another."""
    with database.transaction() as db:
        known = db.execute("SELECT id, name, digest FROM voices").fetchall()
    if not known:
        return
    with voices.reading() as contents:
        digests = {voiceprint.name: voiceprint.digest for voiceprint in contents.voiceprints()}
    by_digest = {digest: name for name, digest in digests.items()}
    for voice, name, digest in known:
        if name not in digests:
            while _replace_some(database, voice, name, by_digest.get(digest, REMOVED)):
                pass
    with database.transaction(writes=True) as db:
        for voice, name, digest in db.execute("SELECT id, name, digest FROM voices").fetchall():
            if digests.get(name, digest) != digest:
                db.execute("UPDATE voices SET digest = ? WHERE id = ?", (digests[name], voice))


def _replace_some(database: Database, voice: int, name: str, new_name: str) -> bool:
    """Returns whether there may be more."""
    with database.transaction(writes=True) as db:
        calls = db.execute("SELECT call FROM mentions WHERE voice = ? LIMIT ?", (voice, _CALLS_AT_ONCE)).fetchall()
        for (call,) in calls:
            for event in read_events(db, call):
                if name in _names(event):
                    _rename(event, {name: new_name})
                    erase_event(db, call, event.seq)
                    add_events(db, call, [event])
                    note_names(db, call, [event])
            db.execute("DELETE FROM mentions WHERE call = ? AND voice = ?", (call, voice))
        if not calls:
            db.execute("DELETE FROM voices WHERE id = ?", [voice])
    return bool(calls)


def _names(event: Event) -> set[str]:
    result = _speaker_result(event)
    return {*(part.speaker for part in _spoken_parts(event)), *(result.probs if result else ())} - {REMOVED}


def _rename(event: Event, names: Mapping[str, str]) -> None:
    for part in _spoken_parts(event):
        part.speaker = names.get(part.speaker, part.speaker)
    if result := _speaker_result(event):
        shares: defaultdict[str, float] = defaultdict(float)
        for name, share in result.probs.items():
            shares[names.get(name, name)] += share
        result.top, result.probs = names.get(result.top, result.top), dict(shares)
        result.scores = {names.get(name, name): score for name, score in result.scores.items()}


def _spoken_parts(event: Event) -> Iterator[Segment | Transcript]:
    if isinstance(event, Segment | Transcript):
        yield event
    elif isinstance(event, End):
        yield from event.segments


def _speaker_result(event: Event) -> Result | None:
    return getattr(event, "results", {}).get("speaker")
