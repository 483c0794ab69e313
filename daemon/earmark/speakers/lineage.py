"""Which voiceprints a change replaced. From this alone, a cluster tells an older voiceprint from a rival.

Each enrolment has an id that is never used again, so no counter or clock is trusted, and a store may be copied or
restored from a backup.
"""

import hashlib
import heapq
import secrets
from collections.abc import Mapping
from typing import NamedTuple, TypeAlias

LONGEST_PAST = 1000
"""A voiceprint that is more changes behind than this is taken for a rival, and so is kept."""

Past: TypeAlias = Mapping[str, int]
"""The ids of replaced and removed voiceprints. Each has a rank, and the lowest are forgotten first."""


class Lineage(NamedTuple):
    """Of one name."""

    change: str | None = None
    """The id of the enrolment that it has now."""
    moves: int = 0
    """How often that enrolment has had to take another name."""
    past: Past = {}

    def followed_by(self, change: str | None) -> "Lineage":
        return Lineage(change, 0, extended(self.past, self.change) if self.change else self.past)


def key_of(name: str) -> str:
    """A key outlives its voiceprint, so it does not show the name."""
    return hashlib.sha256(name.encode()).hexdigest()[:32]


def digest_of(model: str, evidence: bytes) -> str:
    return hashlib.sha256(model.encode() + evidence).hexdigest()[:32]


def new_id() -> str:
    return secrets.token_hex(8)


def derived_id(*parts: str) -> str:
    """One that every replica works out alike, as for a voiceprint from a release that gave no ids."""
    return hashlib.sha256(" ".join(parts).encode()).hexdigest()[:16]


def extended(past: Past, *changes: str) -> Past:
    rank = max(past.values(), default=0) + 1
    return joined(past, {change: rank for change in changes if change not in past})


def joined(one: Past, other: Past) -> Past:
    ranks = {**one, **{change: max(rank, one.get(change, rank)) for change, rank in other.items()}}
    return dict(heapq.nlargest(LONGEST_PAST, ranks.items(), key=lambda item: item[::-1]))
