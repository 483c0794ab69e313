"""How a replica's store and the cluster's are reconciled.

The voices are an observed-remove set. A voiceprint goes only when some name's past holds its id, which means that a
user replaced or removed that very one. Pasts only grow, so it does not matter who has old data, or who comes first.
"""

from collections.abc import Iterator, Mapping
from itertools import count
from typing import Annotated, Literal, NamedTuple, Self

import numpy as np
from pydantic import AfterValidator, AwareDatetime, BaseModel, Field

from earmark.errors import SpeakerError
from earmark.speakers.lineage import Lineage, Past, derived_id, digest_of, extended, joined, key_of
from earmark.speakers.store import LONGEST_NAME, Version, Voiceprint, checked_name

_Id = Annotated[str, Field(pattern="^[0-9a-f]{16}$")]
_Count = Annotated[int, Field(ge=0, lt=2**53)]


def _whole_floats(evidence: bytes) -> bytes:
    np.frombuffer(evidence, "<f4")
    return evidence


class Voice(BaseModel, frozen=True, ser_json_bytes="base64", val_json_bytes="base64"):
    name: str
    model: _Id
    evidence: Annotated[bytes, AfterValidator(_whole_floats)]
    """Little-endian float32."""
    enrolled_at: AwareDatetime

    @classmethod
    def of(cls, voiceprint: Voiceprint) -> Self:
        name, model, evidence, enrolled_at = voiceprint
        return cls(name=name, model=model, evidence=evidence.astype("<f4").tobytes(), enrolled_at=enrolled_at)


class Entry(BaseModel, frozen=True):
    """What the cluster, or a store, holds for a name. `Lineage` describes the last three fields, which format 1 lacks.

    Only format 2 is written. A release that would drop those fields leaves it alone.
    """

    format: Literal[1, 2] = 2
    generation: _Count = 0
    """Counts the changes that were made in format 1. It orders only voices that have no `change`."""
    voice: Voice | None = None
    """None once it is removed."""
    change: _Id | None = None
    moves: _Count = 0
    past: Mapping[_Id, _Count] = {}

    @classmethod
    def stored(cls, key: str, voice: Voice | None, lineage: Lineage, agreed: Version) -> Self:
        change, moves, past = lineage
        if agreed.digest and change == derived_id(key, agreed.digest):
            change = None
        elif agreed.digest:
            past = extended(past, derived_id(key, agreed.digest))
        return cls(generation=agreed.generation, voice=voice, change=change, moves=moves, past=past)

    @property
    def digest(self) -> str:
        return digest_of(self.voice.model, self.voice.evidence) if self.voice else ""

    @property
    def version(self) -> Version:
        return Version(self.generation, "" if self.change else self.digest)

    @property
    def lineage(self) -> Lineage:
        if not self.voice:
            return Lineage(past=self.past)
        return Lineage(self.change or derived_id(key_of(self.voice.name), self.digest), self.moves, self.past)

    def matches(self, other: "Entry") -> bool:
        return (self.version, self.lineage) == (other.version, other.lineage)

    def belongs_under(self, key: str) -> bool:
        try:
            return not self.voice or key == key_of(self.voice.name) == key_of(checked_name(self.voice.name))
        except SpeakerError:
            return False


class Step(NamedTuple):
    key: str
    ours: Entry
    theirs: Entry
    merged: Entry
    """What both sides hold afterwards."""


class _Enrolment(NamedTuple):
    id: str
    voice: Voice
    entry: Entry


_NOTHING = Entry()


def plan(ours: Mapping[str, Entry], theirs: Mapping[str, Entry | None]) -> list[Step]:
    """Both are by key. An entry that cannot be read is left alone."""
    unreadable = {key for key, entry in theirs.items() if entry is None}
    sides = [{key: entry for key, entry in side.items() if entry and key not in unreadable} for side in (theirs, ours)]
    merged: dict[str, Entry] = {}
    for side in sides:
        for key, entry in side.items():
            known = merged.get(key, _NOTHING)
            merged[key] = Entry(generation=max(known.generation, entry.generation), past=joined(known.past, entry.past))

    # The cluster's come first, so a name that is in use keeps its meaning.
    rivals = [one for one in _standing(sides, merged) if not _place(one, one.voice.name, merged)]
    for rival in rivals:
        for name in _other_names(rival.voice.name):
            if key_of(name) not in unreadable and _place(rival, name, merged):
                break

    steps = (Step(key, ours.get(key, _NOTHING), theirs.get(key) or _NOTHING, merged[key]) for key in sorted(merged))
    changes = (step for step in steps if not (step.merged.matches(step.ours) and step.merged.matches(step.theirs)))
    # Should the writing be cut short, a voiceprint has reached its new name before it has left the old.
    return sorted(changes, key=lambda step: (not step.merged.voice, -step.merged.moves))


def _standing(sides: list[dict[str, Entry]], merged: Mapping[str, Entry]) -> list[_Enrolment]:
    """Each enrolment that nobody has replaced or removed, under the last name that it was moved to."""
    gone = {change for side in sides for entry in side.values() for change in entry.past}
    found = [
        _Enrolment(change, entry.voice, entry)
        for side in sides
        for key, entry in sorted(side.items())
        if entry.voice and (change := entry.lineage.change) and change not in gone
        if entry.change or entry.generation == merged[key].generation
    ]
    last: dict[str, _Enrolment] = {}
    for one in sorted(found, key=lambda one: (-one.entry.moves, one.voice.name, bool(one.entry.change))):
        last.setdefault(one.id, one)
    return [one for one in found if last[one.id] is one]


def _place(enrolment: _Enrolment, name: str, merged: dict[str, Entry]) -> bool:
    """False if another voiceprint has the name."""
    held, entry = merged.get(key_of(name), _NOTHING), enrolment.entry
    change, moves, past = entry.change, entry.moves, held.past
    if name != enrolment.voice.name:
        change, moves, past = enrolment.id, moves + 1, joined(past, entry.past)
    if twin := held.lineage.change:
        if held.digest != entry.digest:
            return False
        change, past = _fused(enrolment.id, twin, past)
    voice = held.voice or enrolment.voice.model_copy(update={"name": name})
    merged[key_of(name)] = Entry(generation=held.generation, voice=voice, change=change, moves=moves, past=past)
    return True


def _fused(one: str, other: str, past: Past) -> tuple[str, Past]:
    """One voiceprint was enrolled twice. Under a third id, it outlives a removal that knew of only one of them."""
    return derived_id(*sorted([one, other])), extended(past, one, other)


def _other_names(name: str) -> Iterator[str]:
    return (f"{name[: LONGEST_NAME - 10]} ({number})" for number in count(2))
