"""A UDP port for each RTP call."""

import asyncio
import logging
import time
from collections.abc import Coroutine
from contextlib import ExitStack, closing
from typing import Any

from earmark.ingest.admission import CallAdmission
from earmark.ingest.call import Call
from earmark.ingest.ports import RtpPorts
from earmark.monitoring import metrics
from earmark.telephony.codecs import Codec
from earmark.telephony.parser import Datagram, Message, Open
from earmark.telephony.rtp import LARGEST_DATAGRAM_BYTES, Rtp

log = logging.getLogger(__name__)


async def open_port(
    admission: CallAdmission, start: Open, codec: Codec | None, port: int | None
) -> tuple[str, int, Coroutine[Any, Any, None]]:
    """Opens the call's stream at once, so that it is decided even if no packet comes.

    Returns its id, its port, and the job that carries the call.
    """
    ports, is_over = RtpPorts(admission.settings), asyncio.Event()
    call = Call(admission, Rtp(codec), connection := _Connection(admission, ports))
    with ExitStack() as stack:
        stack.enter_context(closing(ports))
        stack.callback(is_over.set)
        with admission.refusals.noting(start.id or None):
            port = ports.open(port, with_rtcp=False)
        loop = asyncio.get_running_loop()  # Unlike `ports.listen`, a transport also works on Windows.
        transport, _ = await loop.create_datagram_endpoint(lambda: connection, sock=ports.sockets[port].dup())
        stack.enter_context(closing(transport))
        stream = await call.open(start)
        opened = stack.pop_all()

    async def drain() -> None:
        ports.end(connection.accepts)
        await is_over.wait()

    async def run() -> None:
        with opened:
            try:
                await call.run()
            except Exception:  # A job that raises would stop the daemon, and every other call.
                log.exception("the RTP call %r failed", stream)

    call.first_leg.drain = drain
    return stream, port, run()


class _Connection(asyncio.DatagramProtocol):
    def __init__(self, admission: CallAdmission, ports: RtpPorts) -> None:
        self._admission, self._ports, self.receive = admission, ports, ports.receive
        self._peer, self._has_refused = "", False

    def datagram_received(self, data: bytes, addr: tuple[str, int]) -> None:
        self._ports.offer(Datagram(data[: LARGEST_DATAGRAM_BYTES + 1], time.monotonic(), addr[:2]), self.accepts)

    def accepts(self, datagram: Datagram) -> bool:
        if (host := datagram.source[0]) == self._peer or self._admission.admits(host):
            self._peer = host
            return True
        if not self._has_refused:
            self._has_refused = True
            log.warning("RTP from %s is dropped: it is not in calls.allowed_peers", host)
            metrics.CALLS_REFUSED.labels("peer").inc()
        return False

    async def send(self, message: Message) -> None:
        """RTP is only listened to."""
