"""Fits the hidden Markov model that joins a stream's looks, on talks by speakers whom the adapter never heard."""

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
from earmark_training.language.survey import Survey

_WINDOW_HOPS, _STEP_HOPS = 30, 15
_WINDOW_SECONDS = _WINDOW_HOPS / HOPS_PER_SECOND
_SHORTEST_HOPS, _LONGEST_HOPS = 75, 400
_RUN_SECONDS = (30, 60, 120, 240, 480)
_FALSE_CHANGES_A_MINUTE, _MISSED_SHARE = 0.1, 0.1
"""These count as equally bad."""
_TRIALS_A_TALK = 10


class Talk(NamedTuple):
    """One speaker in one language, on one line."""

    language: str
    logits: list[Floats]
    """Of each window."""


def look_at_talks(
    whisper: Whisper, spoken: Sequence[Utterance], noises: Sequence[Floats], rng: Generator
) -> list[Talk]:
    by_voice: defaultdict[tuple[str, str], list[Floats]] = defaultdict(list)
    for clip, samples in spoken:
        if clip.speaker and clip.language in CODES:
            by_voice[clip.speaker, clip.language].append(samples)
    talks = []
    for (_, language), parts in track(by_voice.items(), "Listening"):
        samples = np.concatenate(parts, dtype=np.float32)[: _LONGEST_HOPS * HOP_SAMPLES]
        if len(samples) >= _SHORTEST_HOPS * HOP_SAMPLES:
            heard = augment(rng, samples, noises, telephone_share=1, harshness=0.2)
            windows = _windows((len(heard) // HOP_SAMPLES - _WINDOW_HOPS) // _STEP_HOPS + 1)
            looks = [whisper.raw(heard[start * HOP_SAMPLES : end * HOP_SAMPLES])[0] for start, end, _ in windows]
            talks.append(Talk(language, looks))
    return talks


def fit_hmm(adapter: Adapter, talks: Sequence[Talk], unseen: Survey, rng: Generator) -> HmmParameters:
    """The run length that best balances imagined changes of language against missed ones."""
    fitted = HmmParameters(open_scale=_open_scale(adapter, unseen))
    trials = [(talk, Candidates(draw_candidates(rng, talk.language))) for talk in talks for _ in range(_TRIALS_A_TALK)]
    minutes = sum(len(talk.logits) for talk, _ in trials) * _STEP_HOPS / HOPS_PER_SECOND / 60

    def risk(model: HmmParameters) -> float:
        rate = sum(_false_changes(adapter, *trial, model) for trial in trials) / minutes
        missed = float(np.mean([_misses_change(adapter, *trial, model) for trial in trials]))
        log.info("runs of %d s: %.2f false changes a minute, %.0f%% missed", model.run_seconds, rate, 100 * missed)
        return rate / _FALSE_CHANGES_A_MINUTE + missed / _MISSED_SHARE

    models = [fitted.model_copy(update={"run_seconds": seconds}) for seconds in _RUN_SECONDS]
    return min(models, key=risk) if talks else fitted


def _windows(count: int) -> Iterator[Window]:
    return (Window(start, start + _WINDOW_HOPS) for start in range(0, count * _STEP_HOPS, _STEP_HOPS))


def _false_changes(adapter: Adapter, talk: Talk, candidates: Candidates, model: HmmParameters) -> int:
    """How often the filter becomes sure of a wrong language after the right one."""
    states, is_right = LanguageFilter(candidates), []
    for (start, end, _), logits in zip(_windows(len(talk.logits)), talk.logits, strict=True):
        belief = states.observe(start, end, adapter.calibrated(logits, _WINDOW_SECONDS), model)
        if belief.max() >= SURE:
            is_right.append(are_close(candidates.labels[belief.argmax()], talk.language))
    return sum(before and not after for before, after in pairwise(is_right))


def _misses_change(adapter: Adapter, talk: Talk, candidates: Candidates, model: HmmParameters) -> bool:
    """Whether the talk's first window leaves the filter unsure, when it was sure of another candidate."""
    states, before = LanguageFilter(candidates), np.array(CODES) == candidates.labels[-2]
    states.observe(0, _WINDOW_HOPS, np.where(before, 0, UNSUPPORTED), model)
    belief = states.observe(_WINDOW_HOPS, 2 * _WINDOW_HOPS, adapter.calibrated(talk.logits[0], _WINDOW_SECONDS), model)
    return bool(belief[candidates.labels.index(talk.language)] < SURE)


def _open_scale(adapter: Adapter, survey: Survey) -> float:
    """The likeliest of all languages should be right as often as it says, also for those that Whisper lacks."""
    if not survey.clips:
        return 1
    scores = np.array([*map(adapter.calibrated, survey.logits, survey.seconds)])
    right = np.array(CODES)[scores.argmax(axis=1)] == [clip.language for clip in survey.clips]

    def loss(scale: float) -> float:
        confidence = softmax(scale * scores).max(axis=1)
        return float(np.average((confidence - right) ** 2, weights=weights_of(survey.clips)))

    return float(minimize_scalar(loss, bounds=(0.3, 1.5)).x)
