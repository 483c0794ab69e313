"""Fits what a speaker model's cosines mean, on recordings whose speakers are known."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeAlias

import numpy as np
from numpy.random import Generator

from earmark.audio.files import read
from earmark.audio.simulation import TELEPHONE_RATE, through_telephone
from earmark.common.units import HOP_SAMPLES, RATE, Floats
from earmark.datasets.manifest import Clip
from earmark.engine.models import Models
from earmark.engine.offline import hop_outputs
from earmark.errors import EarmarkError
from earmark.speakers.embedding.model import SpeakerCard
from earmark.speakers.enrolment import with_telephone_copy
from earmark.speakers.scoring import Embedding, ScoreCalibration

_TRIALS, _MOST_SPEAKERS, _MOST_CLIPS = 30_000, 300, 8
_FEWEST_HOPS, _MOST_HOPS = 5, 200
_NEWTON_STEPS, _RIDGE = 25, 0.001
"""The ridge keeps the slope finite when no two scores overlap."""

_Recording: TypeAlias = tuple[Floats, Floats]
"""Its evidence for each hop of speech, as it is and by telephone."""
_Voice: TypeAlias = list[_Recording]


def calibrated(models: Models, clips: Sequence[Clip], seed: int = 0) -> SpeakerCard:
    """The card of the model that enrols. Impostors share a set, a language and if possible a gender."""
    by_speaker: defaultdict[str, list[Clip]] = defaultdict(list)
    for clip in clips:
        if clip.is_speech and clip.speaker:
            by_speaker[clip.speaker].append(clip)
    groups: defaultdict[object, list[tuple[object, _Voice]]] = defaultdict(list)
    for own in sorted(by_speaker.values(), key=lambda own: len(own) < 2)[:_MOST_SPEAKERS]:
        if voice := _voice(models, own[:_MOST_CLIPS]):
            groups[own[0].set, own[0].language].append((own[0].gender, voice))
    subjects = []
    for group in groups.values():
        for gender, voice in group:
            peers = [(alike == gender, other) for alike, other in group if other is not voice]
            if peers and len(voice) > 1:
                subjects.append(
                    (voice, [other for is_alike, other in peers if is_alike] or [other for _, other in peers])
                )
    if len(subjects) < 2:
        raise EarmarkError("calibration needs two or more `speaker`s of one language, each in two recordings")

    def fit(*, one_line: bool) -> ScoreCalibration:
        rng = np.random.default_rng(seed)
        trials = (_trial(rng, *subjects[rng.integers(len(subjects))], one_line) for _ in range(_TRIALS))
        return _regression(*(Embedding.of(np.array(column)) for column in zip(*trials, strict=True)), one_line=one_line)

    update = {"comparison": fit(one_line=False), "within_stream": fit(one_line=True)}
    if min(calibration.slope for calibration in update.values()) <= 0:
        raise EarmarkError("the model does not tell these speakers apart; check the `speaker` column")
    return models.registry.model.card.model_copy(update=update)


def _voice(models: Models, clips: Sequence[Clip]) -> _Voice:
    def evidence(recordings: Iterable[Floats], rate: int) -> Iterator[Floats]:
        for hops in hop_outputs(models, recordings, rate):
            yield np.array([hop.evidence[models.registry.model.id] for hop in hops if hop.is_speech])

    samples = [read(clip.path)[round(clip.onset * RATE) :][: _MOST_HOPS * HOP_SAMPLES] for clip in clips]
    both = zip(evidence(samples, RATE), evidence(map(through_telephone, samples), TELEPHONE_RATE), strict=True)
    return [pair for pair in both if min(map(len, pair)) >= _FEWEST_HOPS]


def _trial(rng: Generator, voice: _Voice, peers: Sequence[_Voice], one_line: bool) -> tuple[Floats, Floats, Floats]:
    """A stretch of one voice, a stretch from its other recordings, and a stretch of a peer."""

    def stretch(recordings: _Voice, line: int, length: int, place: float) -> Floats:
        hops = np.concatenate([recording[line] for recording in recordings])
        return hops[int(place * max(0, len(hops) - length)) :][:length]

    mine = [voice[index] for index in rng.permutation(len(voice))]
    lengths = np.exp(rng.uniform(np.log(_FEWEST_HOPS), np.log(_MOST_HOPS), 2)).astype(int)
    line, place = int(rng.integers(2)), rng.random()
    wide, narrow = (stretch(mine[::2], own, lengths[0], place).sum(axis=0) for own in (0, 1))
    own = (wide, narrow, with_telephone_copy(wide, narrow))[line if one_line else rng.integers(3)]
    same, other = (
        stretch(one, line, lengths[1], rng.random()) for one in (mine[1::2], peers[int(rng.integers(len(peers)))])
    )
    hops = min(len(same), len(other))  # Equally long, or the length would give the answer away.
    return own, same[:hops].sum(axis=0), other[:hops].sum(axis=0)


def _regression(own: Embedding, same: Embedding, other: Embedding, *, one_line: bool) -> ScoreCalibration:
    """Logistic regression, by Newton's method. Each row is a stretch, another of that voice, and one of another."""
    terms = np.vstack(
        [np.column_stack([own.cosine(them), *ScoreCalibration.conditions(own, them)]) for them in (same, other)]
    )
    if one_line:  # Within a stream, a change of line is no excuse for a low cosine.
        terms[:, -1] = 0
    is_same, weights = np.repeat([1, 0], len(own.direction)), np.zeros(terms.shape[1])
    for _ in range(_NEWTON_STEPS):
        fitted = 0.5 + 0.5 * np.tanh(terms @ weights / 2)
        curvature = (terms.T * (fitted * (1 - fitted))) @ terms + _RIDGE * np.eye(len(weights))
        weights += np.linalg.solve(curvature, terms.T @ (is_same - fitted) - _RIDGE * weights)
    slope, *others = weights.tolist()
    return ScoreCalibration(slope=round(slope, 2), threshold=tuple(round(-factor / slope, 4) for factor in others))
