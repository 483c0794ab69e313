"""A stream's decision, in the forms that routers can use."""

import json
from typing import Annotated, Literal
from xml.sax.saxutils import escape

from fastapi import APIRouter, HTTPException, Query, Request, Response
from fastapi.responses import PlainTextResponse
from starlette.datastructures import QueryParams

from earmark.errors import StreamRefusedError
from earmark.events import Decision
from earmark.server.feed import Feed
from earmark.server.guard import check_twilio
from earmark.server.routes.forms import Form, read_body
from earmark.server.services import Injected, Services

router = APIRouter()

LONGEST_WAIT_SECONDS = 300
_HOOK_SECONDS = 8
"""Less than Twilio and jambonz wait for an answer."""


@router.get("/v1/streams/{stream}/decision", response_model=Decision, responses={200: {"content": {"text/plain": {}}}})
async def decision(
    stream: str,
    services: Injected,
    wait: Annotated[float, Query(ge=0, le=LONGEST_WAIT_SECONDS)] = 0,
    format: Literal["json", "text"] = "json",
) -> Decision | Response:
    """The latest decision, waiting up to `wait` seconds for one, even if the stream has not opened yet.

    Without one, the answer is 404. As text it is always just a route's name: without a decision, the default.
    """
    try:
        if services.hub.state(stream) is None and not services.cluster.has_room():
            services.runner.check_room()  # Its call is being refused, so there is nothing to wait for.
    except StreamRefusedError:
        if format == "json":
            raise
        wait = 0
    found = await _wait(services, stream, wait)
    if format == "text":
        return PlainTextResponse(_route(services, stream, found))
    if found is None:
        what = "has no decision yet" if services.hub.state(stream) else "is not an open or recent stream"
        raise HTTPException(404, f"{stream!r} {what}")
    return found


@router.post("/v1/streams/{stream}/forget", status_code=204)
async def forget(stream: str, services: Injected) -> None:
    """Drop the decision, and decide afresh on the audio from now on, or on the next stream of that id."""
    if not await services.switchboard.forget(stream):
        raise HTTPException(404, f"no open stream, or recent one, is named {stream!r}")


@router.post("/v1/streams/{stream}/pause", status_code=204)
async def pause(stream: str, services: Injected) -> None:
    """Until `resume`, what comes is no evidence, and only `deadline_seconds` runs."""
    _open_feed(services, stream).pause(is_paused=True)


@router.post("/v1/streams/{stream}/resume", status_code=204)
async def resume(stream: str, services: Injected) -> None:
    """Listen again."""
    _open_feed(services, stream).pause(is_paused=False)


@router.post("/v1/twilio/route", response_class=Response, responses={200: {"content": {"text/xml": {}}}})
async def twilio_route(request: Request, services: Injected) -> Response:
    """For TwiML's `<Redirect>`: the `twilio.twiml` setting, with the route of the form's `CallSid`."""
    form = QueryParams((await read_body(request)).decode(errors="replace"))
    check_twilio(request, services.settings, form.multi_items())
    route = escape(await _hook_route(services, call := form.get("CallSid", "")), {'"': "&quot;", "'": "&apos;"})
    twiml = services.settings.twilio.twiml.replace("{route}", route)
    if (state := services.hub.open.get(call)) and not state.decision:  # `<Start>` streams go on beside the TwiML.
        twiml = f"<Response><Redirect>route{escape('?' + request.url.query).rstrip('?')}</Redirect></Response>"
    return Response(twiml, media_type="text/xml")


@router.post("/v1/jambonz/route", response_class=Response, responses={200: {"content": {"application/json": {}}}})
async def jambonz_route(parameters: Form, services: Injected) -> Response:
    """For `listen`'s `actionHook`: the `jambonz.verbs` setting, with the route of the body's `call_sid`."""
    route = json.dumps(await _hook_route(services, parameters.get("call_sid") or parameters.get("callSid")))[1:-1]
    return Response(services.settings.jambonz.verbs.replace("{route}", route), media_type="application/json")


def _open_feed(services: Services, stream: str) -> Feed:
    feed = services.runner.feed(stream)
    if feed is None or feed.stream.is_closing:
        raise HTTPException(404, f"no open stream is named {stream!r}")
    return feed


async def _hook_route(services: Services, call: object) -> str:
    """A hook comes after the media, so a call that is unknown was refused."""
    if not call:
        raise HTTPException(400, "the request does not name its call")
    is_known = services.hub.state(stream := str(call)) is not None
    return _route(services, stream, await _wait(services, stream, _HOOK_SECONDS) if is_known else None)


async def _wait(services: Services, stream: str, seconds: float) -> Decision | None:
    if not (state := services.hub.state(stream)) or not state.decision:
        await services.hub.wait_for(stream, "decision", seconds)
    return state.decision if (state := services.hub.state(stream)) else None


def _route(services: Services, stream: str, found: Decision | None) -> str:
    if found and found.route:
        return found.route
    if own := services.runner.stream(stream):
        return own.settings.decision.default_route
    expected = services.switchboard.details_of(stream).decision
    return services.settings.decision.model_copy(update=expected).default_route
