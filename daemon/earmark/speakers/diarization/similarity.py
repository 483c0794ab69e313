"""Score fusion: how alike two stretches of one stream are, by the speaker model, the voice model and gender."""

from typing import NamedTuple

import numpy as np

from earmark.common.units import Floats
from earmark.events import GENDERS
from earmark.speakers.embedding.model import SpeakerModel
from earmark.speakers.gallery import Evidence
from earmark.speakers.scoring import Embedding
from earmark.traits.model import GENDER, SECONDS, VoiceCard

TRAITS = "traits"
"""The key of the voice model's evidence, beside the speaker models' ids."""

_GENDER_FLOOR = 0.05
"""One person can sound like either, so a change of gender is never proof."""
_SPEAKER_MODEL_WEIGHT, _VOICE_MODEL_WEIGHT, _GENDER_WEIGHT = 2.0, 0.5, 0.7
"""Chosen with the odds in `change_points` and `clustering`, on talks spliced from held-out training speakers."""


class Similarity(NamedTuple):
    model: SpeakerModel
    card: VoiceCard

    def same_voice(self, one: Evidence, other: Evidence) -> Floats:
        """The log-likelihood ratio of one voice against two. The evidence broadcasts."""
        embeddings = Embedding.of(one[self.model.id]), Embedding.of(other[self.model.id])
        agreement = len(GENDERS) * np.vecdot(self._gender(one[TRAITS]), self._gender(other[TRAITS]))
        return (
            _SPEAKER_MODEL_WEIGHT * self.model.card.within_stream.same_voice(*embeddings)
            + _VOICE_MODEL_WEIGHT * self.card.speaker.same_voice(one[TRAITS], other[TRAITS])
            + _GENDER_WEIGHT * np.log(agreement + _GENDER_FLOOR)
        )

    def cosine(self, one: Evidence, other: Evidence) -> Floats:
        return Embedding.of(one[self.model.id]).cosine(Embedding.of(other[self.model.id]))

    def _gender(self, traits: Floats) -> Floats:
        return self.card.gender.probabilities(traits[..., GENDER], traits[..., SECONDS, None])
