"""A stream's decision, in the forms that routers can use."""

import json
from contextlib import suppress
from typing import Annotated, Literal
from xml.sax.saxutils import escape

from fastapi import APIRouter, HTTPException, Query, Request, Response
from fastapi.responses import PlainTextResponse
from starlette.datastructures import QueryParams

from earmark.errors import ClusterError, StreamRefusedError
from earmark.events import Decision
from earmark.server.feed import Feed
from earmark.server.guard import check_twilio
from earmark.server.inquiry import OPENING_SECONDS, Inquiry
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
    new: bool = False,
) -> Decision | Response:
    """The latest decision, waiting up to `wait` seconds for one, even if the stream has not opened yet.

    With `new`, a stream of that id that has ended already is passed over. Without a decision, the answer is 404.
    As text it is always just a route's name: without a decision, the default.
    """
    inquiry = Inquiry(services, stream, is_new=new)
    if format == "text":
        status = await _settle(inquiry, wait, wait)
        return PlainTextResponse(inquiry.route, status)
    if found := await inquiry.wait(wait, wait):
        return found
    raise HTTPException(
        404, f"{stream!r} {'has no decision yet' if inquiry.state else 'is not an open or recent stream'}"
    )


@router.post("/v1/streams/{stream}/forget", status_code=204)
async def forget(stream: str, services: Injected) -> None:
    """Drop the decision, and decide afresh on the audio from now on, or on the next stream of that id."""
    if not services.switchboard.forget(stream):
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
async def twilio_route(request: Request, services: Injected, new: bool = False) -> Response:
    """For TwiML's `<Redirect>`: the `twilio.twiml` setting, with the route of the form's `CallSid`."""
    form = QueryParams((await read_body(request)).decode(errors="replace"))
    check_twilio(request, services.settings, form.multi_items())
    inquiry = Inquiry(services, _named(form.get("CallSid")), is_new=new)
    status = await _settle(inquiry, _HOOK_SECONDS, OPENING_SECONDS if new else 0)
    twiml = services.settings.twilio.twiml.replace("{route}", escape(inquiry.route, {'"': "&quot;", "'": "&apos;"}))
    # `<Start>` streams go on beside the TwiML. One that is on another replica has opened by now, and may soon be over.
    if ((state := inquiry.state) and not (state.decision or state.end)) or (new and status != 200):
        query = escape(f"?{request.url.remove_query_params('new').query}").rstrip("?")
        twiml, status = f"<Response><Redirect>route{query}</Redirect></Response>", 200 if new else status
    return Response(twiml, status, media_type="text/xml")


@router.post("/v1/jambonz/route", response_class=Response, responses={200: {"content": {"application/json": {}}}})
async def jambonz_route(parameters: Form, services: Injected) -> Response:
    """For `listen`'s `actionHook`: the `jambonz.verbs` setting, with the route of the body's `call_sid`."""
    inquiry = Inquiry(services, _named(parameters.get("call_sid") or parameters.get("callSid")), is_new=False)
    status = await _settle(inquiry, _HOOK_SECONDS, 0)  # It comes after the media, so an unknown call was refused.
    verbs = services.settings.jambonz.verbs.replace("{route}", json.dumps(inquiry.route)[1:-1])
    return Response(verbs, status, media_type="application/json")


def _open_feed(services: Services, stream: str) -> Feed:
    feed = services.runner.feed(stream)
    if feed is None or feed.stream.is_closing:
        raise HTTPException(404, f"no open stream is named {stream!r}")
    return feed


def _named(call: object) -> str:
    if not call:
        raise HTTPException(400, "the request does not name its call")
    return str(call)


async def _settle(inquiry: Inquiry, seconds: float, seconds_to_open: float) -> int:
    """The status for an answer that always names a route. 503 says that another replica may know better."""
    try:
        with suppress(StreamRefusedError):
            await inquiry.wait(seconds, seconds_to_open)
    except ClusterError:
        return 503
    return 200
