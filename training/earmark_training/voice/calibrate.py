"""Fits the card's calibrations on speakers that the network never heard."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.random import Generator
from scipy.optimize import minimize
from sklearn.linear_model import LogisticRegression

from earmark.audio.resample import resample
from earmark.audio.telephone import TELEPHONE_RATE, through_telephone
from earmark.events import AGES, GENDERS
from earmark.manifest import Clip
from earmark.probability import Trust
from earmark.units import HOP_SAMPLES, RATE, Floats
from earmark.voice.model import AGE, GENDER, SECONDS, Comparison, Head, VoiceCard, VoiceModel
from earmark_training.sources import Source

_CROPS_A_CLIP = 4
_TRIALS = 40_000


def calibrate(model: VoiceModel, sources: Sequence[Source], seed: int) -> VoiceCard:
    rng = np.random.default_rng(seed)
    clips, lines, rows = [], [], []
    for source in sources:
        wideband = source.samples.astype(np.float32)
        for line, samples in enumerate((wideband, resample(through_telephone(wideband), TELEPHONE_RATE, RATE))):
            for crop in _crops(rng, model, samples):
                clips.append(source.clip)
                lines.append(line)
                rows.append(crop)
    evidence = np.array(rows)

    adults = [clip.gender if clip.age_class != AGES.index("child") else None for clip in clips]
    genders = [GENDERS.index(gender) if gender else None for gender in adults]
    ages = [clip.age_class for clip in clips]
    fitted = {
        "gender": _head(evidence, GENDER, genders, clips, balanced=True),
        "age": _head(evidence, AGE, ages, clips, balanced=False),
        "speaker": _comparison(rng, evidence, clips, lines),
    }
    return model.card.model_copy(update=fitted)


def _crops(rng: Generator, model: VoiceModel, samples: Floats) -> list[Floats]:
    """The evidence in stretches of speech from a fraction of a second to the whole clip."""
    hops = np.pad(samples, (0, HOP_SAMPLES - len(samples) % HOP_SAMPLES))
    speech, evidence = model.hear(hops[None], [model.new_state()])
    spoken = evidence[0, speech[0] > 0.5]
    if len(spoken) < 8:
        return []
    lengths = np.exp(rng.uniform(np.log(6), np.log(200), _CROPS_A_CLIP)).astype(int).clip(max=len(spoken))
    return [spoken[rng.integers(len(spoken) - length + 1) :][:length].sum(axis=0) for length in lengths]


def _head(evidence: Floats, part: slice, labels: Sequence[int | None], clips: Sequence[Clip], balanced: bool) -> Head:
    """Each speaker counts once; with `balanced`, so does each class."""
    known = [row for row, label in enumerate(labels) if label is not None]
    if not known:
        return Head()
    truth = np.array([labels[row] for row in known])
    crops = Counter(clips[row].speaker for row in known)
    weights = np.array([1 / crops[clips[row].speaker] for row in known])
    if balanced:
        weights /= np.bincount(truth, weights)[truth]
    logits, seconds = evidence[known, part].astype(float), evidence[known, SECONDS, None].astype(float)

    def head(parameters: Floats) -> Head:
        limit, half_seconds = np.exp(parameters[:2])
        return Head(trust=Trust(limit=limit, half_seconds=half_seconds), bias=parameters[2:].tolist())

    def loss(parameters: Floats) -> float:
        likelihoods = head(parameters).probabilities(logits, seconds)[np.arange(len(truth)), truth]
        # A few hundred speakers cannot be trusted far with the biases.
        return float(np.average(-np.log(likelihoods + 1e-3), weights=weights) + 0.02 * np.sum(parameters[2:] ** 2))

    bounds = [(-3, 3)] * (2 + logits.shape[1])
    return head(minimize(loss, np.zeros(len(bounds)), bounds=bounds).x)


def _comparison(rng: Generator, evidence: Floats, clips: Sequence[Clip], lines: Sequence[int]) -> Comparison:
    """Trials are as hard as a stream's: both sides share a line, a corpus and a language."""
    peers: defaultdict[tuple[object, ...], list[int]] = defaultdict(list)
    keys = [((line, clip.speaker), (line, clip.set, clip.language)) for clip, line in zip(clips, lines, strict=True)]
    for row, both in enumerate(keys):
        for key in both:
            peers[key].append(row)
    trials = []
    for number, first in enumerate(rng.integers(len(clips), size=_TRIALS)):
        group = peers[keys[first][number % 2]]
        second = group[rng.integers(len(group))]
        if clips[first] != clips[second]:
            trials.append((first, second, clips[first].speaker == clips[second].speaker))
    firsts, seconds, same = np.array(trials, int).reshape(-1, 3).T
    if len(set(same)) < 2:
        return Comparison()
    regression = LogisticRegression(C=100, fit_intercept=False, class_weight="balanced", max_iter=1000)
    regression.fit(Comparison.terms(evidence[firsts], evidence[seconds]), same)
    return Comparison(weights=regression.coef_[0].tolist())
