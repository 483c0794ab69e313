"""Events as lines for people to read."""

from earmark.events import OTHER, Decision, End, Event, Results, Start, Status, Turn, Update
from earmark.wording import best_answer, label, printable


def describe_results(results: Results) -> str:
    return ", ".join(best_answer(name, result) for name, result in results.items() if result) or "no speech"


def _guess(decision: Decision) -> str:
    if not (guess := decision.guess) or decision.language not in (None, OTHER):
        return ""
    return f", perhaps {label('language', guess.language)} {guess.probability:.0%}"


def describe(event: Event) -> str:
    match event:
        case Start():
            detail = event.source
        case Update() | End():
            detail = describe_results(event.results)
        case Decision(language=str(language)):
            detail = f"{label('language', language)} {event.confidence:.0%} ({event.reason}){_guess(event)}"
        case Decision():
            detail = f"undecided ({event.reason}){_guess(event)}"
        case Turn():
            language_name = label("language", event.language or "language unknown")
            detail = f"{event.start:.1f}–{event.end:.1f} s: {event.speaker}, {language_name}"
        case Status():
            detail = f"{event.code}: {event.message}"
    return printable(f"{event.stream} {event.time:6.1f}s  {event.type:8}  {detail}")
