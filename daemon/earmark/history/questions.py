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
    for name in (
        *("search", "count", "tallies", "details", "audio", "caller_data", "was_erased"),
        *("label", "label_all", "delete", "delete_caller"),
    )
}


@dataclass
class Answers(Generic[R]):
    given: list[R]
    is_partial: bool = False
    """A replica could not be asked."""


async def answer(history: Recorder, question: Question[A, R], argument: A) -> R:
    if question is QUESTIONS["delete_caller"]:  # First, so that an open call teaches nothing more.
        history.erase_streams_of(str(argument))
    found: Any = await history.ask(partial(question, history.store, argument))
    if question is QUESTIONS["delete"] and not found:  # Another replica's call is on this one's pages too.
        history.erase_streams(lambda start: start.call == str(argument).lower())
    if found and question in (QUESTIONS["delete"], QUESTIONS["delete_caller"]):
        await history.follow_erasures()
    return found
