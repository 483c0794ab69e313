"""Made-up calls, written as the daemon writes them."""

from datetime import UTC, datetime, timedelta

from earmark.events import Decision, End, Result, Segment, Start, Transcript, Update
from earmark.history.calls import key_of
from earmark.history.entry import Change, Entry
from earmark.history.settings import HistorySettings

NOON = datetime(2027, 1, 1, 12, tzinfo=UTC)


def sure(label, share=0.99):
    return Result(top=label, probs={label: share, "other": round(1 - share, 4)})


def events_of(stream, language="es", *, at=NOON, confidence=0.99, finally_heard=None, speaker="unknown-1", **metadata):
    results = {
        "language": sure(language or "en", confidence or 0.6),
        "speaker": Result(top=speaker, probs={speaker: 1}),
    }
    common = {"speech_seconds": 2, "mixed": False}
    reason, segment = "confident" if language else "deadline", {"start": 0.5, "end": 2, "speaker": speaker}
    events = [
        Start(source="twilio", metadata=metadata, candidates=["en", "es"]),
        Update(speech=1, level=-20, results=results, time=1, **common),
        Decision(
            language=language,
            confidence=confidence,
            reason=reason,
            route=language or "default",
            results=results,
            time=2,
            **common,
        ),
        Transcript(language="es", text="mi número secreto", time=3, **segment),
        End(
            results=results | {"language": sure(finally_heard or language or "en")},
            segments=[Segment(language=language, text="mi número secreto", **segment)],
            languages={},
            time=4,
            **common,
        ),
    ]
    for seq, event in enumerate(events):
        event.stream, event.seq, event.at = stream, seq, at + timedelta(seconds=event.time)
    return events


def entry_of(start, **settings):
    return Entry(start, HistorySettings(**settings), "desk", is_caller=":outbound" not in start.stream)


def change_of(events, wav=None, **settings):
    entry = entry_of(events[0], **settings)
    kept = [one for event in events for one in entry.add(event)]
    return Change(entry.row, kept, wav)


def keep(store, *calls, wav=None, quota=2**30, **settings):
    """Returns their keys."""
    changes = [change_of(events, wav, **settings) for events in calls]
    store.write(changes, [], quota)
    return [key_of(change.row.number) for change in changes]


def on_disk(folder, text):
    return any(text.encode() in path.read_bytes() for path in folder.rglob("*") if path.is_file())
