"""Events as lines for people to read."""

from earmark.events import Decision, End, Event, Results, Start, Status, Turn, Update
from earmark.language.codes import NAMES


def printable(text: str) -> str:
    """Names come from files and callers, and must not steer the terminal."""
    return "".join(character if character.isprintable() else "?" for character in text)


def describe_results(results: Results) -> str:
    answers = [
        f"{NAMES.get(result.top, result.top) if name == 'language' else result.top} {result.probs[result.top]:.0%}"
        for name, result in results.items()
        if result
    ]
    return ", ".join(answers) or "no speech"


def describe(event: Event) -> str:
    match event:
        case Start():
            detail = event.source
        case Update() | End():
            detail = describe_results(event.results)
        case Decision(language=str(language)):
            detail = f"{NAMES.get(language, language)} {event.confidence:.0%} ({event.reason})"
        case Decision():
            detail = f"undecided ({event.reason})"
        case Turn():
            language_name = NAMES.get(event.language or "", event.language or "language unknown")
            detail = f"{event.start:.1f}–{event.end:.1f} s: {event.speaker}, {language_name}"
        case Status():
            detail = f"{event.code}: {event.message}"
    return printable(f"{event.stream} {event.time:6.1f}s  {event.type:8}  {detail}")
