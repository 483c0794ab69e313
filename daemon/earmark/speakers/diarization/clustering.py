"""Online clustering: the voices of one stream, and what each is called."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from earmark.common.units import Floats
from earmark.models.calibration import softmax
from earmark.speakers.diarization.similarity import TRAITS, Similarity
from earmark.speakers.gallery import Evidence, Gallery

_MOST_VOICES = 32
"""Past this many, the voice heard longest ago is forgotten."""
_NEW_VOICE_ODDS = 0.15
_SAME_VOICE_AGAIN_ODDS = 0.02
"""A turn can be a false alarm."""
_PLAUSIBLE = 0.001


def _with_past(turn: Evidence, past: Evidence) -> Evidence:
    return {key: evidence + past.get(key, 0) for key, evidence in turn.items()}


class Cluster(NamedTuple):
    evidence: Evidence
    label: str | None = None
    """`unknown-N`, once it has needed one."""


class Assignment(NamedTuple):
    """Who is speaking in a turn."""

    probabilities: dict[str, float]
    scores: dict[str, float]
    voice: int
    """The likeliest index into the clusters; one past the last means a new one."""
    certainty: float
    evidence: Evidence
    """That voice, with this turn."""

    @property
    def label(self) -> str:
        return max(self.probabilities, key=self.probabilities.__getitem__)


@dataclass(frozen=True)
class Clusters:
    """Never changes, so that a suspected turn can be tried out.

    Names are not kept but looked up each time, which makes enrolling, renaming and removing take effect at once.
    """

    similarity: Similarity
    voices: Sequence[Cluster] = ()
    """Of finished turns, the latest last."""
    labels_given: int = 0

    @property
    def next_label(self) -> str:
        return f"unknown-{self.labels_given + 1}"

    def assign(self, turn: Evidence, gallery: Gallery) -> Assignment:
        weights, cosines = self._which_voice(turn)
        options = [*self.voices, Cluster({})]
        plausible = np.flatnonzero(weights > _PLAUSIBLE).tolist()
        pooled = [_with_past(turn, options[index].evidence) for index in plausible]
        probabilities = self.name(pooled, [options[index].label for index in plausible], weights[plausible], gallery)
        scores = {voice.label: cosine for voice, cosine in zip(self.voices, cosines, strict=True) if voice.label}
        best = int(weights[plausible].argmax())
        if gallery.names:
            scores |= zip(gallery.names, gallery.match([turn]).cosines[0].tolist(), strict=True)
        probabilities = dict.fromkeys(scores, 0.0) | probabilities
        return Assignment(probabilities, scores, plausible[best], weights.max(), pooled[best])

    def name(
        self, voices: Sequence[Evidence], labels: Sequence[str | None], weights: Floats, gallery: Gallery
    ) -> dict[str, float]:
        """Deals out each voice's weight among the enrolled names and its own label."""
        weights = weights / weights.sum()
        named = gallery.match(voices).probabilities
        shares = defaultdict(float, zip(gallery.names, (weights @ named).tolist(), strict=True))
        for label, share in zip(labels, (weights * (1 - named.sum(axis=1))).tolist(), strict=True):
            shares[label or self.next_label] += max(share, 0)
        return shares

    def name_of(self, voice: Cluster, gallery: Gallery) -> str:
        shares = self.name([voice.evidence], [voice.label], np.ones(1), gallery.shortlist([voice.evidence]))
        return max(shares, key=shares.__getitem__)

    def after(self, assignment: Assignment, *, keeps_label: bool) -> "Clusters":
        """With a finished turn. A voice that has a name takes no label, unless it is to keep one."""
        others = list(self.voices)
        label = others.pop(assignment.voice).label if assignment.voice < len(others) else None
        is_new_label = label is None and (keeps_label or assignment.label == self.next_label)
        latest = Cluster(assignment.evidence, self.next_label if is_new_label else label)
        return replace(self, voices=[*others, latest][-_MOST_VOICES:], labels_given=self.labels_given + is_new_label)

    def _which_voice(self, turn: Evidence) -> tuple[Floats, list[float]]:
        """The probability of each voice and then of a new one, and the cosines."""
        if not self.voices:
            return np.ones(1), []
        prior = np.full(len(self.voices) + 1, 1 / max(1, len(self.voices) - 1))
        prior[-2:] = _SAME_VOICE_AGAIN_ODDS, _NEW_VOICE_ODDS
        ratios = np.append(self.similarity.same_voice(self._stacked, turn), 0)
        return softmax(ratios + np.log(prior)), self.similarity.cosine(self._stacked, turn).tolist()

    @cached_property
    def _stacked(self) -> Evidence:
        return {
            key: np.array([voice.evidence[key] for voice in self.voices]) for key in (self.similarity.model.id, TRAITS)
        }
