"""How alike two stretches of one stream sound, by everything that was heard in them."""

from typing import Any, NamedTuple

import numpy as np

from earmark.events import GENDERS
from earmark.speakers.comparison import Profile
from earmark.speakers.gallery import Heard
from earmark.speakers.model import SpeakerModel
from earmark.units import Floats
from earmark.voice.model import GENDER, SECONDS, VoiceCard

TRAITS = "traits"
"""The key of the voice model's evidence, beside the speaker models' ids."""

_GENDER_FLOOR = 0.05
"""One person can sound like either, so a change of gender is never proof."""
_SPEAKER_MODEL_WEIGHT, _VOICE_MODEL_WEIGHT, _GENDER_WEIGHT = 2.0, 0.5, 0.7
"""Chosen with the odds in `turns` and `cast`, on talks spliced from the training corpus's held-out speakers."""


class Likeness(NamedTuple):
    model: SpeakerModel[Any]
    card: VoiceCard

    def same_voice(self, one: Heard, other: Heard) -> Floats:
        """The log-likelihood ratio of one voice against two. The evidence broadcasts."""
        profiles = Profile.of(one[self.model.id]), Profile.of(other[self.model.id])
        agreement = len(GENDERS) * np.vecdot(self._gender(one[TRAITS]), self._gender(other[TRAITS]))
        return (
            _SPEAKER_MODEL_WEIGHT * self.model.card.within_stream.same_voice(*profiles)
            + _VOICE_MODEL_WEIGHT * self.card.speaker.same_voice(one[TRAITS], other[TRAITS])
            + _GENDER_WEIGHT * np.log(agreement + _GENDER_FLOOR)
        )

    def cosine(self, one: Heard, other: Heard) -> Floats:
        return Profile.of(one[self.model.id]).cosine(Profile.of(other[self.model.id]))

    def _gender(self, traits: Floats) -> Floats:
        return self.card.gender.probabilities(traits[..., GENDER], traits[..., SECONDS, None])
