"""Fits an adapter's heads and calibration to scored windows."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.random import Generator
from scipy.optimize import minimize
from scipy.special import logsumexp
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, StratifiedGroupKFold

from earmark.common.units import Floats
from earmark.datasets.manifest import Clip
from earmark.language.candidates import are_close
from earmark.language.codes import TOKEN_CODES
from earmark.language.whisper.adapter import CANTONESE, LANGUAGE_BIAS, LENGTH_BIAS, Adapter
from earmark.models.calibration import LogitScale, softmax
from earmark_training.language.scoring import WindowScores
from earmark_training.language.traits import fit_traits

OFFERED = tuple("en es fr de it pt nl pl ro ru uk tr ar fa hi ur zh ja ko vi th id".split())  # noqa: SIM905
"""Languages that call centres offer. Trials draw their candidates from these."""

_PRIOR_REMOVED = 0.8
"""Not all of it: Whisper's favourite languages really are the commoner ones."""
_FLATTENING_ROUNDS = 20
_FEW_WINDOWS = 30
_CANDIDATE_SHARE, _TRIALS_A_WINDOW = 0.3, 4
_OUTLIERS = 0.01
"""A few crops are mislabelled or hold no word, and should not make every other posterior less confident."""
_FOLDS = 4


def calibrate(adapter: Adapter, everyone: WindowScores, unseen: WindowScores, rng: Generator) -> Adapter:
    """`unseen` is of speakers that the corrections were not learnt from."""
    bias = _PRIOR_REMOVED * _flattening(everyone.logits, is_right(everyone.clips), weights_of(everyone.clips))
    # An accent is evidence against English, and a single word sounds like English too readily.
    scale, allowance, slope = _among_candidates(unseen, bias, rng) or (adapter.card.scale, 0, 0)
    english = np.array(TOKEN_CODES) == "en"
    tensors, heads = fit_traits(everyone)
    tensors |= {LANGUAGE_BIAS: bias + allowance * english, LENGTH_BIAS: slope * english} | _cantonese(everyone)
    return Adapter(adapter.card.model_copy(update={"scale": scale, "traits": heads}), adapter.tensors | tensors)


def is_right(clips: Sequence[Clip]) -> np.ndarray:
    return np.array([[are_close(clip.language, code) for code in TOKEN_CODES] for clip in clips])


def weights_of(clips: Sequence[Clip]) -> Floats:
    """Each language of each corpus counts alike, unless it has few windows."""
    counts = Counter((clip.language, clip.set) for clip in clips)
    return np.array([1 / max(counts[clip.language, clip.set], _FEW_WINDOWS) for clip in clips])


def draw_candidates(rng: Generator, language: str) -> tuple[str, ...]:
    """Nearly every switch offers English."""
    return tuple({language: 0, "en": 0} | {code: 0 for code in OFFERED if rng.random() < _CANDIDATE_SHARE})


def _among_candidates(scored: WindowScores, bias: Floats, rng: Generator) -> tuple[LogitScale, float, float] | None:
    """The scale, English's bias and the part of it that fades with length, which best predict the candidate."""
    rows = np.flatnonzero([clip.language in OFFERED for clip in scored.clips]).repeat(_TRIALS_A_WINDOW)
    if len(rows) < _FEW_WINDOWS * _TRIALS_A_WINDOW:
        return None
    right, weights = is_right(scored.clips)[rows], weights_of(scored.clips)[rows]
    offered = right | [np.isin(TOKEN_CODES, draw_candidates(rng, scored.clips[row].language)) for row in rows]
    logits, seconds, english = scored.logits[rows] + bias, scored.seconds[rows, None], np.array(TOKEN_CODES) == "en"

    def unpack(parameters: Floats) -> tuple[LogitScale, float, float]:
        limit, half_seconds = np.exp(parameters[:2])
        return LogitScale(limit=limit, half_seconds=half_seconds), float(parameters[2]), float(parameters[3])

    def loss(parameters: Floats) -> float:
        scale, allowance, slope = unpack(parameters)
        scores = (logits + (allowance + slope / seconds) * english) * scale.after(seconds)
        likelihoods = np.exp(logsumexp(scores, axis=1, b=right) - logsumexp(scores, axis=1, b=offered))
        return float(np.average(-np.log(likelihoods + _OUTLIERS), weights=weights))

    return unpack(minimize(loss, np.zeros(4), bounds=[(-3, 3)] * 4).x)


def _cantonese(scored: WindowScores) -> dict[str, Floats]:
    """Whisper has no token for it, but its other logits differ from Mandarin's. Nothing, without several speakers."""
    rows = [row for row, clip in enumerate(scored.clips) if clip.language in ("zh", "yue")]
    is_cantonese = np.array([scored.clips[row].language == "yue" for row in rows], bool)
    speakers = np.array([scored.clips[row].speaker for row in rows])
    if min(len(set(speakers[is_cantonese])), len(set(speakers[~is_cantonese]))) < _FOLDS:
        return {}
    logits = scored.logits[rows] - scored.logits[rows].mean(axis=1, keepdims=True)
    regression, penalties = LogisticRegression(class_weight="balanced", max_iter=1000), {"C": np.logspace(-3, 0, 7)}
    search = GridSearchCV(regression, penalties, scoring="neg_log_loss", cv=StratifiedGroupKFold(_FOLDS))
    best = search.fit(logits, is_cantonese, groups=speakers).best_estimator_
    return {CANTONESE: np.append(best.coef_[0], best.intercept_)}


def _flattening(logits: Floats, right: np.ndarray, weights: Floats) -> Floats:
    """The bias that makes every language an equally likely mistake. It needs no example of a language."""
    bias, wrong = np.zeros(len(TOKEN_CODES)), weights[:, None] * ~right + 1e-9
    for _ in range(_FLATTENING_ROUNDS):
        false_alarms = np.average(softmax((logits + bias) / 2), axis=0, weights=wrong)
        bias -= np.log(false_alarms / false_alarms.mean())
    return bias - bias.mean()


def fit_scale(logits: Floats, seconds: Floats, is_right: Floats, weights: Floats) -> LogitScale | None:
    def scale(parameters: Floats) -> LogitScale:
        limit, half_seconds = np.exp(parameters)
        return LogitScale(limit=limit, half_seconds=half_seconds)

    def loss(parameters: Floats) -> float:
        likelihoods = (softmax(logits * scale(parameters).after(seconds[:, None])) * is_right).sum(axis=1)
        return float(np.average(-np.log(likelihoods + 1e-3), weights=weights))

    return scale(minimize(loss, np.zeros(2), bounds=[(-3, 3)] * 2).x) if len(logits) >= _FEW_WINDOWS else None
