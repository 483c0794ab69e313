"""`WS /v1/twilio`, `/v1/asterisk`, `/v1/freeswitch` and `/v1/jambonz`"""

from contextlib import suppress

from fastapi import APIRouter, WebSocket, WebSocketDisconnect, status
from fastapi.websockets import WebSocketState

from earmark.errors import CallError, StreamRefusedError
from earmark.http.guard import check_twilio
from earmark.http.parameters import named
from earmark.http.services import Injected, Services
from earmark.ingest.call import Call
from earmark.telephony.asterisk import Asterisk
from earmark.telephony.freeswitch import FreeSwitch, Jambonz
from earmark.telephony.parser import Message, Parser
from earmark.telephony.twilio import Twilio

router = APIRouter()

LARGEST_CALL_MESSAGE = 1 << 20
_LONGEST_CLOSE_REASON = 120


@router.websocket("/v1/twilio")
async def twilio(socket: WebSocket, services: Injected) -> None:
    check_twilio(socket, services.settings)
    await _answer(socket, services, Twilio())


@router.websocket("/v1/asterisk")
async def asterisk(socket: WebSocket, services: Injected) -> None:
    await _answer(socket, services, Asterisk(named(socket.query_params)))


@router.websocket("/v1/freeswitch")
async def freeswitch(socket: WebSocket, services: Injected) -> None:
    await _answer(socket, services, FreeSwitch(named(socket.query_params), _subprotocol(socket)))


@router.websocket("/v1/jambonz")
async def jambonz(socket: WebSocket, services: Injected) -> None:
    await _answer(socket, services, Jambonz(named(socket.query_params)))


def _subprotocol(socket: WebSocket) -> str | None:
    """Each switch offers its own name, and hangs up unless it is echoed."""
    return next(iter(socket.scope["subprotocols"]), None)


async def _answer(socket: WebSocket, services: Services, parser: Parser[Message]) -> None:
    is_passed_on = not parser.named and services.cluster.has_room()  # It must not cut other calls' waits short.
    with services.admission.refusals.noting(None if is_passed_on else parser.named):
        services.runner.check_room(is_arriving=True)
    await socket.accept(_subprotocol(socket))
    connection = _Connection(socket)
    await connection.close(await Call(services.admission, parser, connection).run())


class _Connection:
    def __init__(self, socket: WebSocket) -> None:
        self._socket = socket

    async def receive(self) -> Message | None:
        received = await self._socket.receive()
        is_too_big = received.get("code") == status.WS_1009_MESSAGE_TOO_BIG
        if received["type"] == "websocket.disconnect" and not is_too_big:
            return None
        message: Message = received.get("text") or received.get("bytes") or b""
        if is_too_big or len(message) > LARGEST_CALL_MESSAGE:
            raise CallError("oversized-frame", f"a message was larger than {LARGEST_CALL_MESSAGE >> 20} MiB")
        return message

    async def send(self, message: Message) -> None:
        if self._is_open:
            with suppress(WebSocketDisconnect):
                await (
                    self._socket.send_text(message) if isinstance(message, str) else self._socket.send_bytes(message)
                )

    async def close(self, fault: StreamRefusedError | CallError | None) -> None:
        code = status.WS_1008_POLICY_VIOLATION if fault else status.WS_1000_NORMAL_CLOSURE
        if isinstance(fault, StreamRefusedError) and fault.why == "full":
            code = status.WS_1013_TRY_AGAIN_LATER
        reason = str(fault or "").encode()[:_LONGEST_CLOSE_REASON].decode(errors="ignore")
        if self._is_open:
            with suppress(WebSocketDisconnect):
                await self._socket.close(code, reason)

    @property
    def _is_open(self) -> bool:
        return self._socket.client_state == self._socket.application_state == WebSocketState.CONNECTED
