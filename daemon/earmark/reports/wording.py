"""Results, times and events as people read them, in a terminal or a report."""

from earmark.common.text import printable
from earmark.events import OTHER, Decision, End, Event, Result, Results, Start, Status, Transcript, Turn, Update
from earmark.language.codes import NAMES


def label(question: str, answer: str) -> str:
    return NAMES.get(answer, answer) if question == "language" else answer


def best_answer(question: str, result: Result) -> str:
    return f"{label(question, result.top)} {result.probs[result.top]:.0%}"


def clock(seconds: float) -> str:
    """As a player shows it, with tenths."""
    minutes, tenths = divmod(round(seconds * 10), 600)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}:{minutes:02}:{tenths / 10:04.1f}" if hours else f"{minutes}:{tenths / 10:04.1f}"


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
        case Transcript():
            detail = f"{event.speaker}, {label('language', event.language)}: {event.text}"
        case Status():
            detail = f"{event.code}: {event.message}"
    return printable(f"{event.stream} {event.time:6.1f}s  {event.type:8}  {detail}")
