"""Telling voices apart."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations, pairwise

import numpy as np

from earmark.audio.resample import resample
from earmark.evaluation import lines
from earmark.evaluation.answers import Answer, calibration_error
from earmark.evaluation.findings import Figure, Finding
from earmark.evaluation.statistics import equal_error_rate, estimate, share
from earmark.evaluation.trials import Trials, need
from earmark.events import End, Update
from earmark.manifest import Clip
from earmark.units import HOP_SAMPLES, RATE, Floats
from earmark.voice.model import Comparison

_SETS = ("commonvoice", "speechocean", "korean-talks", "librispeech")
_CLIPS_A_SPEAKER = 4
_SECONDS = 3
_TURN_SECONDS = 6
_MOST_TALKS = 40


def verification(trials: Trials) -> Finding:
    groups = _peer_groups(trials)
    clips = [clip for group in groups for clip in group]
    row = {clip: number for number, clip in enumerate(clips)}
    pairs = [pair for group in groups for pair in combinations(group, 2)]
    same = np.array([one.speaker == other.speaker for one, other in pairs], float)
    firsts, seconds = np.array([(row[one], row[other]) for one, other in pairs]).T

    def evidence(line: lines.Line) -> Floats:
        return np.array(trials.each(lambda clip: _evidence(trials, trials.audio(clip, line, _SECONDS)), clips))

    def error_rate(first: Floats, second: Floats) -> Figure:
        cosines = Comparison.terms(first[firsts], second[seconds])[:, 0]
        return estimate(lambda weights: equal_error_rate(cosines, same, weights), [one.speaker for one, _ in pairs])

    wide, narrow = evidence(lines.wideband), evidence(lines.telephone)
    return Finding(
        title="Speakers: equal error rate",
        method=f"{_SECONDS} s against {_SECONDS} s, with impostors from the same set and language.",
        figures={
            "wideband": error_rate(wide, wide),
            "telephone": error_rate(narrow, narrow),
            "mixed": error_rate(wide, narrow),
        },
    )


def turns(trials: Trials) -> Finding:
    talks: list[tuple[list[Clip], list[Clip]]] = []
    for group in _peer_groups(trials):
        by_speaker = defaultdict(list)
        for clip in group:
            by_speaker[clip.speaker].append(clip)
        talks += list(pairwise(clips for clips in by_speaker.values() if len(clips) == _CLIPS_A_SPEAKER))
    talks = sorted(talks, key=lambda talk: trials.clips.index(talk[0][-1]))[:_MOST_TALKS]

    def listen(talk: tuple[list[Clip], list[Clip]]) -> tuple[list[str], list[Answer]]:
        first, second = talk
        parts = [np.concatenate([*map(trials.samples, clips)]) for clips in (first[:2], second, first[2:])]
        parts = [part[: _TURN_SECONDS * RATE] * (0.05 / (part.std() + 1e-9)) for part in parts]
        start, stop = np.cumsum([len(part) / RATE for part in parts[:2]])
        *events, end = trials.events(lines.telephone(np.concatenate(parts)))
        assert isinstance(end, End)
        order = [segment.speaker for segment in end.segments]
        answers = [
            Answer.of(first[0], f"unknown-{1 + int(start < event.time <= stop)}", event.results["speaker"])
            for event in events
            if isinstance(event, Update) and event.speech > 0.5 and event.results["speaker"]
        ]
        return [name for before, name in pairwise(["", *order]) if name != before], answers

    orders, answers = zip(*trials.each(listen, need(talks, "four clips each from two named speakers")), strict=True)
    expected = ["unknown-1", "unknown-2", "unknown-1"]
    return Finding(
        title="Speakers: turns",
        method=f"Two speakers of one set and language, A–B–A in turns of up to {_TURN_SECONDS} s, by telephone.",
        figures={
            "exactly A–B–A": share([order == expected for order in orders], [a[0].speaker for a, _ in talks]),
            "calibration error": calibration_error([a for some in answers for a in some], by_class=False),
        },
    )


def _peer_groups(trials: Trials) -> Sequence[list[Clip]]:
    """Clips of one set and language, in so far as they hold both targets and impostors."""
    groups = defaultdict(list)
    for clip in trials.choose(lambda clip: clip.is_speech and clip.speaker, sets=_SETS, most=_CLIPS_A_SPEAKER):
        groups[clip.set, clip.language].append(clip)
    usable = [group for group in groups.values() if 1 < len({clip.speaker for clip in group}) < len(group)]
    return need(usable, "a `speaker` column, with two or more speakers who have several clips")


def _evidence(trials: Trials, audio: lines.Audio) -> Floats:
    samples = resample(audio.samples, audio.rate, RATE)
    hops = samples[None, : len(samples) // HOP_SAMPLES * HOP_SAMPLES]
    return trials.voice_model.hear(hops, [trials.voice_model.new_state()])[1][0].sum(axis=0)
