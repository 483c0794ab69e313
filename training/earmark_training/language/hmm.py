"""Fits the hidden Markov model that joins a stream's windows, on monologues by held-out speakers."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from rich.progress import track
from scipy.optimize import minimize_scalar

from earmark.common.units import HOP_SAMPLES, HOPS_PER_SECOND, Floats
from earmark.language.candidates import UNSUPPORTED, Candidates, are_close
from earmark.language.codes import CODES
from earmark.language.hmm import HmmParameters, LanguageFilter
from earmark.language.schedule import Window
from earmark.language.tracker import SURE
from earmark.language.whisper.adapter import Adapter
from earmark.language.whisper.model import Whisper
from earmark.models.calibration import softmax
from earmark_training.augment import augment
from earmark_training.command import log
from earmark_training.language.calibrate import draw_candidates, weights_of
from earmark_training.language.crops import Utterance
from earmark_training.language.scoring import WindowScores

_WINDOW_HOPS, _STEP_HOPS = 30, 15
_WINDOW_SECONDS = _WINDOW_HOPS / HOPS_PER_SECOND
_SHORTEST_HOPS, _LONGEST_HOPS = 75, 400
_RUN_SECONDS = (30, 60, 120, 240, 480)
_FALSE_CHANGES_A_MINUTE, _MISSED_SHARE = 0.1, 0.1
"""These count as equally bad."""
_TRIALS_A_MONOLOGUE = 10


class Monologue(NamedTuple):
    """One speaker in one language, on one line."""

    language: str
    logits: list[Floats]
    """Of each window."""


def score_monologues(
    whisper: Whisper, spoken: Sequence[Utterance], noises: Sequence[Floats], rng: Generator
) -> list[Monologue]:
    by_voice: defaultdict[tuple[str, str], list[Floats]] = defaultdict(list)
    for clip, samples in spoken:
        if clip.speaker and clip.language in CODES:
            by_voice[clip.speaker, clip.language].append(samples)
    monologues = []
    for (_, language), parts in track(by_voice.items(), "Scoring"):
        samples = np.concatenate(parts, dtype=np.float32)[: _LONGEST_HOPS * HOP_SAMPLES]
        if len(samples) >= _SHORTEST_HOPS * HOP_SAMPLES:
            augmented = augment(rng, samples, noises, telephone_share=1, harshness=0.2)
            windows = _windows((len(augmented) // HOP_SAMPLES - _WINDOW_HOPS) // _STEP_HOPS + 1)
            logits = [whisper.raw(augmented[start * HOP_SAMPLES : end * HOP_SAMPLES])[0] for start, end, _ in windows]
            monologues.append(Monologue(language, logits))
    return monologues


def fit_hmm(adapter: Adapter, monologues: Sequence[Monologue], unseen: WindowScores, rng: Generator) -> HmmParameters:
    """The run length that best balances imagined changes of language against missed ones."""
    fitted = HmmParameters(open_scale=_open_scale(adapter, unseen))
    trials = [
        (monologue, Candidates(draw_candidates(rng, monologue.language)))
        for monologue in monologues
        for _ in range(_TRIALS_A_MONOLOGUE)
    ]
    minutes = sum(len(monologue.logits) for monologue, _ in trials) * _STEP_HOPS / HOPS_PER_SECOND / 60

    def risk(model: HmmParameters) -> float:
        rate = sum(_false_changes(adapter, *trial, model) for trial in trials) / minutes
        missed = float(np.mean([_misses_change(adapter, *trial, model) for trial in trials]))
        log.info("runs of %d s: %.2f false changes a minute, %.0f%% missed", model.run_seconds, rate, 100 * missed)
        return rate / _FALSE_CHANGES_A_MINUTE + missed / _MISSED_SHARE

    models = [fitted.model_copy(update={"run_seconds": seconds}) for seconds in _RUN_SECONDS]
    return min(models, key=risk) if monologues else fitted


def _windows(count: int) -> Iterator[Window]:
    return (Window(start, start + _WINDOW_HOPS) for start in range(0, count * _STEP_HOPS, _STEP_HOPS))


def _false_changes(adapter: Adapter, monologue: Monologue, candidates: Candidates, model: HmmParameters) -> int:
    """How often the filter becomes sure of a wrong language after the right one."""
    states, is_right = LanguageFilter(candidates), []
    for (start, end, _), logits in zip(_windows(len(monologue.logits)), monologue.logits, strict=True):
        posterior = states.observe(start, end, adapter.calibrated(logits, _WINDOW_SECONDS), model)
        if posterior.max() >= SURE:
            is_right.append(are_close(candidates.labels[posterior.argmax()], monologue.language))
    return sum(before and not after for before, after in pairwise(is_right))


def _misses_change(adapter: Adapter, monologue: Monologue, candidates: Candidates, model: HmmParameters) -> bool:
    """Whether the monologue's first window leaves the filter unsure, when it was sure of another candidate."""
    states, before = LanguageFilter(candidates), np.array(CODES) == candidates.labels[-2]
    states.observe(0, _WINDOW_HOPS, np.where(before, 0, UNSUPPORTED), model)
    posterior = states.observe(
        _WINDOW_HOPS, 2 * _WINDOW_HOPS, adapter.calibrated(monologue.logits[0], _WINDOW_SECONDS), model
    )
    return bool(posterior[candidates.labels.index(monologue.language)] < SURE)


def _open_scale(adapter: Adapter, scored: WindowScores) -> float:
    """The likeliest of all languages should be right as often as it says, also for those that Whisper lacks."""
    if not scored.clips:
        return 1
    scores = np.array([*map(adapter.calibrated, scored.logits, scored.seconds)])
    right = np.array(CODES)[scores.argmax(axis=1)] == [clip.language for clip in scored.clips]

    def loss(scale: float) -> float:
        confidence = softmax(scale * scores).max(axis=1)
        return float(np.average((confidence - right) ** 2, weights=weights_of(scored.clips)))

    return float(minimize_scalar(loss, bounds=(0.3, 1.5)).x)
