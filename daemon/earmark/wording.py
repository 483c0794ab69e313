"""Results and names as people read them, in a terminal or a report."""

from collections.abc import Iterable

from earmark.events import Result
from earmark.language.codes import NAMES


def printable(text: str) -> str:
    """Names come from files and callers, and must not steer the terminal."""
    return "".join(character if character.isprintable() else "?" for character in text)


def label(question: str, answer: str) -> str:
    return NAMES.get(answer, answer) if question == "language" else answer


def best_answer(question: str, result: Result) -> str:
    return f"{label(question, result.top)} {result.probs[result.top]:.0%}"


def clock(seconds: float) -> str:
    """As a player shows it, with tenths."""
    minutes, tenths = divmod(round(seconds * 10), 600)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}:{minutes:02}:{tenths / 10:04.1f}" if hours else f"{minutes}:{tenths / 10:04.1f}"


def listed(names: Iterable[str], most: int = 6) -> str:
    ordered = sorted(names)
    return ", ".join(ordered[:most]) + (f" and {len(ordered) - most} more" if len(ordered) > most else "")
