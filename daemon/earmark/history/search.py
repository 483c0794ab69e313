"""Finds and counts calls, one day after another."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from typing import Any, TypeAlias

from earmark.common.calls import key_of, microseconds, moment, number_of
from earmark.common.numbers import caller_in, is_same_number, tail
from earmark.events import Start
from earmark.history.calls import UNDECIDED, Call, Count, Search
from earmark.history.days import Day
from earmark.history.rows import START

_Conditions: TypeAlias = dict[str, Sequence[object]]
"""Each with its parameters."""

_HAS_WORDS, _HAS_ID, _HAS_CALLER = _OF_TEXTS = "instr(words, ?)", "stream = ?", "tail = ? AND same_number(caller, ?, ?)"
_SELECT = f"""SELECT number, {START}, started,
    language, route, reason, confidence, wait, seconds, label, doubt / 1000.0, audio_bytes NOT NULL, guess, line"""


def find(db: sqlite3.Connection, number: int) -> Call | None:
    row = db.execute(f"{_SELECT} FROM calls WHERE number = ?", [number]).fetchone()
    return row and _call(row)


def of_caller(db: sqlite3.Connection, caller: str, region: str | None) -> list[int]:
    rows = _where(db, "SELECT number", _conditions(Search(caller=caller), region), "")
    return [number for (number,) in rows]


def search_days(days: Iterable[Day], search: Search, region: str | None) -> list[Call]:
    """One more than its limit, if there are that many, so that a `Page` knows whether another follows."""
    conditions, most = _conditions(search, region), search.limit + 1
    place, order = ("doubt, number", "doubt DESC, number DESC") if search.review else ("number", "number DESC")
    marks = "?, ?" if search.review else "?"
    if search.cursor:
        conditions[f"({place}) < ({marks})"] = _numbers(search.cursor)
    found: list[Call] = []
    for day in within(days, search):
        with day.transaction() as db:
            found += map(_call, _where(db, _SELECT, conditions, f"ORDER BY {order} LIMIT {most}"))
        found = sorted(found, key=search.place, reverse=True)[:most]
        if len(found) == most:  # The other days need only give what comes before the last of these.
            conditions[f"({place}) > ({marks})"] = _numbers(search.place(found[-1]))
    return found


def count_days(days: Iterable[Day], search: Search, region: str | None) -> Iterator[Count]:
    shift = 60 * (search.utc_offset % 60)
    query = f"SELECT (started / 1000000 + {shift}) / 3600, language, route, count(*), sum(wait)"
    for day in within(days, search):
        with day.transaction() as db:
            rows = _where(
                db, query, _conditions(search, region) | {"is_counted AND route NOT NULL": ()}, "GROUP BY 1, 2, 3"
            )
        for hour, language, route, calls, wait in rows:
            at = datetime.fromtimestamp(3600 * hour - shift, UTC)
            yield Count(hour=at, language=language, route=route, calls=calls, wait_seconds=wait)


def within(days: Iterable[Day], search: Search) -> Iterator[Day]:
    for day in days:
        if not (search.since and search.since >= day.end) and not (search.until and search.until <= day.start):
            yield day


def _numbers(place: str) -> list[int]:
    *doubt, key = place.split("-")
    return [*map(int, doubt), number_of(key)]


def _conditions(search: Search, region: str | None) -> _Conditions:
    is_undecided = search.language == UNDECIDED
    given: dict[str, object] = {
        "started >= ?": search.since and microseconds(search.since),
        "started < ?": search.until and microseconds(search.until),
        "language = ?": None if is_undecided else search.language,
        "line = ? COLLATE NOCASE": search.line,
        "route = ?": search.route,
        "reason = ?": search.reason,
        "(label NOT NULL) = ?": search.labelled,
        _HAS_WORDS: search.q and search.q.strip().casefold().replace("\0", ""),
        _HAS_ID: search.stream,
    }
    fixed = {"language IS NULL AND reason NOT NULL": is_undecided, "doubt IS NOT NULL AND label IS NULL": search.review}
    conditions: _Conditions = {condition: () for condition, holds in fixed.items() if holds}
    if search.caller:
        conditions[_HAS_CALLER] = tail(search.caller), search.caller, region
    return conditions | {condition: [value] for condition, value in given.items() if value is not None}


def _where(db: sqlite3.Connection, query: str, conditions: _Conditions, rest: str) -> list[Any]:
    parameters = [value for values in conditions.values() for value in values]
    tables = "texts CROSS JOIN calls ON number = texts.call" if conditions.keys() & _OF_TEXTS else "calls"
    db.create_function("same_number", 3, is_same_number, deterministic=True)
    return db.execute(f"{query} FROM {tables} WHERE {' AND '.join(conditions) or 1} {rest}", parameters).fetchall()


def _call(row: Sequence[Any]) -> Call:
    start = Start.model_validate_json(row[1])
    known = (
        key_of(row[0]),
        start.stream,
        moment(row[2]),
        start.source,
        start.metadata,
        *row[3:],
        caller_in(start.metadata),
    )
    return Call.model_validate(dict(zip(Call.model_fields, known, strict=True)))
