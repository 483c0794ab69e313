"""Past calls: finding, reviewing and erasing them, on every replica."""

import asyncio
from collections.abc import AsyncIterator
from itertools import chain
from typing import Literal, TypeVar

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel

from earmark.access.tokens import rights_held
from earmark.errors import ClusterError
from earmark.history.calls import MOST_CALLS, Call, CallDetails, Label, Language, Page, Search, Summary
from earmark.history.questions import A, Answers, Question, R, answer
from earmark.history.store import HistoryStore
from earmark.history.table import HEADER, csv_row
from earmark.http.parameters import Form, named, validated
from earmark.http.services import Injected, Services

router = APIRouter()

_UNCACHED = {"Cache-Control": "no-store"}
_UNREACHABLE = "a replica cannot be asked; try again"
T = TypeVar("T")


class _Query(Search):
    format: Literal["json", "csv"] = "json"
    """As CSV, all the calls that are found, whatever the `limit`."""
    token: str = ""


class _Language(BaseModel):
    language: Language | None
    """Null takes the label off."""


def _search(request: Request) -> _Query:
    return validated(_Query, named(request.query_params))


def _described() -> dict[str, object]:
    fields = _Query.model_json_schema()["properties"]
    return {"parameters": [{"name": name, "in": "query", "schema": fields[name]} for name in fields if name != "token"]}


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


@router.get("/v1/calls/{key}")
async def call(key: str, request: Request, services: Injected) -> CallDetails:
    """What was said is given only for a token from `tokens.history`."""
    found = await _ask_owner(services, HistoryStore.details, key, key)
    return found if "history" in rights_held(request, services.settings) else found.without_text()


@router.delete("/v1/calls/{key}", status_code=204)
async def erase(key: str, services: Injected) -> None:
    await _ask_owner(services, HistoryStore.delete, key, key)


@router.get("/v1/calls/{key}/erasure", status_code=204)
async def erasure(key: str, services: Injected) -> None:
    """204 if the call was erased, and 404 if it is kept, has expired or never was."""
    await _ask_owner(services, HistoryStore.was_erased, key, key, "that was erased ")


@router.put(
    "/v1/calls/{key}/label",
    openapi_extra={"requestBody": {"content": {"application/json": {"schema": _Language.model_json_schema()}}}},
)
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


async def _ask_owner(services: Services, question: Question[A, T | None], argument: A, key: str, kind: str = "") -> T:
    if found := await answer(services.history, question, argument):
        return found
    elsewhere = await services.cluster.ask_histories(question, argument)
    if found := next(filter(None, elsewhere.given), None):
        return found
    if elsewhere.is_partial:
        raise ClusterError(_UNREACHABLE)
    raise HTTPException(404, f"no call {kind}has the key {key[:40]!r}")
