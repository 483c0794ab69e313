"""Past calls: finding, reviewing and erasing them, on every replica."""

import asyncio
from collections.abc import AsyncIterator
from itertools import chain
from typing import Literal, TypeVar

from fastapi import APIRouter, Depends, HTTPException, Request, Response
from fastapi.responses import HTMLResponse, StreamingResponse
from pydantic import AliasChoices, BaseModel, Field, RootModel

from earmark.access.tokens import rights_held
from earmark.common.numbers import TelephoneNumber
from earmark.errors import ClusterError
from earmark.history.calls import (
    MOST_CALLS,
    Call,
    CallerData,
    Erasure,
    Label,
    Labelling,
    Language,
    Page,
    Search,
    Summary,
)
from earmark.history.explanation import ExplainedCall
from earmark.history.questions import A, Answers, Question, R, answer
from earmark.history.report import Report
from earmark.history.store import HistoryStore
from earmark.history.table import HEADER, csv_row
from earmark.http.parameters import Form, named, validated
from earmark.http.services import Injected, Services


async def _telling_pages(request: Request, services: Injected) -> AsyncIterator[None]:
    yield
    services.hub.overview.history_changes += request.method != "GET"


router = APIRouter(dependencies=[Depends(_telling_pages)])

_UNCACHED = {"Cache-Control": "no-store"}
_UNREACHABLE = "a replica cannot be asked; try again"
T = TypeVar("T")


class _Query(Search):
    format: Literal["json", "csv"] = "json"
    """As CSV, all the calls that are found, whatever the `limit`."""
    token: str = ""


class _ReportQuery(BaseModel, extra="forbid"):
    since: str = ""
    until: str = ""
    line: str = ""
    format: Literal["json", "html"] = "json"
    token: str = ""


class _Caller(BaseModel, extra="forbid"):
    caller: TelephoneNumber
    token: str = ""


class _Labels(RootModel[dict[str, Language]]):
    """By each call's id or key."""


class _Language(BaseModel):
    language: Language | None = Field(validation_alias=AliasChoices("language", "label"))
    """Null takes the label off."""


def _search(request: Request) -> _Query:
    return validated(_Query, named(request.query_params))


def _described(query: type[BaseModel] = _Query) -> dict[str, object]:
    fields = query.model_json_schema()["properties"]
    return {"parameters": [{"name": name, "in": "query", "schema": fields[name]} for name in fields if name != "token"]}


def _body(model: type[BaseModel]) -> dict[str, object]:
    return {"requestBody": {"content": {"application/json": {"schema": model.model_json_schema()}}}}


@router.get("/v1/calls", response_model=Page, openapi_extra=_described())
async def calls(request: Request, services: Injected) -> Page | Response:
    """The newest first."""
    query = _search(request)
    if query.format == "json":
        return await _page(services, query)
    first = await _page(services, query := query.model_copy(update={"limit": MOST_CALLS}))
    if first.partial:
        raise ClusterError(_UNREACHABLE)
    headers = _UNCACHED | {"Content-Disposition": 'attachment; filename="calls.csv"'}
    return StreamingResponse(_as_csv(services, query, first), 200, headers, "text/csv; charset=utf-8")


@router.get("/v1/calls/summary", openapi_extra=_described())
async def summary(request: Request, services: Injected) -> Summary:
    """The decided calls that a search finds, by language, route and hour."""
    answers = await _ask_all(services, HistoryStore.count, _search(request))
    return await asyncio.to_thread(Summary.of, [*chain(*answers.given)], partial=answers.is_partial)


@router.get("/v1/calls/report", response_model=Report, openapi_extra=_described(_ReportQuery))
async def report(request: Request, services: Injected) -> Report | Response:
    """Calls by day, line, language and route, for up to 400 days. `format=html` gives one file that can be mailed."""
    query = validated(_ReportQuery, named(request.query_params))
    search = validated(Search, query.model_dump(exclude={"format", "token"}))
    answers = await _ask_all(services, HistoryStore.tallies, search)
    found = await asyncio.to_thread(Report.of, [*chain(*answers.given)], search, partial=answers.is_partial)
    return found if query.format == "json" else HTMLResponse(await asyncio.to_thread(found.as_html), 200, _UNCACHED)


@router.get("/v1/calls/export", response_model=CallerData, openapi_extra=_described(_Caller))
async def export(request: Request, services: Injected) -> Response:
    """All that is kept of one number: its calls with their events and audio, and its remembered language."""
    parts = await _ask_whole(services, HistoryStore.caller_data, validated(_Caller, named(request.query_params)).caller)
    data = CallerData(
        remembered=next((part.remembered for part in parts if part.remembered), None),
        calls=sorted((call for part in parts for call in part.calls), key=lambda call: call.key, reverse=True),
        audio={key: wav for part in parts for key, wav in part.audio.items()},
    )
    return Response(await asyncio.to_thread(data.model_dump_json), 200, _UNCACHED, "application/json")


@router.delete("/v1/calls", openapi_extra=_described(_Caller))
async def erase_caller(request: Request, services: Injected) -> Erasure:
    """Erase all of one number's calls, and what is remembered of it."""
    caller = validated(_Caller, named(request.query_params)).caller
    parts = await _ask_whole(services, HistoryStore.delete_caller, caller)
    return Erasure(calls=sum(part.calls for part in parts), was_remembered=any(part.was_remembered for part in parts))


@router.post("/v1/calls/labels", openapi_extra=_body(_Labels))
async def label_all(form: Form, services: Injected) -> Labelling:
    """Label many calls, each by its id or its key."""
    labels = validated(_Labels, {name: value for name, value in form.items() if name != "token"}).root
    parts = await _ask_whole(services, HistoryStore.label_all, labels)
    labelled, ambiguous = ([*chain(*(getattr(part, name) for part in parts))] for name in ("labelled", "ambiguous"))
    return Labelling(labelled=labelled, ambiguous=ambiguous)


@router.put("/v1/streams/{stream}/label", status_code=204, openapi_extra=_body(_Language))
async def label_stream(stream: str, form: Form, services: Injected) -> None:
    """Give the true language of the latest call with that id, or of one that is expected."""
    language, state = validated(_Language, form).language, services.hub.state(stream)
    if (not state or state.is_superseded) and services.admission.label_expected(stream, language):
        return
    if feed := services.runner.feed(stream):
        feed.session.is_labelled = language is not None
    if state and not state.is_erased:
        services.history.memory.learn(state.start, language)  # The history may be off.
    if not services.history.settings.days and state:
        return
    if not (key := feed.session.key if feed else None):
        key = next((call.key for call in (await _page(services, Search(stream=stream[:500], limit=1))).calls), None)
    if not key:
        raise HTTPException(404, f"no call has the id {stream[:200]!r}")
    await _ask_owner(services, HistoryStore.label, Label(key=key, language=language), key)


@router.get("/v1/calls/{key}")
async def call(key: str, request: Request, services: Injected) -> ExplainedCall:
    """What was said is given only for a token from `tokens.history`."""
    details = await _ask_owner(services, HistoryStore.details, key, key)
    found = ExplainedCall.of(details, services.runner.settings.on_line(details.line))
    return found if "history" in rights_held(request, services.settings) else found.without_text()


@router.delete("/v1/calls/{key}", status_code=204)
async def erase(key: str, services: Injected) -> None:
    _found(await _ask_all(services, HistoryStore.delete, key), key)


@router.get("/v1/calls/{key}/erasure", status_code=204)
async def erasure(key: str, services: Injected) -> None:
    """204 if the call was erased, and 404 if it is kept, has expired or never was."""
    await _ask_owner(services, HistoryStore.was_erased, key, key, "that was erased ")


@router.put("/v1/calls/{key}/label", openapi_extra=_body(_Language))
async def label(key: str, form: Form, services: Injected) -> Call:
    """Mark the language that was really spoken."""
    return await _ask_owner(services, HistoryStore.label, Label(key=key, **dict(validated(_Language, form))), key)


@router.get("/v1/calls/{key}/audio", response_class=Response, responses={200: {"content": {"audio/wav": {}}}})
async def audio(key: str, services: Injected) -> Response:
    wav = await _ask_owner(services, HistoryStore.audio, key, key, "whose audio is kept (history.audio_seconds) ")
    return Response(wav, 200, _UNCACHED, "audio/wav")


async def _page(services: Services, search: Search) -> Page:
    answers = await _ask_all(services, HistoryStore.search, search)
    return Page.of(chain(*answers.given), search, partial=answers.is_partial)


async def _as_csv(services: Services, search: Search, page: Page) -> AsyncIterator[str]:
    yield HEADER
    while True:
        yield await asyncio.to_thread("".join, map(csv_row, page.calls))
        if not page.next:
            return
        if (page := await _page(services, search.model_copy(update={"cursor": page.next}))).partial:
            raise ClusterError(_UNREACHABLE)  # A download that breaks off is better than one that seems whole.


async def _ask_all(services: Services, question: Question[A, R], argument: A) -> Answers[R]:
    own = answer(services.history, question, argument)
    here, elsewhere = await asyncio.gather(own, services.cluster.ask_histories(question, argument))
    return Answers([here, *elsewhere.given], elsewhere.is_partial)


async def _ask_whole(services: Services, question: Question[A, R], argument: A) -> list[R]:
    if (answers := await _ask_all(services, question, argument)).is_partial:
        raise ClusterError(_UNREACHABLE)
    return answers.given


async def _ask_owner(services: Services, question: Question[A, T | None], argument: A, key: str, kind: str = "") -> T:
    if found := await answer(services.history, question, argument):
        return found
    return _found(await services.cluster.ask_histories(question, argument), key, kind)


def _found(answers: Answers[T | None], key: str, kind: str = "") -> T:
    if found := next(filter(None, answers.given), None):
        return found
    if answers.is_partial:
        raise ClusterError(_UNREACHABLE)
    raise HTTPException(404, f"no call {kind}has the key {key[:40]!r}")
