"""How a replica's store and the cluster's are reconciled: a three-way merge for each name, which drops no enrolment."""

import hashlib
from collections.abc import Iterator, Mapping
from typing import Annotated, Literal, NamedTuple, Self

import numpy as np
from pydantic import AfterValidator, AwareDatetime, BaseModel, Field

from earmark.errors import SpeakerError
from earmark.speakers.store import Version, Voiceprint, checked_name

_NEVER = Version(0, "")


def key_of(name: str) -> str:
    """A key outlives its voiceprint, so it does not show the name."""
    return hashlib.sha256(name.encode()).hexdigest()[:32]


def _whole_floats(evidence: bytes) -> bytes:
    np.frombuffer(evidence, "<f4")
    return evidence


class Voice(BaseModel, frozen=True, ser_json_bytes="base64", val_json_bytes="base64"):
    name: str
    model: str = Field(pattern="^[0-9a-f]{16}$")
    evidence: Annotated[bytes, AfterValidator(_whole_floats)]
    """Little-endian float32."""
    enrolled_at: AwareDatetime

    @classmethod
    def of(cls, voiceprint: Voiceprint) -> Self:
        name, model, evidence, enrolled_at = voiceprint
        return cls(name=name, model=model, evidence=evidence.astype("<f4").tobytes(), enrolled_at=enrolled_at)


class Entry(BaseModel, frozen=True):
    """What the cluster holds for a name."""

    format: Literal[1] = 1
    generation: int = 0
    """Counts the changes. Unlike the server's revision, it shows when NATS has come back with old data or none."""
    voice: Voice | None = None
    """None once it is removed."""

    @property
    def version(self) -> Version:
        return Version(self.generation, digest(self.voice))

    def belongs_under(self, key: str) -> bool:
        try:
            return not self.voice or key == key_of(self.voice.name) == key_of(checked_name(self.voice.name))
        except SpeakerError:
            return False


def digest(voice: Voice | None) -> str:
    return hashlib.sha256(voice.model.encode() + voice.evidence).hexdigest()[:32] if voice else ""


class Step(NamedTuple):
    move: Literal["push", "pull", "agree", "step-aside"]
    """To step aside, our voiceprint takes another name, and the cluster's is pulled."""
    key: str
    ours: Voice | None
    entry: Entry
    """What both sides hold afterwards."""


def plan(
    ours: Mapping[str, Voice], agreed: Mapping[str, Version], theirs: Mapping[str, Entry | None]
) -> Iterator[Step]:
    """All three are by key. An entry that cannot be read is left alone."""
    for key in {*ours, *agreed, *theirs}:
        if (entry := theirs.get(key, Entry())) and (step := _step(key, ours.get(key), agreed.get(key, _NEVER), entry)):
            yield step


def _step(key: str, ours: Voice | None, agreed: Version, theirs: Entry) -> Step | None:
    we_changed = digest(ours) != agreed.digest
    if theirs.generation < agreed.generation or (theirs.version == agreed and we_changed):
        return Step("push", key, ours, Entry(generation=agreed.generation + we_changed, voice=ours))
    if digest(ours) == digest(theirs.voice):
        return None if theirs.version == agreed else Step("agree", key, ours, theirs)
    if not ours or (not we_changed and theirs.generation > agreed.generation):
        return Step("pull", key, ours, theirs)
    if not theirs.voice:
        return Step("push", key, ours, Entry(generation=theirs.generation + 1, voice=ours))
    return Step("step-aside", key, ours, theirs)
