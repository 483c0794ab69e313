"""Follows the people on one stream: who is talking, and what gender and age they sound."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from earmark.common.units import Floats
from earmark.events import AGES, GENDERS, Result, Results
from earmark.models.calibration import result
from earmark.speakers.diarization.change_points import ChangeDetector, ChangePoint
from earmark.speakers.diarization.clustering import Assignment, Clusters
from earmark.speakers.diarization.similarity import TRAITS, Similarity
from earmark.speakers.embedding.accumulator import Accumulator, RunningSum
from earmark.speakers.embedding.model import REST_HOPS
from earmark.speakers.gallery import Evidence, Gallery
from earmark.speakers.registry import SpeakerRegistry
from earmark.traits.model import AGE, GENDER, SECONDS, VoiceCard

_NO_RESULTS: Results = {"gender": None, "age": None, "speaker": None}
_ENOUGH_SECONDS = 0.25
_ALERT_HOPS, _CALM_HOPS, _SETTLED_HOPS = 2, 4, 12
"""Between new results. A change is looked for as often, but in a settled turn at the calm pace."""
_CALM_SECONDS, _SETTLED_SECONDS = 1.5, 4
_ALERTING = 0.01
_SEARCH_HOPS = 10
"""A large gallery is searched this seldom. In between, only the nearest voiceprints are scored."""
_RECENT_VOICES = 2
_WORTH_SHOWING = 0.05
_SURELY_THAT_VOICE = 0.9
_ALWAYS_LISTED, _LEAST_LISTED = 4, 0.001
_KEEPS_LABEL_HOPS = 20
"""A label that was shown this long is not given to another voice, even if its own gets a name."""


@dataclass(frozen=True, slots=True)
class SpeakerChange:
    position: int
    finished: str
    """Who was talking until then."""


class _Hypothesis(NamedTuple):
    """One reading of the speech so far, and its probability."""

    weight: float
    assignment: Assignment
    turn: Evidence


class Diarizer:
    def __init__(self, card: VoiceCard, registry: SpeakerRegistry) -> None:
        self._card, self._registry = card, registry
        self._accumulators: dict[str, Accumulator] = {
            model.id: model.new_accumulator() for model in registry.models(Gallery())
        }
        self._accumulators[TRAITS] = RunningSum()
        self._detector = ChangeDetector(Similarity(registry.turn_model, card), self._accumulators)
        self._change = ChangePoint()
        self._clusters = Clusters(Similarity(registry.model, card))
        self._gallery = self._nearest = registry.gallery
        self._search_at = self._unnamed_hops = self._pause = 0
        self._label: str | None = None
        self.results = _NO_RESULTS
        """For the person talking now."""

    @property
    def speaker(self) -> str:
        """Whose turn it is, until a change is certain."""
        return self._label or self._clusters.next_label

    def update(self, evidence: Mapping[str, Floats]) -> SpeakerChange | None:
        """Add what each model made of a hop, which is nothing unless it is speech."""
        if not evidence:
            self._count_silence()
            return None
        if evidence.keys() - self._accumulators.keys():
            self._add_models()
        for key, accumulator in self._accumulators.items():
            if key in evidence:
                accumulator.add(evidence[key])
        self._detector.advance(self._pause)
        self._pause = 0
        self._unnamed_hops += self._label == self._clusters.next_label
        interval = self._interval
        if self._detector.position % min(interval, _CALM_HOPS):
            return None
        change, self._change = None, self._detector.latest_change()
        if self._detector.position % min(interval, self._interval):
            return None
        if self._change.is_certain:
            hops = self._change.hops
            change = SpeakerChange(self._detector.position - hops, self._finish_turn(hops))
        self._update_results()
        return change

    def interrupt(self, position: int) -> SpeakerChange | None:
        """Someone else is known to have begun then. None if that has been noticed already."""
        hops = self._detector.position - position
        if not self._detector.could_change_at(position):
            return None
        change = SpeakerChange(position, self._finish_turn(hops))
        self._update_results()
        return change

    def end_turn(self) -> None:
        """Whoever speaks next is judged afresh."""
        self._finish_turn(0)
        self._rest()
        self.results = _NO_RESULTS

    def conclude(self) -> Results:
        """For the whole stream: each voice counts by its share of the speech."""
        self._rest()
        if self._label:
            self._update_results()
        clusters = self._clusters_until(0)
        if not clusters.voices:
            return _NO_RESULTS
        evidence, labels = zip(*clusters.voices, strict=True)
        traits = np.array([voice[TRAITS] for voice in evidence])
        shares = traits[:, SECONDS] / traits[:, SECONDS].sum()
        gallery = self._registry.gallery.shortlist(evidence)
        scores = dict(zip(gallery.names, gallery.match(evidence).cosines.max(axis=0).tolist(), strict=True))
        gender, age = self._gender_and_age(traits, shares)
        return {
            "gender": gender,
            "age": age,
            "speaker": _listed(clusters.name(evidence, labels, shares, gallery), scores),
        }

    def names(self) -> dict[str, str]:
        """The labels whose voices have since been recognised or enrolled."""
        clusters = self._clusters_until(0)
        return {
            voice.label: clusters.name_of(voice, self._registry.gallery) for voice in clusters.voices if voice.label
        }

    def evidence(self, label: str | None = None) -> list[Floats]:
        """About each voice, or each that is now called so. Speech that seems to be the next speaker's is left out."""
        clusters = self._clusters_until(self._change.hops if label and self._change.probability > 0.5 else 0)
        chosen = (
            voice for voice in clusters.voices if label in (None, clusters.name_of(voice, self._registry.gallery))
        )
        return [voice.evidence[self._registry.model.id] for voice in chosen]

    @property
    def _interval(self) -> int:
        """The longer a turn has gone on undoubted, the less another hop can move the results."""
        seconds = self._accumulators[TRAITS].turn[SECONDS]
        if not self._label or self._gallery is not self._registry.gallery:
            return 1
        if seconds < _CALM_SECONDS or self._change.probability >= _ALERTING:
            return _ALERT_HOPS
        return _CALM_HOPS if seconds < _SETTLED_SECONDS else _SETTLED_HOPS

    def _add_models(self) -> None:
        """A voice that another model enrolled brings that model with it."""
        for model in self._registry.models(self._registry.gallery):
            self._accumulators.setdefault(model.id, model.new_accumulator())

    def _count_silence(self) -> None:
        self._pause += 1
        if self._pause == REST_HOPS:
            self._rest()
        if self._label and (self._pause == REST_HOPS or self._gallery is not self._registry.gallery):
            self._update_results()

    def _update_results(self) -> None:
        turn = {key: accumulator.turn for key, accumulator in self._accumulators.items()}
        if turn[TRAITS][SECONDS] < _ENOUGH_SECONDS:
            return
        if self._gallery is not self._registry.gallery or self._detector.position >= self._search_at:
            self._search(turn)
        hypotheses = self._hypotheses(turn)
        self._label = hypotheses[0].assignment.label
        probabilities: dict[str, float] = defaultdict(float)
        for weight, assignment, _ in hypotheses:
            for label, share in assignment.probabilities.items():
                probabilities[label] += weight * share
        # A voice's earlier turns say more about it, but only if they are surely its own.
        traits = [(who.evidence if who.certainty > _SURELY_THAT_VOICE else own)[TRAITS] for _, who, own in hypotheses]
        gender, age = self._gender_and_age(np.array(traits), np.array([hypothesis.weight for hypothesis in hypotheses]))
        likeliest = max(hypotheses, key=lambda hypothesis: hypothesis.weight)
        has_evidence = turn[self._registry.model.id][SECONDS] > 0
        speaker = _listed(probabilities, likeliest.assignment.scores) if has_evidence else None
        self.results = {"gender": gender, "age": age, "speaker": speaker}

    def _hypotheses(self, turn: Evidence) -> list[_Hypothesis]:
        """That the turn goes on and, if it is worth the work, that another has begun."""
        probability, hops = self._change.probability, self._change.hops
        if probability < _WORTH_SHOWING:
            return [_Hypothesis(1, self._clusters.assign(turn, self._nearest), turn)]
        before = {key: accumulator.before(hops) for key, accumulator in self._accumulators.items()}
        since = {key: accumulator.since(hops) for key, accumulator in self._accumulators.items()}
        earlier = self._clusters.assign(before, self._nearest)
        return [
            _Hypothesis(1 - probability, earlier, turn),
            _Hypothesis(probability, self._clusters_after(earlier).assign(since, self._nearest), since),
        ]

    def _search(self, turn: Evidence) -> None:
        self._gallery = self._registry.gallery
        recent = [voice.evidence for voice in self._clusters.voices[-_RECENT_VOICES:]]
        self._nearest = self._gallery.shortlist([turn, *recent])
        self._search_at = self._detector.position + min(_SEARCH_HOPS, round(10 * turn[TRAITS][SECONDS]))

    def _finish_turn(self, hops_ago: int) -> str:
        turn, label = (
            {key: accumulator.split(hops_ago) for key, accumulator in self._accumulators.items()},
            self.speaker,
        )
        if turn[TRAITS][SECONDS] >= _ENOUGH_SECONDS:
            assignment = self._clusters.assign(turn, self._nearest)
            self._clusters, label = self._clusters_after(assignment), assignment.label
        self._detector.begin_turn(hops_ago)
        self._change, self._label = ChangePoint(), None
        self._search_at = self._unnamed_hops = 0
        return label

    def _clusters_until(self, hops_ago: int) -> Clusters:
        """As if the turn had ended then."""
        turn = {key: accumulator.before(hops_ago) for key, accumulator in self._accumulators.items()}
        if turn[TRAITS][SECONDS] < _ENOUGH_SECONDS:
            return self._clusters
        return self._clusters_after(self._clusters.assign(turn, self._nearest))

    def _clusters_after(self, assignment: Assignment) -> Clusters:
        return self._clusters.after(assignment, keeps_label=self._unnamed_hops >= _KEEPS_LABEL_HOPS)

    def _rest(self) -> None:
        for accumulator in self._accumulators.values():
            accumulator.rest()

    def _gender_and_age(self, traits: Floats, weights: Floats) -> tuple[Result, Result]:
        seconds = traits[:, SECONDS, None]
        return (
            result(GENDERS, weights @ self._card.gender.probabilities(traits[:, GENDER], seconds)),
            result(AGES, weights @ self._card.age.probabilities(traits[:, AGE], seconds)),
        )


def _listed(probabilities: Mapping[str, float], scores: Mapping[str, float]) -> Result:
    ranked = sorted(probabilities, key=probabilities.__getitem__, reverse=True)
    labels = [
        label for rank, label in enumerate(ranked) if rank < _ALWAYS_LISTED or probabilities[label] >= _LEAST_LISTED
    ]
    kept = np.array([probabilities[label] for label in labels])
    answer = result(labels, kept / kept.sum())
    answer.scores = {label: round(scores[label], 3) for label in labels if label in scores}
    return answer
