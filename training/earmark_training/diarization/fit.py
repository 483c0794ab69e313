"""The projection and the transitions by counting, and the few other parameters by a search on held-out speakers."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import compress
from typing import TypeAlias

import numpy as np
import scipy.linalg
from scipy.optimize import minimize_scalar

from earmark.common.units import Floats
from earmark.errors import EarmarkError
from earmark.evaluation.measurements.conversations import is_right
from earmark.evaluation.statistics import numbered
from earmark.speakers.diarization.clustering import TRAITS, Clustering
from earmark.speakers.diarization.model import DiarizationCard, DiarizationModel, Parameters
from earmark_training.command import log
from earmark_training.diarization.examples import Example

_DIMENSIONS, _PIECE_HOPS, _SHRINKAGE = 32, 10, 0.1
_LONGEST_PAUSE_HOPS = 6
_SEARCHED = {
    "weight": 1.25,
    "hop_precision": 1.25,
    "voice_spread": 1.4,
    "new_voice": 3,
    "merge_short": 1.2,
    "split_margin": 2,
}
"""Each with the factor that is tried."""
_LIVE_WEIGHT, _COUNT_WEIGHT = 0.5, 0.1
"""Of the updates' confusion and of a wrong number of voices, against the confusion at the end."""

Labelled: TypeAlias = tuple[Floats, np.ndarray]
"""A conversation's outputs and truth, with a row for each hop of speech."""


def fit_model(examples: Sequence[Example], description: str) -> DiarizationModel:
    card = DiarizationCard(description=description, licence="Apache-2.0", switches=_switches(examples))
    return fit_features(card, ((example.outputs, example.truth) for example in examples), _DIMENSIONS)


def fit_features(card: DiarizationCard, talks: Iterable[Labelled], dimensions: int) -> DiarizationModel:
    """Linear discriminant analysis within each conversation, so that a line or a language is never a voice."""
    noise, voices, calls = scatters(talks)
    regular = noise + _SHRINKAGE * np.diag(np.diag(noise) + 1e-9)
    projection = scipy.linalg.eigh(voices, regular)[1][:, : -dimensions - 1 : -1]
    projection /= np.sqrt(np.diag(projection.T @ noise @ projection))
    spreads = np.diag(projection.T @ voices @ projection), (calls @ projection).var(axis=0)
    return DiarizationModel(card, *(part.astype(np.float32) for part in (calls.mean(axis=0), projection, *spreads)))


def scatters(talks: Iterable[Labelled]) -> tuple[Floats, Floats, Floats]:
    """The covariances of a voice's seconds and of a conversation's voices, and each conversation's mean."""
    within, between, calls = [], [], []
    for outputs, truth in talks:
        means = []
        for voice in range(truth.max() + 1):
            own = outputs[truth == voice]
            if (count := len(own) // _PIECE_HOPS) >= 3:
                pieces = own[: count * _PIECE_HOPS].reshape(count, _PIECE_HOPS, -1).mean(axis=1, dtype=float)
                means.append(pieces.mean(axis=0))
                within.append(_deviations(pieces))
        if len(means) > 1:
            between.append(_deviations(np.array(means)))
            calls.append(np.mean(means, axis=0))
    if len(calls) < 2:
        raise EarmarkError("diarization needs more speakers of one set and language, each with 8 s of speech")
    noise, voices = (rows.T @ rows / len(rows) for rows in map(np.vstack, (within, between)))
    return noise, voices, np.array(calls)


def search(model: DiarizationModel, examples: Sequence[Example]) -> DiarizationModel:
    """One round of coordinate descent, and then the calibration."""
    # This prior is about real lines, and the search would undo it for the spliced ones.
    prior, model = model.card.parameters.crowd_margin, _with(model, "crowd_margin", 0)
    best, posteriors = _trial(model, examples)
    for name, factor in _SEARCHED.items():
        start = model
        for step in (factor, 1 / factor):
            while True:
                tried = _with(model, name, getattr(model.card.parameters, name) * step)
                loss, own = _trial(tried, examples)
                if loss >= best:
                    break
                model, best, posteriors = tried, loss, own
            if model is not start:
                break
        log.info("%s = %.3g: loss %.4f", name, getattr(model.card.parameters, name), best)

    def miscalibration(power: float) -> float:
        """Brier's score for the likeliest voice."""
        return float(np.mean([((p**power).max() / (p**power).sum() - right) ** 2 for p, right in posteriors]))

    return _with(_with(model, "crowd_margin", prior), "sharpness", minimize_scalar(miscalibration, bounds=(0.05, 1)).x)


def play(example: Example, clustering: Clustering) -> Iterator[None]:
    """It stops after each hop of speech. The speaker model's id is `speaker`."""
    rows = zip(example.speaker.astype(np.float32), example.voice.astype(np.float32), strict=True)
    for pause, (speaker, voice) in zip(np.diff(example.spoken, prepend=0) - 1, rows, strict=True):
        for _ in range(min(pause, _LONGEST_PAUSE_HOPS)):
            clustering.add({})
        clustering.add({"speaker": speaker, TRAITS: voice})
        yield


def _deviations(rows: Floats) -> Floats:
    """Scaled so that their mean square has no bias."""
    return (rows - rows.mean(axis=0)) * np.sqrt(len(rows) / (len(rows) - 1))


def _switches(examples: Sequence[Example]) -> list[float]:
    changes, cases = np.ones(_LONGEST_PAUSE_HOPS + 1), np.full(_LONGEST_PAUSE_HOPS + 1, 2.0)
    for example in examples:
        known = np.flatnonzero(example.truth >= 0)
        pauses = np.minimum(np.diff(example.spoken[known]) - np.diff(known), _LONGEST_PAUSE_HOPS)
        np.add.at(cases, pauses, 1)
        np.add.at(changes, pauses, np.diff(example.truth[known]) != 0)
    return (changes / cases).round(4).tolist()


def _with(model: DiarizationModel, name: str, value: float) -> DiarizationModel:
    parameters = Parameters(**model.card.parameters.model_dump() | {name: float(f"{value:.3g}")})
    return replace(model, card=model.card.model_copy(update={"parameters": parameters}))


def _trial(model: DiarizationModel, examples: Sequence[Example]) -> tuple[float, list[tuple[Floats, bool]]]:
    """The loss, and each update's posterior with whether its likeliest voice was right."""
    losses: list[float] = []
    posteriors: list[tuple[Floats, bool]] = []
    for example in examples:
        clustering, live, beliefs = Clustering(model, "speaker", ("speaker", model.merging)), [], []
        for _ in play(example, clustering):
            live.append(latest.clusters[0] if (latest := clustering.latest) else None)
            beliefs.append(clustering.posterior)
        runs, final = clustering.finish(), np.zeros(len(live), int)
        owners = [voice.clusters[0] if (voice := clustering.voice_of(cluster)) else cluster for _, cluster in runs]
        for (start, _), number in zip(runs, numbered(owners), strict=True):
            final[start:] = number
        is_known, first = example.truth >= 0, next(filter(None, live), None)
        at_end, meanwhile = (
            is_right(said[is_known], example.truth[is_known]) for said in (final, numbered([c or first for c in live]))
        )
        is_miscounted = len(clustering.voices) != len(set(example.truth[is_known].tolist()))
        losses.append(1 - at_end.mean() + _LIVE_WEIGHT * (1 - meanwhile.mean()) + _COUNT_WEIGHT * is_miscounted)
        posteriors += zip(compress(beliefs, is_known), meanwhile.tolist(), strict=True)
    return float(np.mean(losses)), posteriors
