"""Following who speaks when."""

from collections.abc import Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np

from earmark.audio.files import read
from earmark.common.units import RATE, Floats
from earmark.datasets.manifest import Clip
from earmark.evaluation import lines
from earmark.evaluation.answers import Prediction, calibration_error, speakers
from earmark.evaluation.findings import Figure, Finding
from earmark.evaluation.measurements.speakers import CLIPS_A_SPEAKER, by_speaker, peer_groups
from earmark.evaluation.statistics import estimate, median, share
from earmark.evaluation.trials import NotMeasurableError, Trials, need
from earmark.evaluation.voices import Diarized, diarize, empty_registry
from earmark.events import Turn, Update

_TURN_SECONDS = 6
_MOST_TALKS = 100
_ORDER = ["unknown-1", "unknown-2", "unknown-1"]
_PROMPT_SECONDS = 1.5
_MONOLOGUE_SECONDS, _MOST_MONOLOGUES = 9, 100


class _Talk(NamedTuple):
    clip: Clip
    audio: lines.Audio
    edges: list[float]
    """When the second and the third turn begin, and when the third ends."""


def spliced(trials: Trials) -> Finding:
    pairs: list[tuple[list[Clip], list[Clip]]] = []
    for group in peer_groups(trials):
        pairs += pairwise(clips for clips in by_speaker(group).values() if len(clips) == CLIPS_A_SPEAKER)
    pairs = sorted(pairs, key=lambda pair: trials.clips.index(pair[0][-1]))[:_MOST_TALKS]
    talks = [_splice(trials, *pair) for pair in need(pairs, "four clips each from two named speakers")]
    with empty_registry(trials) as registry:
        results = diarize(trials, registry, [talk.audio for talk in talks])

    orders = [[name for name, _ in groupby(s.speaker for s in result.end.segments)] for result in results]
    shown, confirmed = np.hstack([*map(_delays, talks, results)])
    answers = [
        Prediction.of(talk.clip, _ORDER[np.searchsorted(talk.edges[:2], event.time)], event.results["speaker"])
        for talk, result in zip(talks, results, strict=True)
        for event in result.events
        if isinstance(event, Update) and event.speech > 0.5 and event.results["speaker"]
    ]
    by_change = [talk.clip.speaker for talk in talks for _ in _ORDER[1:]]
    return Finding(
        title="Speakers: turns",
        method=f"Two speakers of one set and language, spliced A–B–A in turns of up to {_TURN_SECONDS} s, by "
        "telephone. A change that is missed counts as taking its whole turn.",
        figures={
            "exactly A–B–A": share([order == _ORDER for order in orders], [talk.clip.speaker for talk in talks]),
            "median delay of the updates": median(shown, by_change, " s"),
            f"changes shown within {_PROMPT_SECONDS} s": share(shown <= _PROMPT_SECONDS, by_change),
            "median delay of the turn event": median(confirmed, by_change, " s"),
            "calibration error": calibration_error(answers, by_class=False),
        },
    )


def imagined(trials: Trials) -> Finding:
    clips = trials.choose(lambda c: c.is_speech and c.speaker, sets=["accents"], seconds=_MONOLOGUE_SECONDS, most=1)
    clips = list(need(clips[:_MOST_MONOLOGUES], f"clips of one named speaker that last {_MONOLOGUE_SECONDS} s"))
    with empty_registry(trials) as registry:
        results = diarize(trials, registry, [trials.audio(clip, lines.telephone) for clip in clips])
    turns = np.array([sum(isinstance(event, Turn) for event in result.events) for result in results])
    minutes = np.array([result.end.time / 60 for result in results])
    return Finding(
        title="Speakers: one voice",
        method="One person reading, by telephone. Any turn is a false one.",
        figures={
            "heard as one voice": share([len(result.voices) == 1 for result in results], speakers(clips)),
            "false turns a minute": _ratio(turns, minutes, clips, unit=""),
        },
    )


def meetings(trials: Trials) -> Finding:
    clips = [clip for clip in trials.clips if clip.path.with_suffix(".rttm").exists()]
    need(clips, "recordings with an .rttm file of the same name beside them")
    try:
        from pyannote.core import Annotation, Segment, Timeline
        from pyannote.database.util import load_rttm
        from pyannote.metrics.diarization import DiarizationErrorRate
    except ImportError:
        raise NotMeasurableError("needs `pip install pyannote.metrics`") from None
    trials.used.update(clips)
    with empty_registry(trials) as registry:
        wide, narrow = (
            diarize(trials, registry, [line(read(clip.path)) for clip in clips], as_recordings=True)
            for line in (lines.wideband, lines.telephone)
        )

    errors, pairs = [], []
    for clip, result, by_telephone in zip(clips, wide, narrow, strict=True):
        said = Annotation()
        for segment in result.end.segments:
            said[Segment(segment.start, segment.end)] = segment.speaker
        references = load_rttm(clip.path.with_suffix(".rttm"))  # type: ignore[no-untyped-call]
        truth = next(iter(references.values()), Annotation())
        errors.append(DiarizationErrorRate()(truth, said, uem=Timeline([Segment(0, result.end.time)]), detailed=True))
        if len(truth.labels()) == 2:
            pairs.append([len({one.speaker for one in own.end.segments}) == 2 for own in (result, by_telephone)])

    def column(*kinds: str) -> np.ndarray:
        return np.array([sum(error[kind] for kind in kinds) for error in errors])

    kinds = ("confusion", "missed detection", "false alarm")
    parts, total = {"diarization error": column(*kinds)} | {kind: column(kind) for kind in kinds}, column("total")
    counted = {
        f"two people as two voices, {line}": share(is_counted, [*range(len(pairs))])
        for line, is_counted in zip(("wideband", "telephone"), zip(*pairs, strict=True), strict=False)
    }
    return Finding(
        title="Speakers: meetings",
        method="As recordings, against the reference, by pyannote.metrics, with no collar and with overlaps scored.",
        figures={name: _ratio(part, total, clips) for name, part in parts.items()} | counted,
    )


def _ratio(part: Floats, total: Floats, clips: Sequence[Clip], unit: str = "%") -> Figure:
    return estimate(lambda weights: float(weights @ part / (weights @ total)), speakers(clips), unit)


def _splice(trials: Trials, first: Sequence[Clip], second: Sequence[Clip]) -> _Talk:
    parts = [np.concatenate([*map(trials.samples, clips)]) for clips in (first[:2], second, first[2:])]
    parts = [part[: _TURN_SECONDS * RATE] * (0.05 / (part.std() + 1e-9)) for part in parts]
    edges = np.cumsum([len(part) / RATE for part in parts]).tolist()
    return _Talk(first[0], lines.telephone(np.concatenate(parts)), edges)


def _delays(talk: _Talk, result: Diarized) -> Floats:
    """For each change, how long it took to lead the updates, and how long to bring a `turn`."""
    delays = []
    for name, (start, stop) in zip(_ORDER[1:], pairwise(talk.edges), strict=True):
        during = [event for event in result.events if start < event.time <= stop]
        shown = (e for e in during if isinstance(e, Update) and (who := e.results["speaker"]) and who.top == name)
        turns = (event for event in during if isinstance(event, Turn))
        delays.append([next((event.time for event in events), stop) - start for events in (shown, turns)])
    return np.array(delays).T
