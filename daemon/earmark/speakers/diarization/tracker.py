"""Follows the people on one stream: who is talking, what they are called, and where the turns change.

Names are not kept but looked up each time, which makes enrolling, renaming and removing take effect at once.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from itertools import count
from typing import NamedTuple

import numpy as np

from earmark.common.units import Floats
from earmark.events import Result, Results
from earmark.models.calibration import result
from earmark.speakers.diarization.beam import Beam
from earmark.speakers.diarization.clustering import FIRST_BLOCK_HOPS, TRAITS, Cluster, Clustering, Review, Voice
from earmark.speakers.diarization.model import DiarizationModel
from earmark.speakers.gallery import Evidence
from earmark.speakers.registry import SpeakerRegistry
from earmark.speakers.scoring import Embedding

_CERTAIN, _SHORTEST_TURN_HOPS = 0.95, 5
"""A turn restarts the language, so it waits for more than the updates do."""
_LATEST_TURN_HOPS = 50
"""A change is dated back no further than the speech that is kept."""
_SEARCH_HOPS = 10
"""A large gallery is searched this seldom. In between, only the nearest voiceprints are scored."""
_ALWAYS_LISTED, _LEAST_LISTED = 4, 0.001
_KEEPS_LABEL_HOPS = 30
"""A label that was shown this long is not given to another voice, even if its own gets a name."""


class Speaker(NamedTuple):
    """A voice as it is known at one moment."""

    label: str = "unknown-1"
    clusters: tuple[Cluster, ...] = ()
    """The largest first. What is learnt of the voice is kept under that one, as a fragment may join another voice."""
    traits: Results = {"gender": None, "age": None}

    def is_same(self, other: "Speaker") -> bool:
        return not set(self.clusters).isdisjoint(other.clusters)


class SpeakerChange(NamedTuple):
    position: int
    finished: Speaker


class Diarization(NamedTuple):
    """Of a whole stream."""

    runs: list[tuple[int, Speaker]]
    """From which position on each one talks."""
    shares: list[tuple[float, Speaker]]
    result: Result | None


class Diarizer:
    def __init__(
        self,
        model: DiarizationModel,
        traits: Callable[[Floats], Results],
        registry: SpeakerRegistry,
        speakers: int | None,
        review_of: Callable[[Sequence[Voice]], Review | None] | None = None,
    ) -> None:
        """For a recording, `review_of` its voices may give a review in place of the usual second pass."""
        self._review_of = review_of
        self._traits, self._registry, self._sharpness = traits, registry, model.card.parameters.sharpness
        merging = model.merging if registry.model.id == registry.shipped.id else registry.model.card.within_stream
        self._clustering = Clustering(model, registry.shipped.id, (registry.model.id, merging), speakers)
        self._gallery = self._nearest = registry.gallery
        self._search_at = self._turn_start = 0
        self.turn = self.talking = Speaker()
        """Whose turn it is until a change is certain, and who is likeliest to be talking."""
        self.result: Result | None = None

    def offer(self, evidence: Evidence) -> Beam | None:
        """What each model made of a hop, which is nothing unless it is speech. Returns the beam, if that must step."""
        return self._clustering.offer(evidence)

    def update(self) -> SpeakerChange | None:
        """With the hop that was offered."""
        is_renamed = self._gallery is not self._registry.gallery and self.talking.clusters
        return self._follow() if self._clustering.settle() or is_renamed else None

    def interrupt(self, position: int) -> SpeakerChange | None:
        """Someone else is known to have begun then. None if that has been noticed already."""
        if position < self._turn_start + _SHORTEST_TURN_HOPS:
            return None
        finished = self.turn
        self._clustering.change_at(position)
        self._turn_start, self.turn = position, Speaker()
        self._follow()
        return SpeakerChange(position, finished)

    def end_turn(self) -> None:
        """Whoever speaks next begins a turn."""
        self._clustering.flush()
        self._turn_start, self.talking, self.result = self._clustering.position, Speaker(self.turn.label), None
        self.turn = self.talking

    def conclude(self) -> Diarization:
        """After the last hop. Each voice counts by its share of the speech."""
        review = self._review_of(self._clustering.voices) if self._review_of else None
        runs, voices = self._clustering.finish(review), self._clustering.voices
        if not voices:
            return Diarization([], [], None)
        self._search(voices)
        speakers = [*map(self._speaker, voices)]
        of_cluster = {cluster: speaker for speaker in speakers for cluster in speaker.clusters}
        for forgotten in {cluster for _, cluster in runs} - of_cluster.keys():
            of_cluster[forgotten] = self._speaker(Voice((forgotten,), forgotten.evidence))
        hops = np.array([voice.hops for voice in voices])
        cosines = self._nearest.match([voice.evidence for voice in voices]).cosines.max(axis=0)
        overall = self._listed(voices, hops / hops.sum(), dict(zip(self._nearest.names, cosines.tolist(), strict=True)))
        shares = [*zip((hops / hops.sum()).tolist(), speakers, strict=True)]
        return Diarization([(start, of_cluster[cluster]) for start, cluster in runs], shares, overall)

    def evidence(self, label: str | None = None) -> list[Floats]:
        """About each voice, or each that is now called so."""
        if label:
            self._search(self._clustering.voices)
        chosen = (voice for voice in self._clustering.voices if label is None or self._speaker(voice).label == label)
        return [voice.evidence[self._registry.model.id] for voice in chosen]

    def _follow(self) -> SpeakerChange | None:
        clustering = self._clustering
        if not (latest := clustering.latest):
            return None
        weights = clustering.posterior**self._sharpness
        weights /= weights.sum()
        is_talking = self.talking.is_same(Speaker(clusters=latest.clusters))
        if self._gallery is not self._registry.gallery or clustering.position >= self._search_at or not is_talking:
            self._search([v for v, weight in zip(clustering.voices, weights, strict=False) if weight >= _LEAST_LISTED])
        self.talking = self._speaker(latest)
        self.result = self._listed([*clustering.voices, Voice((), {})], weights, self._scores(latest))
        turn = next(filter(None, map(clustering.voice_of, self.turn.clusters)), None)
        start = max(clustering.began(latest), clustering.position - _LATEST_TURN_HOPS)
        if turn is latest or not self.turn.clusters or start <= self._turn_start:  # The whole turn is this voice's.
            self.turn = self.talking
        elif clustering.posterior.max() >= _CERTAIN and clustering.position - start >= _SHORTEST_TURN_HOPS:
            finished = self._speaker(turn) if turn else self.turn
            self._turn_start, self.turn = start, self.talking
            return SpeakerChange(start, finished)
        return None

    def _search(self, voices: Sequence[Voice]) -> None:
        self._gallery = self._registry.gallery
        self._nearest = self._gallery.shortlist([voice.evidence for voice in voices])
        self._search_at = self._clustering.position + min(_SEARCH_HOPS, self._clustering.position)

    def _speaker(self, voice: Voice) -> Speaker:
        """A voice that has a name takes no label, unless it has had one for long."""
        first, *others = voice.clusters
        label = min(filter(None, (cluster.label for cluster in voice.clusters)), key=_number, default=None)
        for cluster in others:
            cluster.label = None
        named = self._named([voice])[0] if self._nearest.names else np.zeros(1)
        if named.max() > 1 - named.sum():
            first.label = label if voice.hops >= _KEEPS_LABEL_HOPS else None
            label = self._nearest.names[named.argmax()]
        else:
            first.label = label = label or self._free_label()
        speaker = Speaker(label, tuple(sorted(voice.clusters, key=lambda cluster: -cluster.hops)))
        if self._clustering.position < FIRST_BLOCK_HOPS:  # A click has no gender.
            return speaker
        return speaker._replace(traits=self._traits(voice.evidence[TRAITS]))

    def _named(self, voices: Sequence[Voice]) -> Floats:
        """Each one's probability of each name, for which the stream's other voices compete."""
        own = {voice.clusters for voice in voices}
        rivals = [voice for voice in self._clustering.voices if voice.clusters not in own]
        return self._nearest.match([voice.evidence for voice in (*voices, *rivals)]).probabilities[: len(voices)]

    def _free_label(self) -> str:
        taken = self._clustering.labels()
        return next(label for number in count(1) if (label := f"unknown-{number}") not in taken)

    def _scores(self, latest: Voice) -> dict[str, float]:
        """Its cosine to each other voice that has a label, and to each voiceprint."""
        key = self._registry.model.id
        others = {
            c.label: v.evidence[key] for v in self._clustering.voices if v is not latest for c in v.clusters if c.label
        }
        scores: dict[str, float] = {}
        if others:
            cosines = Embedding.of(np.array([*others.values()])).cosine(Embedding.of(latest.evidence[key]))
            scores |= zip(others, cosines.tolist(), strict=True)
        if self._nearest.names:
            scores |= zip(self._nearest.names, self._nearest.match([latest.evidence]).cosines[0].tolist(), strict=True)
        return scores

    def _listed(self, voices: Sequence[Voice], weights: Floats, scores: Mapping[str, float]) -> Result:
        """Deals out each voice's weight among the names and its own label. An unlikely name has only a score."""
        plausible = np.flatnonzero(weights >= _LEAST_LISTED).tolist()
        voices, weights = [voices[index] for index in plausible], weights[plausible]
        shares, nameless = defaultdict(float, dict.fromkeys(scores, 0.0)), weights
        if self._nearest.names:
            named = self._named(voices)
            shares.update(zip(self._nearest.names, (weights @ named).tolist(), strict=True))
            nameless = weights * np.maximum(1 - named.sum(axis=1), 0)
        for voice, share in zip(voices, nameless.tolist(), strict=True):
            shares[next((c.label for c in voice.clusters if c.label), None) or self._free_label()] += share
        ranked = sorted(shares, key=lambda label: (shares[label], scores.get(label, 0)), reverse=True)
        labels = [label for rank, label in enumerate(ranked) if rank < _ALWAYS_LISTED or shares[label] >= _LEAST_LISTED]
        listed = [label for label in labels if shares[label] >= _LEAST_LISTED or label not in self._nearest.names]
        kept = np.array([shares[label] for label in listed])
        answer = result(listed, kept / kept.sum())
        answer.scores = {label: round(scores[label], 3) for label in labels if label in scores}
        return answer


def _number(label: str) -> int:
    return int(label.removeprefix("unknown-"))
