"""RTP packets (RFC 3550), and the order that they were sent in."""

import struct
from collections.abc import Iterator
from typing import NamedTuple, Self

from earmark.telephony.parser import Fault

_HEADER = struct.Struct(">BBHII")
_WINDOW = 8
"""How many packets may overtake one before it counts as lost."""
_MOST_BEHIND, _MOST_AHEAD = 100, 3000
"""RFC 3550's bounds for one sequence."""
_TAKEOVER = 5
"""After this many packets in a row from another sequence, that one is the call."""


class Packet(NamedTuple):
    kind: int
    """The payload type."""
    sequence: int
    timestamp: int
    ssrc: int
    payload: bytes

    @classmethod
    def parse(cls, datagram: bytes) -> Self:
        """Raises ValueError."""
        if len(datagram) < _HEADER.size:
            raise ValueError("is shorter than an RTP header")
        flags, kind, sequence, timestamp, ssrc = _HEADER.unpack_from(datagram)
        if flags >> 6 != 2:
            raise ValueError("is not RTP version 2")
        start = _HEADER.size + 4 * (flags & 0x0F)
        if flags & 0x10:
            start += 4 + 4 * int.from_bytes(datagram[start + 2 : start + 4])
        end = len(datagram) - (datagram[-1] if flags & 0x20 else 0)
        if start > end:
            raise ValueError("is shorter than its header says")
        return cls(kind & 0x7F, sequence, timestamp, ssrc, datagram[start:end])


class Restart:
    """The packets after this have another clock, and maybe another sender."""


def distance(later: int, earlier: int, bits: int) -> int:
    """The signed difference between two counters that wrap around."""
    half = 1 << (bits - 1)
    return (later - earlier + half) % (2 * half) - half


class ReorderBuffer:
    """Packets that come in order pass at once. The others wait for those before them, within a window."""

    def __init__(self) -> None:
        self._ssrc: int | None = None
        self._newest = 0
        """This and the other sequence numbers here go on past the wrap-around."""
        self._next: int | None = None
        """None until the first window has shown which packet is the first."""
        self._held: dict[int, Packet] = {}
        self._rivals: list[Packet] = []

    def add(self, packet: Packet) -> Iterator[Packet | Restart | Fault]:
        if self._ssrc is None:
            self._ssrc, self._newest, self._next = packet.ssrc, packet.sequence, None
        step = distance(packet.sequence, self._newest, 16)
        if packet.ssrc != self._ssrc or not -_MOST_BEHIND <= step <= _MOST_AHEAD:
            yield from self._add_rival(packet)
            return
        if self._rivals:
            self._rivals = []
            yield Fault("second-sender", "packets of another RTP stream reach this port, and are dropped")
        number = self._newest + step
        self._newest = max(self._newest, number)
        if self._next is not None and number < self._next:
            yield Fault("out-of-order", f"packet {packet.sequence} came too late or twice, and was dropped")
        else:
            self._held[number] = packet
            yield from self.release(keep=_WINDOW)

    def release(self, keep: int = 0) -> Iterator[Packet | Fault]:
        """Stop waiting for the missing packets, until at most `keep` are held."""
        while self._next in self._held or len(self._held) > keep:
            number = min(self._held)
            if self._next is not None and number > self._next:
                yield Fault("packet-loss", f"{number - self._next} RTP packets were lost; silence stands in")
            self._next = number + 1
            yield self._held.pop(number)

    def _add_rival(self, packet: Packet) -> Iterator[Packet | Restart | Fault]:
        self._rivals = [*(rival for rival in self._rivals if rival.ssrc == packet.ssrc), packet]
        if len(self._rivals) == _TAKEOVER:
            yield from self.release()
            yield Restart()
            rivals, self._rivals, self._ssrc = self._rivals, [], None
            for rival in rivals:
                yield from self.add(rival)
