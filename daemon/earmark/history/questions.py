"""What can be asked of a history, in a form that can also be put to another replica's."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, TypeAlias, TypeVar

from earmark.history.recorder import Recorder
from earmark.history.store import HistoryStore

A = TypeVar("A")
R = TypeVar("R")
Question: TypeAlias = Callable[[HistoryStore, A], R]

QUESTIONS: dict[str, Question[Any, Any]] = {
    name: getattr(HistoryStore, name)
    for name in ("search", "count", "details", "audio", "label", "delete", "was_erased")
}


@dataclass
class Answers(Generic[R]):
    given: list[R]
    is_partial: bool = False
    """A replica could not be asked."""


async def answer(history: Recorder, question: Question[A, R], argument: A) -> R:
    found: Any = await history.ask(partial(question, history.store, argument))
    if found and question is QUESTIONS["delete"]:
        await history.follow_erasures()
    return found
