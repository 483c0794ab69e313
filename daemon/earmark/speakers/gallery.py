"""The enrolled voices in memory. A gallery never changes, so threads may share it."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from earmark.common.units import Floats
from earmark.speakers.embedding.model import SpeakerModel
from earmark.speakers.scoring import Embedding
from earmark.speakers.store import Voiceprint

Evidence: TypeAlias = Mapping[str, Floats]
"""The evidence about one voice, by the id of the model that gave it."""

_SHORTLIST = 8
"""The odds fall so fast with the cosine that further voiceprints add nothing."""
_ONE_PERSON_TWICE = 0.1
"""About how often one person is heard as two voices. Otherwise a name belongs to one voice at most."""


class _ModelGroup(NamedTuple):
    """The voiceprints of one model."""

    model: SpeakerModel
    names: Sequence[str]
    embeddings: Embedding


class Matches(NamedTuple):
    """A row for each voice that was asked about, and a column for each of the gallery's names."""

    probabilities: Floats
    """0 for a name that the speech makes no likelier. What a row lacks of 1 is the probability of a stranger."""
    cosines: Floats


class Gallery:
    def __init__(self, groups: Sequence[_ModelGroup] = (), odds_each: float = 0) -> None:
        self._groups, self._odds_each = groups, odds_each
        self.models = [group.model for group in groups]
        self.names = [name for group in groups for name in group.names]

    @classmethod
    def of(cls, prints: Sequence[Voiceprint], models: Iterable[SpeakerModel], prior: float) -> "Gallery":
        """`prior` is the probability that a voice, before it is heard, is one of these."""
        groups = [
            _ModelGroup(model, [one.name for one in own], Embedding.of(np.array([one.evidence for one in own])))
            for model in models
            if (own := [voiceprint for voiceprint in prints if voiceprint.model == model.id])
        ]
        return cls(groups, prior / (1 - prior) / max(1, len(prints)))

    def shortlist(self, voices: Sequence[Evidence]) -> "Gallery":
        """Only the voiceprints nearest to these voices. The others' small probabilities go to the stranger."""
        if len(self.names) <= _SHORTLIST:
            return self
        groups = []
        for model, names, embeddings in self._groups:
            nearest = np.arange(len(names))
            if len(names) > _SHORTLIST:
                cosines = [embeddings.direction @ one for one in _embeddings(voices, model, embeddings).direction]
                nearest = np.unique([np.argpartition(row, -_SHORTLIST)[-_SHORTLIST:] for row in cosines])
            groups.append(_ModelGroup(model, [names[row] for row in nearest.tolist()], embeddings.rows(nearest)))
        return Gallery(groups, self._odds_each)

    def match(self, voices: Sequence[Evidence]) -> Matches:
        """Of one stream's voices. Each voiceprint meets only the evidence that its own model gave."""
        nobody: Floats = np.zeros((len(voices), 0))
        ratios, cosines = [nobody], [nobody]
        for model, _, embeddings in self._groups:
            asked = _embeddings(voices, model, embeddings).rows(np.s_[:, None])
            ratios.append(model.card.comparison.same_voice(asked, embeddings))
            cosines.append(asked.cosine(embeddings))
        odds = self._odds_each * np.exp(ratio := np.hstack(ratios)) * (ratio > 0)
        odds *= np.where(odds == odds.max(axis=0), 1, _ONE_PERSON_TWICE)
        return Matches(odds / (1 + odds.sum(axis=1, keepdims=True)), np.hstack(cosines))


def _embeddings(voices: Sequence[Evidence], model: SpeakerModel, like: Embedding) -> Embedding:
    """A model that joined a stream late knows nothing of its earlier voices."""
    nothing = np.zeros(2 + like.direction.shape[1])
    return Embedding.of(np.array([voice.get(model.id, nothing) for voice in voices]))
