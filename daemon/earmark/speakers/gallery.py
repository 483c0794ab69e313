"""The enrolled voices in memory. A gallery never changes, so threads may share it."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from earmark.speakers.comparison import Profile
from earmark.speakers.model import SpeakerModel
from earmark.speakers.store import Voiceprint
from earmark.units import Floats

Heard: TypeAlias = Mapping[str, Floats]
"""The evidence about one voice, by the id of the model that gave it."""

_SHORTLIST = 8


class _Shelf(NamedTuple):
    """The voiceprints of one model."""

    model: SpeakerModel[Any]
    names: Sequence[str]
    profiles: Profile


class Matches(NamedTuple):
    """A row for each voice that was asked about, and a column for each of the gallery's names."""

    probabilities: Floats
    """What a row lacks of 1 is the probability of a stranger."""
    cosines: Floats


class Gallery:
    def __init__(self, shelves: Sequence[_Shelf] = (), odds_each: float = 0) -> None:
        self._shelves, self._odds_each = shelves, odds_each
        self.models = [shelf.model for shelf in shelves]
        self.names = [name for shelf in shelves for name in shelf.names]

    @classmethod
    def of(cls, prints: Sequence[Voiceprint], models: Iterable[SpeakerModel[Any]], prior: float) -> "Gallery":
        """`prior` is the probability that a voice, before it is heard, is one of these."""
        shelves = [
            _Shelf(model, [one.name for one in own], Profile.of(np.array([one.evidence for one in own])))
            for model in models
            if (own := [voiceprint for voiceprint in prints if voiceprint.model == model.id])
        ]
        return cls(shelves, prior / (1 - prior) / max(1, len(prints)))

    def shortlist(self, voices: Sequence[Heard]) -> "Gallery":
        """Only the voiceprints nearest to these voices. The others' small probabilities go to the stranger."""
        if len(self.names) <= _SHORTLIST:
            return self
        shelves = []
        for model, names, profiles in self._shelves:
            nearest = np.arange(len(names))
            if len(names) > _SHORTLIST:
                cosines = [profiles.direction @ one for one in _profiles(voices, model, profiles).direction]
                nearest = np.unique([np.argpartition(row, -_SHORTLIST)[-_SHORTLIST:] for row in cosines])
            shelves.append(_Shelf(model, [names[row] for row in nearest.tolist()], profiles.rows(nearest)))
        return Gallery(shelves, self._odds_each)

    def match(self, voices: Sequence[Heard]) -> Matches:
        """Each voiceprint meets only the evidence that its own model gave."""
        nobody: Floats = np.zeros((len(voices), 0))
        ratios, cosines = [nobody], [nobody]
        for model, _, profiles in self._shelves:
            heard = _profiles(voices, model, profiles).rows(np.s_[:, None])
            ratios.append(model.card.comparison.same_voice(heard, profiles))
            cosines.append(heard.cosine(profiles))
        odds = self._odds_each * np.exp(np.hstack(ratios))
        return Matches(odds / (1 + odds.sum(axis=1, keepdims=True)), np.hstack(cosines))


def _profiles(voices: Sequence[Heard], model: SpeakerModel[Any], like: Profile) -> Profile:
    """A model that joined a stream late knows nothing of its earlier voices."""
    nothing = np.zeros(2 + like.direction.shape[1])
    return Profile.of(np.array([voice.get(model.id, nothing) for voice in voices]))
