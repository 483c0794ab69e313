"""One SIP call's RTP and RTCP ports."""

import asyncio
import socket
import time
from collections.abc import Callable
from contextlib import suppress

from earmark.ingest.rtp import QUEUE_LIMIT, bind_ports
from earmark.ingest.settings import CallSettings
from earmark.telephony.parser import Datagram
from earmark.telephony.rtp import LARGEST_DATAGRAM_BYTES


class RtpPorts:
    def __init__(self, settings: CallSettings) -> None:
        self._settings, self._loop = settings, asyncio.get_running_loop()
        self._sockets: dict[int, socket.socket] = {}

    def open(self) -> int:
        """A pair. Returns its even port, which is RTP's. Raises `StreamRefusedError`."""
        pair = {udp.getsockname()[1]: udp for udp in bind_ports(self._settings, None, with_rtcp=True)}
        for udp in pair.values():
            udp.setblocking(False)
        self._sockets |= pair
        return min(pair)

    def listen(self, receive: Callable[[Datagram], None]) -> None:
        """On those that are open. Only the loop keeps `receive`, so its owner is freed once they close."""
        for port, udp in self._sockets.items():
            self._loop.add_reader(udp, _read, udp, port, receive)

    def drain(self, receive: Callable[[Datagram], None]) -> None:
        """Read what has already arrived. The loop reads one datagram a turn, so a BYE can overtake the last of them."""
        for port, udp in self._sockets.items():
            for _ in range(QUEUE_LIMIT):
                if not _read(udp, port, receive):
                    break

    def send(self, data: bytes, port: int, target: tuple[str, int]) -> None:
        with suppress(OSError, OverflowError):  # The second is for a port beyond 65535.
            self._sockets[port].sendto(data, target)

    def close(self) -> None:
        while self._sockets:
            self._loop.remove_reader(udp := self._sockets.popitem()[1])
            udp.close()


def _read(udp: socket.socket, port: int, receive: Callable[[Datagram], None]) -> bool:
    """Returns whether there was a datagram."""
    with suppress(OSError):
        data, source = udp.recvfrom(LARGEST_DATAGRAM_BYTES + 1)
        receive(Datagram(data, time.monotonic(), source[:2], port))
        return True
    return False
