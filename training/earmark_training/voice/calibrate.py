"""Fits the card's calibrations on held-out speakers."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.random import Generator
from sklearn.linear_model import LogisticRegression

from earmark.audio.resample import resample
from earmark.audio.simulation import TELEPHONE_RATE, through_telephone
from earmark.common.units import HOP_SAMPLES, RATE, Floats
from earmark.datasets.manifest import Clip
from earmark.traits.model import AGE, GENDER, SECONDS, VoiceCalibration, VoiceCard, VoiceModel
from earmark_training.calibration import AGE_BALANCE, fit_head, gender_classes
from earmark_training.corpus import Source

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

    seconds, genders, ages = evidence[:, SECONDS], gender_classes(clips), [clip.age_class for clip in clips]
    means = evidence / seconds[:, None]
    fitted = {
        "gender": fit_head(means[:, GENDER], seconds, genders, clips, balance=1),
        "age": fit_head(means[:, AGE], seconds, ages, clips, AGE_BALANCE),
        "speaker": _comparison(rng, evidence, clips, lines),
    }
    return model.card.model_copy(update=fitted)


def _crops(rng: Generator, model: VoiceModel, samples: Floats) -> list[Floats]:
    """The evidence in stretches of speech from a fraction of a second to the whole clip."""
    hops = np.pad(samples, (0, HOP_SAMPLES - len(samples) % HOP_SAMPLES))
    speech, evidence = model.evidence(hops[None], [model.new_state()])
    spoken = evidence[0, speech[0] > 0.5]
    if len(spoken) < 8:
        return []
    lengths = np.exp(rng.uniform(np.log(6), np.log(200), _CROPS_A_CLIP)).astype(int).clip(max=len(spoken))
    return [spoken[rng.integers(len(spoken) - length + 1) :][:length].sum(axis=0) for length in lengths]


def _comparison(rng: Generator, evidence: Floats, clips: Sequence[Clip], lines: Sequence[int]) -> VoiceCalibration:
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
        return VoiceCalibration()
    regression = LogisticRegression(C=100, fit_intercept=False, class_weight="balanced", max_iter=1000)
    regression.fit(VoiceCalibration.terms(evidence[firsts], evidence[seconds]), same)
    return VoiceCalibration(weights=regression.coef_[0].tolist())
