"""Fits the hidden Markov model that joins a stream's looks, on talks by speakers whom the adapter never heard."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from rich.progress import track
from scipy.optimize import minimize_scalar

from earmark.language.adapter import Adapter
from earmark.language.candidates import Candidates, are_close
from earmark.language.codes import CODES
from earmark.language.hmm import HmmParameters, LanguageFilter
from earmark.language.schedule import Window
from earmark.language.tracker import SURE
from earmark.language.whisper import Whisper
from earmark.probability import softmax
from earmark.units import HOP_SAMPLES, HOPS_PER_SECOND, RATE, Floats
from earmark_training.augment import augment
from earmark_training.command import log
from earmark_training.language.calibrate import draw_candidates, weights_of
from earmark_training.language.crops import Utterance
from earmark_training.language.survey import Survey

_WINDOW_HOPS, _STEP_HOPS = 30, 15
_SHORTEST_HOPS, _LONGEST_HOPS = 75, 400
_RUN_SECONDS = (15, 30, 60, 120, 240, 480)
_FALSE_CHANGES_A_MINUTE = 0.1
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
    """The shortest run, and so the quickest to follow a change, that imagines few enough."""
    fitted = HmmParameters(open_scale=_open_scale(adapter, unseen))
    trials = [(talk, Candidates(draw_candidates(rng, talk.language))) for talk in talks for _ in range(_TRIALS_A_TALK)]
    minutes = sum(len(talk.logits) for talk, _ in trials) * _STEP_HOPS / HOPS_PER_SECOND / 60

    def excess(model: HmmParameters) -> float:
        rate = sum(_false_changes(adapter, *trial, model) for trial in trials) / minutes
        log.info("runs of %d s: %.2f false changes in 10 minutes", model.run_seconds, 10 * rate)
        return max(0, rate - _FALSE_CHANGES_A_MINUTE)

    models = [fitted.model_copy(update={"run_seconds": seconds}) for seconds in _RUN_SECONDS]
    return min(models, key=excess) if talks else fitted


def _windows(count: int) -> Iterator[Window]:
    return (Window(start, start + _WINDOW_HOPS) for start in range(0, count * _STEP_HOPS, _STEP_HOPS))


def _false_changes(adapter: Adapter, talk: Talk, candidates: Candidates, model: HmmParameters) -> int:
    """How often the likeliest language stops being the right one, after the filter was sure of that."""
    states, was_sure, changes = LanguageFilter(candidates), False, 0
    for (start, end, _), logits in zip(_windows(len(talk.logits)), talk.logits, strict=True):
        belief = states.observe(start, end, adapter.calibrated(logits, _WINDOW_HOPS * HOP_SAMPLES / RATE), model)
        is_right = are_close(candidates.labels[belief.argmax()], talk.language)
        changes += was_sure and not is_right
        was_sure = is_right and (was_sure or bool(belief.max() >= SURE))
    return changes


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
