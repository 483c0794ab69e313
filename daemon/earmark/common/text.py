"""Users' text, made fit for a terminal or a message."""

from collections.abc import Iterable


def printable(text: str) -> str:
    """Names come from files and callers, and must not steer the terminal."""
    return "".join(character if character.isprintable() else "?" for character in text)


def listed(names: Iterable[str], most: int = 6) -> str:
    ordered = sorted(names)
    return ", ".join(ordered[:most]) + (f" and {len(ordered) - most} more" if len(ordered) > most else "")
