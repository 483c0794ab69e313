"""Fits the odds that two stretches are one voice, on speakers that the projection has not seen."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.random import Generator
from sklearn.linear_model import LogisticRegression

from earmark.common.units import HOPS_PER_SECOND, Floats
from earmark.errors import EarmarkError
from earmark.speakers.scoring import Embedding, ScoreCalibration
from earmark_training.speaker.examples import Example
from earmark_training.speaker.features import BackgroundModel, extract_features
from earmark_training.speaker.projection import Projection

_TRIALS = 30_000
_FEWEST_HOPS, _MOST_HOPS = 4, 200

_Recordings = dict[tuple[int, bool], Floats]
"""One voice's evidence hop by hop, for each recording and whether it came by telephone."""


def calibrate(
    rng: Generator, examples: Sequence[Example], background: BackgroundModel, projection: Projection, *, one_room: bool
) -> ScoreCalibration:
    groups: dict[tuple[str, float], dict[str, _Recordings]] = defaultdict(lambda: defaultdict(dict))
    for example, (features, weights, narrowband) in zip(examples, extract_features(examples, background), strict=True):
        evidence = np.hstack([np.ones_like(weights), narrowband, weights * projection(features)]) / HOPS_PER_SECOND
        groups[example.peers, example.speed][example.speaker][example.source, example.is_telephone] = evidence
    voices = [list(group.values()) for group in groups.values() if len(group) > 1]
    own, same, other = (Embedding.of(np.array(column)) for column in zip(*_trials(rng, voices, one_room), strict=True))

    terms = [np.column_stack([own.cosine(them), *ScoreCalibration.conditions(own, them)]) for them in (same, other)]
    if one_room:  # These trials have one line, and within a stream a change of line is no excuse for a low cosine.
        terms = [columns * [1, 1, 1, 1, 0] for columns in terms]
    regression = LogisticRegression(C=1000, fit_intercept=False, solver="newton-cholesky")
    slope, *others = regression.fit(np.vstack(terms, dtype=float), np.repeat([1, 0], len(terms[0]))).coef_[0]
    return ScoreCalibration(slope=round(slope, 2), threshold=tuple(round(-factor / slope, 4) for factor in others))


def _trials(
    rng: Generator, groups: Sequence[Sequence[_Recordings]], one_room: bool
) -> Iterator[tuple[Floats, Floats, Floats]]:
    """A stretch of one voice, a stretch from its other recordings, and a stretch of a peer."""
    subjects = [
        (recordings, group) for group in groups for recordings in group if len({source for source, _ in recordings}) > 1
    ]
    if not subjects:
        raise EarmarkError("calibration needs more speakers with two or more recordings each")
    for _ in range(_TRIALS):
        recordings, group = subjects[rng.integers(len(subjects))]
        peers = [voice for voice in group if voice is not recordings]
        peer = peers[rng.integers(len(peers))]
        sources = rng.permutation(sorted({source for source, _ in recordings})).tolist()
        lengths = np.exp(rng.uniform(np.log(_FEWEST_HOPS), np.log(_MOST_HOPS), 2)).astype(int)
        first_line, second_line = [bool(rng.integers(2))] * 2 if one_room else (rng.random(2) < 0.5).tolist()
        own = _stretch(rng, [recordings.get((source, first_line)) for source in sources[::2]], lengths[0])
        same = _stretch(rng, [recordings.get((source, second_line)) for source in sources[1::2]], lengths[1])
        other = _stretch(rng, [one for (_, line), one in peer.items() if line == second_line], lengths[1])
        if len(own) and (hops := min(len(same), len(other))):  # Equally long, or the length would give the answer away.
            yield own.sum(axis=0), same[:hops].sum(axis=0), other[:hops].sum(axis=0)


def _stretch(rng: Generator, recordings: Sequence[Floats | None], length: int) -> Floats:
    if not (found := [one for one in recordings if one is not None]):
        return np.zeros(0)
    hops = np.concatenate(found)
    return hops[rng.integers(max(1, len(hops) - length)) :][:length]
