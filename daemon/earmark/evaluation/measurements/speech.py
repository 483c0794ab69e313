"""Speech against everything else, hop by hop."""

from collections.abc import Callable, Sequence

import numpy as np

from earmark.common.units import HOPS_PER_SECOND, Floats
from earmark.datasets.manifest import Clip
from earmark.evaluation import lines
from earmark.evaluation.answers import speakers
from earmark.evaluation.findings import Figure, Finding
from earmark.evaluation.statistics import estimate, f1
from earmark.evaluation.trials import Trials, need
from earmark.events import Update


def detection(trials: Trials) -> Finding:
    def speech(audio: lines.Audio) -> Floats:
        return np.array([event.speech for event in trials.events(audio) if isinstance(event, Update)])

    return Finding(
        title="Speech detection",
        method="Each 100 ms of the clips that have an RTTM file beside them, and of the other sounds, by telephone.",
        figures={"F1": score(trials, speech)},
    )


def score(trials: Trials, detector: Callable[[lines.Audio], Floats]) -> Figure:
    """`detector` gives each hop's probability of speech."""
    annotated = trials.choose(lambda clip: clip.path.with_suffix(".rttm").exists())
    need(annotated, "an RTTM file beside a recording")
    clips = [*annotated, *trials.choose(lambda clip: not clip.is_speech and clip.label)]
    said = trials.each(lambda clip: detector(trials.audio(clip, lines.telephone)) > 0.5, clips)
    true = [_reference(clip, len(hops)) for clip, hops in zip(clips, said, strict=True)]
    owners: Sequence[str] = np.repeat(speakers(clips), list(map(len, said))).tolist()
    all_said, all_true = np.concatenate(said, dtype=float), np.concatenate(true, dtype=float)
    return estimate(lambda weights: f1(all_said, all_true, weights), owners)


def _reference(clip: Clip, hops: int) -> Floats:
    if not clip.is_speech:
        return np.zeros(hops, bool)
    starts, lengths = np.loadtxt(clip.path.with_suffix(".rttm"), usecols=(3, 4), ndmin=2).T
    times = clip.onset + (np.arange(hops)[:, None] + 0.5) / HOPS_PER_SECOND
    return ((starts <= times) & (times < starts + lengths)).any(axis=1)
