"""Which other replicas are alive.

Silence is counted in this replica's own beats as NATS echoes them. So neither an outage of NATS nor a stall of this
machine is blamed on the others.
"""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import dataclass

from earmark.cluster.mirror import Mirror

log = logging.getLogger(__name__)

BEAT_SECONDS = 1
LOST_AFTER_BEATS = 8
"""Time enough to notice a NATS server that hangs, and to move to another."""
_DOUBTED_AFTER_BEATS = 3
SETTLING_SECONDS = (_DOUBTED_AFTER_BEATS - 1) * BEAT_SECONDS


@dataclass
class _Peer:
    has_room: bool = False
    history_changes: int = 0
    has_beaten: bool = False
    """Otherwise it is known only from its streams' records."""
    silent_beats: int = 0

    @property
    def is_alive(self) -> bool:
        return self.has_beaten and self.silent_beats < _DOUBTED_AFTER_BEATS


class Peers:
    def __init__(self, replica: str, mirror: Mirror, reread: Callable[[], None]) -> None:
        self._replica, self._mirror, self._reread = replica, mirror, reread
        self._peers: dict[str, _Peer] = {}
        self._own_beats = 0
        self.are_known = asyncio.Event()
        """Every replica that is alive has had time to be heard on this connection."""

    @property
    def alive(self) -> list[str]:
        return [replica for replica, peer in self._peers.items() if peer.is_alive]

    @property
    def history_changes(self) -> list[int] | None:
        """Of each that is alive, once they are known."""
        return [self._peers[replica].history_changes for replica in self.alive] if self.are_known.is_set() else None

    def is_gone(self, replica: str) -> bool:
        """NATS goes on passing requests to one that is frozen, or whose machine is off."""
        return self.are_known.is_set() and replica not in self._peers

    def has_room(self) -> bool:
        return any(self._peers[replica].has_room for replica in self.alive)

    def start_over(self) -> None:
        """On a new connection. The others may need a moment for theirs."""
        self._peers.clear()
        self._own_beats = 0
        self.are_known.clear()

    def receive(self, replica: str, has_room: bool, history_changes: int = 0) -> None:
        if replica == self._replica:
            self._tick()
            return
        if replica not in self.alive and self._mirror.regain(replica):
            log.warning("replica %s is back, and its streams are reopened", replica)
            self._reread()
        self._peers[replica] = _Peer(has_room, history_changes, has_beaten=True)

    def _tick(self) -> None:
        self._own_beats += 1
        if self._own_beats >= _DOUBTED_AFTER_BEATS:
            self.are_known.set()
        self._mirror.age()
        for peer in self._peers.values():
            peer.silent_beats += 1
        for replica in self._mirror.owners() - self._peers.keys():
            self._peers[replica] = _Peer()
        for replica in [replica for replica, peer in self._peers.items() if peer.silent_beats > LOST_AFTER_BEATS]:
            del self._peers[replica]
            # Webhooks must hear of it once. The oldest survivor is the one that cannot have missed it.
            is_oldest = all(self._replica < other for other in self.alive)
            if streams := self._mirror.lose(replica, announce=is_oldest):
                log.warning("replica %s is gone, with %d open streams", replica, streams)
