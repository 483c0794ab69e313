"""The last events of a stream that cannot give its own."""

from earmark.events import Decision, End, Event, Results, Status, Update

_NO_RESULTS: Results = dict.fromkeys(("language", "gender", "age", "speaker"))


def last_events(cause: Status, latest: Update | Decision | None, *, is_decided: bool) -> list[Event]:
    """Whoever waits for its decision, or for its end, gets one."""
    results, spoken, mixed = (
        (latest.results, latest.speech_seconds, latest.mixed) if latest else (_NO_RESULTS, 0, False)
    )
    decision = Decision(
        language=None, confidence=0, reason="ended", results=results, speech_seconds=spoken, mixed=mixed
    )
    end = End(results=results, speech_seconds=spoken, mixed=mixed, segments=[], languages={})
    return [cause, end] if is_decided else [cause, decision, end]
