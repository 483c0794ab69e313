"""Fits an adapter's heads and calibration to a survey."""

from collections import Counter
from collections.abc import Collection

import numpy as np
from scipy.optimize import minimize

from earmark.language.adapter import LANGUAGE_BIAS, Adapter
from earmark.language.candidates import are_close
from earmark.language.codes import CODES
from earmark.probability import Trust, softmax
from earmark.units import Floats
from earmark_training.language.survey import Survey
from earmark_training.language.traits import fit_traits

_PRIOR_REMOVED = 0.6
"""Not all of it: Whisper's favourite languages really are the commoner ones."""
_ENGLISH_ALLOWANCE = 0.4
"""English is spoken in every accent, and an accent is evidence for its own language."""
_FLATTENING_ROUNDS = 20
_FEW_LOOKS = 30


def calibrate(adapter: Adapter, survey: Survey, held_out: Collection[str]) -> Adapter:
    """`held_out` are the speakers that the corrections were not learnt from."""
    counts = Counter(clip.language for clip in survey.clips)
    weights = np.array([1 / max(counts[clip.language], _FEW_LOOKS) for clip in survey.clips])
    is_right = np.array([[are_close(clip.language, code) for code in CODES] for clip in survey.clips])
    bias = _PRIOR_REMOVED * _flattening(survey.logits, is_right, weights)
    bias[CODES.index("en")] += _ENGLISH_ALLOWANCE

    unseen = np.array([clip.speaker in held_out for clip in survey.clips]) & is_right.any(axis=1)
    trust = fit_trust(survey.logits[unseen] + bias, survey.seconds[unseen], is_right[unseen], weights[unseen])
    tensors, heads = fit_traits(survey)
    card = adapter.card.model_copy(update={"trust": trust or adapter.card.trust, "traits": heads})
    return Adapter(card, adapter.tensors | tensors | {LANGUAGE_BIAS: bias})


def _flattening(logits: Floats, is_right: np.ndarray, weights: Floats) -> Floats:
    """The bias that makes every language an equally likely mistake. It needs no example of a language."""
    bias, wrong = np.zeros(len(CODES)), weights[:, None] * ~is_right + 1e-9
    for _ in range(_FLATTENING_ROUNDS):
        false_alarms = np.average(softmax((logits + bias) / 2), axis=0, weights=wrong)
        bias -= np.log(false_alarms / false_alarms.mean())
    return bias - bias.mean()


def fit_trust(logits: Floats, seconds: Floats, is_right: Floats, weights: Floats) -> Trust | None:
    def trust(parameters: Floats) -> Trust:
        limit, half_seconds = np.exp(parameters)
        return Trust(limit=limit, half_seconds=half_seconds)

    def loss(parameters: Floats) -> float:
        likelihoods = (softmax(logits * trust(parameters).after(seconds[:, None])) * is_right).sum(axis=1)
        return float(np.average(-np.log(likelihoods + 1e-3), weights=weights))

    return trust(minimize(loss, np.zeros(2), bounds=[(-3, 3)] * 2).x) if len(logits) >= _FEW_LOOKS else None
