"""Events without what was said."""

from collections.abc import Iterable

from earmark.events import TEXT_FIELDS, End, Event, Segment, Transcript


def without_text(events: Iterable[Event]) -> Iterable[Event]:
    for event in events:
        if isinstance(event, End):
            segments = [Segment(**segment.model_dump(exclude=TEXT_FIELDS)) for segment in event.segments]
            yield event.model_copy(update={"segments": segments})
        elif not isinstance(event, Transcript):
            yield event
