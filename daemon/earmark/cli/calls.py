"""`earmark calls`"""

import sys
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

from cyclopts import App, Parameter, validators

from earmark.cli.options import Config
from earmark.errors import EarmarkError, explain

if TYPE_CHECKING:
    from earmark.api.history_client import HistoryClient
    from earmark.history.calls import Call, CallDetails
    from earmark.history.store import HistoryStore

T = TypeVar("T")
_Url = Annotated[
    str | None, Parameter(help="A daemon to ask. Without one, the data folder is read, except in a cluster.")
]

app = App(name="calls", help="Find, label, export and erase the calls in the history.")


@Parameter(name="*", group="Search")
@dataclass
class _Filters:
    stream: Annotated[str | None, Parameter(help="The whole id.")] = None
    search: Annotated[str | None, Parameter(alias="-q", help="A part of the id, or of the metadata.")] = None
    since: Annotated[str | None, Parameter(help="A local time, such as 2027-01-31 or '2027-01-31 14:30'.")] = None
    until: Annotated[str | None, Parameter(help="The same.")] = None
    language: Annotated[str | None, Parameter(help="The decided one; `none` for the undecided calls.")] = None
    route: str | None = None
    reason: str | None = None


@app.command(name="list")
def list_calls(
    *,
    filters: _Filters | None = None,
    review: bool = False,
    limit: Annotated[int, Parameter(validator=validators.Number(gte=0))] = 50,
    json: bool = False,
    csv: bool = False,
    config: Config = None,
    url: _Url = None,
) -> None:
    """List calls, the newest first.

    Args:
        review: The unlabelled calls, the most doubtful first.
        limit: The most to list; 0 for all.
        json: One line of JSON for each.
        csv: A table.
    """
    from earmark.history.table import HEADER, csv_row

    calls, count = _found(_history(config, url), filters, review=review), 0
    for count, call in enumerate(islice(calls, limit or None), 1):
        if csv:
            sys.stdout.write(HEADER * (count == 1) + csv_row(call))
        else:
            print(call.model_dump_json() if json else _line(call))
    if not count:
        print("No call was found.", file=sys.stderr)
    elif next(calls, None):
        print("There are more; raise --limit, or narrow the search.", file=sys.stderr)


@app.command
def show(key: str, /, *, json: bool = False, config: Config = None, url: _Url = None) -> None:
    """Show a call and its events.

    Args:
        key: As `earmark calls list` gives it.
        json: Print one JSON object.
    """
    from earmark.common.text import printable
    from earmark.reports.wording import describe

    call = _known(_history(config, url).details(key), key)
    details = [printable(f"{name}: {value}") for name, value in call.metadata.items()]
    played = ["The outbound leg:", *map(describe, call.outbound_events)] if call.outbound_events else []
    print(call.model_dump_json() if json else "\n".join([_line(call), *details, *map(describe, call.events), *played]))


@app.command
def label(key: str, language: str, /, *, config: Config = None, url: _Url = None) -> None:
    """Mark a call's true language.

    Args:
        language: A language, `other`, or `none` to take the label off.
    """
    from earmark.history.calls import UNDECIDED, Label

    wanted = _checked(Label, key=key, language=None if language.lower() == UNDECIDED else language)
    print(_line(_known(_history(config, url).label(wanted), key)))


@app.command
def delete(key: str, /, *, config: Config = None, url: _Url = None) -> None:
    """Erase a call, with its audio."""
    _known(_history(config, url).delete(key), key)


@app.command
def export(folder: Path, /, *, filters: _Filters | None = None, config: Config = None, url: _Url = None) -> None:
    """Write the labelled calls' audio, and a manifest for `tune`, `evaluate` and `train`.

    Args:
        folder: The calls of an earlier export there are kept, unless they have been erased.
    """
    from earmark.datasets import labelled_calls

    history, silent = _history(config, url), []

    def with_audio() -> Iterator[tuple["CallDetails", bytes]]:
        for call in _found(history, filters, labelled=True, is_whole=True):
            if (wav := call.has_audio and history.audio(call.key)) and (details := history.details(call.key)):
                yield details, wav
            else:
                silent.append(call)

    counts = labelled_calls.export(with_audio(), folder, history.details, history.was_erased)
    lacks = {"no audio (history.audio_seconds)": len(silent), "no speech in their audio": counts.without_speech}
    left_out = [f"{count} labelled calls have {lack}" for lack, count in lacks.items() if count]
    left_out += [f"{counts.erased} erased calls were taken out"] * bool(counts.erased)
    if not counts.total and not counts.erased:
        raise EarmarkError("; ".join(left_out) or "no labelled call was found; label some on the History page")
    done = f"Calls exported: {counts.written}", f"{folder / labelled_calls.MANIFEST} has {counts.total}"
    print(". ".join([*done, *left_out]) + ".")


def _history(config: Path | None, url: str | None) -> "HistoryStore | HistoryClient":
    from earmark.api.history_client import HistoryClient
    from earmark.history.store import HistoryStore
    from earmark.service.data_folder import is_running
    from earmark.settings import Settings

    store = HistoryStore((settings := Settings.load(config)).data_folder)
    is_in_use = store.awaits_migration and is_running(settings)  # The old file must not be taken from its daemon.
    return HistoryClient(settings, url) if url or settings.cluster.nats or is_in_use else store


def _found(
    history: "HistoryStore | HistoryClient", filters: _Filters | None, *, is_whole: bool = False, **more: bool
) -> Iterator["Call"]:
    from earmark.history.calls import MOST_CALLS, Search

    given = vars(filters or _Filters()).copy()
    times = {name: _local(name, given[name]) for name in ("since", "until")}
    search = _checked(Search, q=given.pop("search"), limit=MOST_CALLS, **given | times, **more)
    while True:
        if (page := history.page(search)).partial:
            if is_whole:
                raise EarmarkError("a replica cannot be asked; try again")
            print("earmark: a replica did not answer, so its calls are missing", file=sys.stderr)
        yield from page.calls
        if not page.next:
            return
        search.cursor = page.next


def _local(name: str, text: str | None) -> datetime | None:
    try:
        return datetime.fromisoformat(text).astimezone() if text else None
    except (ValueError, OverflowError):
        raise EarmarkError(f"--{name} takes a time such as 2027-01-31 or '2027-01-31 14:30', not {text!r}") from None


def _checked(model: type[T], **fields: Any) -> T:
    from pydantic import ValidationError

    try:
        return model(**fields)
    except ValidationError as error:
        raise EarmarkError(explain(error)) from None


def _known(found: T | None, key: str) -> T:
    if not found:
        raise EarmarkError(f"no call has the key {key!r}; `earmark calls list` gives the keys")
    return found


def _line(call: "Call") -> str:
    from earmark.common.text import printable

    outcome = (
        f"{call.language or '-':5} -> {call.route} ({call.reason}, {call.wait_seconds} s)"
        if call.reason
        else "no decision"
    )
    labelled = f", labelled {call.label}" if call.label else ""
    return printable(
        f"{call.key}  {call.started_at.astimezone():%Y-%m-%d %H:%M:%S}  {call.stream}  {outcome}{labelled}"
    )
