"""One call's RTP and RTCP ports, and the datagrams that wait for the call to take them."""

import asyncio
import errno
import random
import socket
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from itertools import chain
from typing import TypeAlias

from earmark.errors import EarmarkError, StreamRefusedError
from earmark.ingest.settings import CallSettings
from earmark.telephony.parser import Datagram
from earmark.telephony.rtp import LARGEST_DATAGRAM_BYTES

_MOST_WAITING = 1500
"""Half a minute of packets. UDP cannot be slowed, so more are dropped, and reported as lost."""
_KERNEL_BUFFER_BYTES = 1 << 20
_SIP_PORTS = 16384, 32767

Accepts: TypeAlias = Callable[[Datagram], bool]


class RtpPorts:
    def __init__(self, settings: CallSettings) -> None:
        self._settings, self._loop = settings, asyncio.get_running_loop()
        self.sockets: dict[int, socket.socket] = {}
        self._waiting, self._is_listening = asyncio.Queue[Datagram | None](), False

    def open(self, wanted: int | None = None, *, with_rtcp: bool = True) -> int:
        """Returns RTP's port. Raises `StreamRefusedError`."""
        bound = {udp.getsockname()[1]: udp for udp in bind_ports(self._settings, wanted, with_rtcp=with_rtcp)}
        for udp in bound.values():
            udp.setblocking(False)
        self.sockets |= bound
        return min(bound)

    def listen(self, accepts: Accepts) -> None:
        """On those that are open. Only the loop keeps `accepts`, so its owner is freed once they close."""
        for port, udp in self.sockets.items():
            self._loop.add_reader(udp, self._read, port, accepts)
            self._is_listening = True

    def offer(self, datagram: Datagram, accepts: Accepts) -> None:
        if accepts(datagram) and self._waiting.qsize() < _MOST_WAITING:
            self._waiting.put_nowait(datagram)

    async def receive(self) -> Datagram | None:
        """None after `end`."""
        return await self._waiting.get()

    def end(self, accepts: Accepts) -> None:
        """After what has already arrived. The loop reads only so much in a turn, so a hang-up can overtake the rest."""
        for port in self.sockets:
            for _ in range(_MOST_WAITING):
                if not self._read(port, accepts):
                    break
        self._waiting.put_nowait(None)

    def send(self, data: bytes, port: int, target: tuple[str, int]) -> None:
        with suppress(OSError, OverflowError):  # The second is for a port beyond 65535.
            self.sockets[port].sendto(data, target)

    def close(self) -> None:
        while self.sockets:
            with self.sockets.popitem()[1] as udp:
                if self._is_listening:
                    self._loop.remove_reader(udp)

    def _read(self, port: int, accepts: Accepts) -> bool:
        """Returns whether there was a datagram."""
        try:
            data, source = self.sockets[port].recvfrom(LARGEST_DATAGRAM_BYTES + 1)
        except OSError:
            return False
        self.offer(Datagram(data, time.monotonic(), source[:2], port), accepts)
        return True


def bind_ports(settings: CallSettings, wanted: int | None, *, with_rtcp: bool = False) -> list[socket.socket]:
    """One for RTP. With RTCP it is even, and the next one up follows it (RFC 3550, section 11)."""
    low, high = settings.rtp_ports or (_SIP_PORTS if with_rtcp else (1024, 65535))
    if wanted is not None and not low <= wanted <= high:
        raise EarmarkError(f"port: must be {low} to {high}, not {wanted}")
    # At random, so that a call's last packets are unlikely to reach the next call.
    span = range(low + low % 2, high, 2) if with_rtcp else range(low, high + 1)
    start = random.randrange(len(span) or 1)
    ports = chain(span[start:], span[:start]) if not wanted and (with_rtcp or settings.rtp_ports) else [wanted or 0]
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    for port in ports:
        try:
            with ExitStack() as stack:
                sockets = [stack.enter_context(socket.socket(family, socket.SOCK_DGRAM)) for _ in range(1 + with_rtcp)]
                for own, udp in enumerate(sockets, port):
                    udp.bind((settings.host, own))
                sockets[0].setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _KERNEL_BUFFER_BYTES)
                stack.pop_all()
                return sockets
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise StreamRefusedError(f"cannot open a port on {settings.host}: {error.strerror}", "full") from error
    if wanted:
        raise StreamRefusedError(f"port {wanted} is in use", "taken")
    raise StreamRefusedError("every port in calls.rtp_ports is in use", "full")
