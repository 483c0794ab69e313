"""Sets where a model's `other` begins, from its own held-out recordings alone."""

from collections.abc import Sequence

import numpy as np
from scipy import stats

from earmark.custom.card import Novelty
from earmark_training.custom.scoring import Logits

_LOST_SHARE = 0.03
"""Of the held-out recordings that it gets right. Really new ones differ more, and lose more."""
_LOST_BEGINNINGS = 0.05
_LOG_ODDS_A_DEVIATION = 3
_LEAST_DEVIATION = 0.05
"""Of a log distance, or of a logit against their range. A few alike recordings must not make every other one new."""


def fit_novelty(windows: Logits, beginnings: Sequence[Logits]) -> Novelty:
    """Distance finds what is unlike anything taught, and weak evidence what lies between classes. They count alike."""
    signs = windows.mean(np.column_stack([windows.values.max(axis=1), windows.tails]))
    floors = _LEAST_DEVIATION * np.array([np.ptp(windows.values, axis=1).mean() + 1e-6, 1])[: signs.shape[1]]
    weights = np.array([-1, 1])[: signs.shape[1]] / np.maximum(signs.std(axis=0), floors)
    recordings, novelty = windows.pooled(), signs @ weights
    is_right, count, deviation = (
        recordings.values.argmax(axis=1) == recordings.labels,
        len(novelty),
        max(novelty.std(), 1),
    )
    # Few recordings have no such quantile, so Student's prediction interval stands beside it.
    predicted = novelty.mean() + stats.t.ppf(1 - _LOST_SHARE, max(count - 1, 1)) * deviation * (1 + 1 / count) ** 0.5
    seen = np.quantile(np.where(is_right, novelty, novelty.min()), 1 - _LOST_SHARE)
    threshold, slope = max(seen, predicted), _LOG_ODDS_A_DEVIATION / deviation
    whole = Novelty(distance=slope * weights[1:].sum(), evidence=slope * weights[0], bias=-slope * threshold)
    return _with_shortness(whole, int(np.median(windows.hops)), beginnings)


def _with_shortness(whole: Novelty, usual_hops: int, beginnings: Sequence[Logits]) -> Novelty:
    """The least allowance that lets nearly all of its own sounds' beginnings through."""
    needed: list[float] = []
    for some in beginnings:
        if (is_short := some.hops < usual_hops).any():
            outputs, hops = np.hstack([some.values, some.tails])[is_short], some.hops[is_short].astype(float)
            needed.extend(whole.of(outputs, some.values.shape[1], hops) / np.log(usual_hops / hops))
    allowance = max(0, np.quantile(needed, 1 - _LOST_BEGINNINGS)) if needed else 0
    return whole.model_copy(update={"usual_hops": usual_hops, "shortness": -float(allowance)})
