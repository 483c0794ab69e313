"""The voices that one stream has heard, and what each is called."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from earmark.probability import softmax
from earmark.speakers.gallery import Gallery, Heard
from earmark.units import Floats
from earmark.voice.likeness import TRAITS, Likeness

_MOST_VOICES = 32
"""Past this many, the voice heard longest ago is forgotten."""
_NEW_VOICE_ODDS = 0.15
_SAME_VOICE_AGAIN_ODDS = 0.02
"""A turn can be a false alarm."""
_PLAUSIBLE = 0.001


def _with_past(turn: Heard, past: Heard) -> Heard:
    return {key: evidence + past.get(key, 0) for key, evidence in turn.items()}


class Voice(NamedTuple):
    heard: Heard
    label: str | None = None
    """`unknown-N`, once it has needed one."""


class Identity(NamedTuple):
    """Who is speaking in a turn."""

    probabilities: dict[str, float]
    scores: dict[str, float]
    voice: int
    """The likeliest index into the cast's voices; one past the last means a new one."""
    certainty: float
    heard: Heard
    """That voice, with this turn."""

    @property
    def label(self) -> str:
        return max(self.probabilities, key=self.probabilities.__getitem__)


@dataclass(frozen=True)
class Cast:
    """Never changes, so that a suspected turn can be tried out.

    Names are not kept but looked up each time, which makes enrolling, renaming and removing take effect at once.
    """

    likeness: Likeness
    voices: Sequence[Voice] = ()
    """Of finished turns, the latest last."""
    labels_given: int = 0

    @property
    def next_label(self) -> str:
        return f"unknown-{self.labels_given + 1}"

    def identify(self, turn: Heard, gallery: Gallery) -> Identity:
        weights, cosines = self._which_voice(turn)
        options = [*self.voices, Voice({})]
        plausible = np.flatnonzero(weights > _PLAUSIBLE).tolist()
        pooled = [_with_past(turn, options[index].heard) for index in plausible]
        probabilities = self.name(pooled, [options[index].label for index in plausible], weights[plausible], gallery)
        scores = {voice.label: cosine for voice, cosine in zip(self.voices, cosines, strict=True) if voice.label}
        best = int(weights[plausible].argmax())
        if gallery.names:
            scores |= zip(gallery.names, gallery.match([turn]).cosines[0].tolist(), strict=True)
        probabilities = dict.fromkeys(scores, 0.0) | probabilities
        return Identity(probabilities, scores, plausible[best], weights.max(), pooled[best])

    def name(
        self, voices: Sequence[Heard], labels: Sequence[str | None], weights: Floats, gallery: Gallery
    ) -> dict[str, float]:
        """Deals out each voice's weight among the enrolled names and its own label."""
        weights = weights / weights.sum()
        named = gallery.match(voices).probabilities
        shares = defaultdict(float, zip(gallery.names, (weights @ named).tolist(), strict=True))
        for label, share in zip(labels, (weights * (1 - named.sum(axis=1))).tolist(), strict=True):
            shares[label or self.next_label] += max(share, 0)
        return shares

    def call(self, voice: Voice, gallery: Gallery) -> str:
        shares = self.name([voice.heard], [voice.label], np.ones(1), gallery.shortlist([voice.heard]))
        return max(shares, key=shares.__getitem__)

    def after(self, identity: Identity, *, keeps_label: bool) -> "Cast":
        """With a finished turn. A voice that has a name takes no label, unless it is to keep one."""
        others = list(self.voices)
        label = others.pop(identity.voice).label if identity.voice < len(others) else None
        is_new_label = label is None and (keeps_label or identity.label == self.next_label)
        latest = Voice(identity.heard, self.next_label if is_new_label else label)
        return replace(self, voices=[*others, latest][-_MOST_VOICES:], labels_given=self.labels_given + is_new_label)

    def _which_voice(self, turn: Heard) -> tuple[Floats, list[float]]:
        """The probability of each voice and then of a new one, and the cosines."""
        if not self.voices:
            return np.ones(1), []
        prior = np.full(len(self.voices) + 1, 1 / max(1, len(self.voices) - 1))
        prior[-2:] = _SAME_VOICE_AGAIN_ODDS, _NEW_VOICE_ODDS
        ratios = np.append(self.likeness.same_voice(self._stacked, turn), 0)
        return softmax(ratios + np.log(prior)), self.likeness.cosine(self._stacked, turn).tolist()

    @cached_property
    def _stacked(self) -> Heard:
        return {key: np.array([voice.heard[key] for voice in self.voices]) for key in (self.likeness.model.id, TRAITS)}
