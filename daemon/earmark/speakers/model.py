"""A speaker model as files, which is how the store keeps it, and as something that listens."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Generic, Literal, NamedTuple, Protocol, TypeVar

from earmark.card import Card
from earmark.runtime import load_graph
from earmark.speakers.comparison import Comparison
from earmark.speakers.filterbank import Window
from earmark.units import Floats

REST_HOPS = 4
"""After so long a pause the next voice may be another's, and a model starts afresh."""


class SpeakerCard(Card, frozen=True):
    kind: Literal["speaker"] = "speaker"
    filterbank: Window | None = None
    """None for a model that takes samples, hop by hop."""
    comparison: Comparison
    """For speech from different occasions."""
    within_stream: Comparison
    """For speech from one room and line."""


class ModelFiles(NamedTuple):
    id: str
    name: str
    card: str
    graph: bytes

    @classmethod
    def of(cls, name: str, card: SpeakerCard, graph: bytes) -> "ModelFiles":
        """The id depends on the weights alone, so a model may move or be calibrated anew."""
        return cls(hashlib.sha256(graph).hexdigest()[:16], name, card.model_dump_json(), graph)


@dataclass(slots=True, eq=False)
class Phrase:
    """A stretch of one stream's speech, through which the models carry their states."""

    length: int = 0
    states: dict[str, Floats] = field(default_factory=dict)


class Ear(Protocol):
    """What one model has made of one stream's turn in progress. `Tally` describes the methods."""

    @property
    def turn(self) -> Floats: ...
    def add(self, digest: Floats, /) -> None: ...
    def before(self, hops: int) -> Floats: ...
    def since(self, hops: int) -> Floats: ...
    def split(self, hops: int) -> Floats: ...
    def rest(self) -> None: ...


E = TypeVar("E", bound=Ear)


class SpeakerModel(ABC, Generic[E]):
    def __init__(self, files: ModelFiles) -> None:
        self.id, self.files = files.id, files
        self.card = SpeakerCard.model_validate_json(files.card)
        self._session = load_graph(files.graph, files.name)

    @abstractmethod
    def new_ear(self) -> E: ...

    @abstractmethod
    def digest(self, phrases: Mapping[Phrase, Sequence[Floats]]) -> Mapping[Phrase, Sequence[Floats]]:
        """From each phrase's next hops to what an ear adds for each."""
