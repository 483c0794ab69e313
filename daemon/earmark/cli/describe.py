"""Events as lines for people to read."""

from earmark.events import Decision, End, Event, Results, Start, Status, Turn, Update
from earmark.wording import best_answer, label, printable


def describe_results(results: Results) -> str:
    return ", ".join(best_answer(name, result) for name, result in results.items() if result) or "no speech"


def describe(event: Event) -> str:
    match event:
        case Start():
            detail = event.source
        case Update() | End():
            detail = describe_results(event.results)
        case Decision(language=str(language)):
            detail = f"{label('language', language)} {event.confidence:.0%} ({event.reason})"
        case Decision():
            detail = f"undecided ({event.reason})"
        case Turn():
            language_name = label("language", event.language or "language unknown")
            detail = f"{event.start:.1f}–{event.end:.1f} s: {event.speaker}, {language_name}"
        case Status():
            detail = f"{event.code}: {event.message}"
    return printable(f"{event.stream} {event.time:6.1f}s  {event.type:8}  {detail}")
