"""The AudioSocket port."""

import asyncio
import logging
import socket
from contextlib import closing, suppress
from functools import partial

from earmark.ingest.admission import CallAdmission
from earmark.ingest.call import Call
from earmark.monitoring import metrics
from earmark.telephony.audiosocket import AudioSocket
from earmark.telephony.parser import Message

log = logging.getLogger(__name__)

_READ_BYTES = 4096
_LINGER_SECONDS = 2


async def serve_audiosocket(admission: CallAdmission, listener: socket.socket) -> None:
    """Until cancelled. The calls under way go on until their streams are closed."""
    with closing(await asyncio.start_server(partial(_answer, admission), sock=listener, backlog=socket.SOMAXCONN)):
        await asyncio.Future()


async def _answer(admission: CallAdmission, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    # The daemon's stop cancels this, which asyncio would log as a crash.
    with closing(writer), suppress(asyncio.CancelledError):
        peer = writer.get_extra_info("peername")
        if not peer:
            return
        if not admission.admits(peer[0]):
            log.warning("AudioSocket from %s was refused: it is not in calls.allowed_peers", peer[0])
            metrics.CALLS_REFUSED.labels("peer").inc()
            return
        connection = _Connection(reader, writer)
        await Call(admission, AudioSocket(), connection).run()
        await connection.linger()


class _Connection:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer

    async def receive(self) -> bytes | None:
        return await self._reader.read(_READ_BYTES) or None

    async def send(self, message: Message) -> None:
        assert isinstance(message, bytes)
        if not self._writer.is_closing():
            self._writer.write(message)

    async def linger(self) -> None:
        """Closing with audio unread would reset the connection, which Asterisk takes for an error."""
        if not self._writer.is_closing():
            with suppress(OSError):
                self._writer.write_eof()
                async with asyncio.timeout(_LINGER_SECONDS):
                    while await self.receive():
                        pass
