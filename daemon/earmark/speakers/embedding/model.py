"""A speaker model as files, which is how the store keeps it, and loaded."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from earmark.common.units import Floats
from earmark.features.mel import KaldiWindow
from earmark.models.card import Card
from earmark.models.network import Network
from earmark.speakers.scoring import ScoreCalibration

REST_HOPS = 4
"""After so long a pause the next voice may be another's, and a model starts afresh."""


class SpeakerCard(Card, frozen=True):
    kind: Literal["speaker"] = "speaker"
    filterbank: KaldiWindow | None = None
    """None for a model that takes samples, hop by hop."""
    comparison: ScoreCalibration
    """For speech from different occasions."""
    within_stream: ScoreCalibration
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


class SpeakerModel(ABC):
    size: int
    """Of its evidence."""

    def __init__(self, files: ModelFiles) -> None:
        self.id, self.files = files.id, files
        self.card = SpeakerCard.model_validate_json(files.card)
        self._network = Network(files.graph, files.name)

    @abstractmethod
    def embed(self, phrases: Mapping[Phrase, Sequence[Floats]]) -> Mapping[Phrase, Sequence[Floats]]:
        """From each phrase's next hops to the evidence in each."""
