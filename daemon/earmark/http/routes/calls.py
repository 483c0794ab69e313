"""Preparing for a call, and ending one."""

from typing import Any

from fastapi import APIRouter, HTTPException
from pydantic import BaseModel, Field

from earmark.http.parameters import Form, validated
from earmark.http.services import Injected
from earmark.ingest.rtp import open_port
from earmark.telephony.parser import Open
from earmark.telephony.rtp import parse_codec

router = APIRouter()


class CallParameters(BaseModel, extra="allow", use_attribute_docstrings=True):
    """In the query, a form or JSON. Any other parameter becomes metadata."""

    line: str | None = None
    """The name of one of the `[lines]`."""
    called: str | None = None
    """The number that was dialled, which chooses a line."""
    caller: str | None = None
    label: str | None = None
    """The true language, if it is known."""
    attendant: bool | str | None = None
    """False keeps the attendant from this call."""
    languages: str | list[str] | None = None
    """The candidates, such as `en,es`."""
    priors: str | dict[str, float] | None = None
    """Their expected shares, such as `es:0.7`."""
    end_on_decision: bool | str | None = None
    paused: bool | str | None = None
    """Hear nothing until `resume`."""
    speakers: int | str | None = None
    """How many people talk, if that is known."""
    transcribe: bool | str | None = None
    confidence: float | str | None = None
    """This and the following take the place of the `decision` settings of the same names."""
    pause_seconds: float | str | None = None
    undecided_seconds: float | str | None = None
    no_speech_seconds: float | str | None = None
    deadline_seconds: float | str | None = None
    deadline_confidence: float | str | None = None
    requests: bool | str | None = None
    default_route: str | None = None


class RtpParameters(CallParameters, coerce_numbers_to_str=True):
    """In the query, a form or JSON. Any other parameter becomes metadata."""

    stream: str = ""
    """The call's id; by default a random one."""
    port: int | None = Field(None, ge=1)
    """By default, a free one."""
    codec: str = ""
    """Such as `opus` or `L16/16000`, for payload types 10, 11 and the dynamic ones."""


class RtpPort(BaseModel):
    stream: str
    host: str
    port: int


def _described(body: type[BaseModel]) -> dict[str, Any]:
    kinds = ("application/json", "application/x-www-form-urlencoded")
    return {"requestBody": {"content": {kind: {"schema": body.model_json_schema()} for kind in kinds}}}


@router.post("/v1/streams/{stream}/expect", status_code=204, openapi_extra=_described(CallParameters))
async def expect(stream: str, parameters: Form, services: Injected) -> None:
    """Give the parameters of a call that will connect within a minute. AudioSocket has no other way."""
    services.admission.expect(stream, parameters)


@router.post("/v1/rtp", status_code=201, openapi_extra=_described(RtpParameters))
async def rtp(parameters: Form, services: Injected) -> RtpPort:
    """Open a stream, and a UDP port for its RTP."""
    wanted = validated(RtpParameters, parameters)
    try:
        codec = parse_codec(wanted.codec) if wanted.codec else None
    except ValueError as error:
        raise HTTPException(400, f"codec: {error}") from None
    services.admission.check(parameters)
    stream, port, carrying = await open_port(services.admission, Open(wanted.stream, parameters), codec, wanted.port)
    services.spawn(carrying)
    return RtpPort(stream=stream, host=services.admission.settings.host, port=port)


@router.delete("/v1/streams/{stream}", status_code=204)
async def end_call(stream: str, services: Injected) -> None:
    """Stop listening to a call, and close its connection or port."""
    feed = services.runner.feed(stream)
    if feed is None or not feed.session.is_from_switch:
        raise HTTPException(404, f"no open call is named {stream!r}")
    await feed.hang_up()
