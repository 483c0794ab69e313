"""Who speaks when, in conversations that are spliced from single speakers."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import islice, permutations
from typing import NamedTuple

import numpy as np

from earmark.audio.simulation import TELEPHONE_RATE
from earmark.common.units import HOPS_PER_SECOND, Floats
from earmark.datasets.manifest import Clip
from earmark.engine.loaders import OptionalModels
from earmark.evaluation import lines
from earmark.evaluation.answers import speakers
from earmark.evaluation.conversations import (
    LEAST_SECONDS,
    Conversation,
    Voice,
    parties,
    peer_voices,
    spliced_conversation,
)
from earmark.evaluation.findings import Figure, Finding
from earmark.evaluation.measurements.speakers import SETS
from earmark.evaluation.statistics import calibration_error, estimate, numbered, share
from earmark.evaluation.trials import Trials, need
from earmark.evaluation.voices import Diarized, diarize, empty_registry
from earmark.events import Update

_SETS, _EXPRESSIVE_SETS = (*SETS, "accents"), ("arabic-drama", "urdu-talkshows")
_SETS_OF_SEVERAL_RECORDINGS = (*SETS, "hindi-read")
_SIZES = {1: 50, 2: 50, 3: 30, 4: 30}
"""How many conversations of each kind there are at most, by their number of voices."""
_METHOD = (
    "Peers of one set and language, in one room and on one telephone line: turns of 1–6 s, short remarks, overlaps and "
    "pauses. Confusion is the share of one-voice speech that gets another's label, under the best pairing of labels."
)


class _Outcome(NamedTuple):
    clip: Clip
    is_counted: bool
    confusion: float
    live_confusion: float
    confidence: Floats
    is_right: Floats
    """For each update during one voice's speech."""


def two_parties(trials: Trials) -> Finding:
    kinds = _pairs(trials, as_recordings=False)
    everything = need([one for some in kinds.values() for one in some], f"two speakers with {LEAST_SECONDS} s each")
    figures = {}
    for kind, outcomes in kinds.items():
        if outcomes:
            figures[f"{kind}: confusion"] = _mean(outcomes, lambda one: one.confusion)
            figures[f"{kind}: in the updates"] = _mean(outcomes, lambda one: one.live_confusion)
    figures["two voices are found"] = _mean(everything, lambda one: one.is_counted)
    confidence, is_right = (np.concatenate(column) for column in [*zip(*everything, strict=True)][-2:])
    owners = np.repeat(np.arange(len(everything)), [len(one.is_right) for one in everything]).tolist()
    figures["calibration error"] = estimate(partial(calibration_error, confidence, is_right), owners, unit="")
    return Finding(title="Conversations: two parties", method=_METHOD, figures=figures)


def counting(trials: Trials) -> Finding:
    kinds = {f"{size} voice{'s' * (size > 1)}": _play(trials, size) for size in _SIZES}
    need(kinds["1 voice"], f"a `speaker` with {LEAST_SECONDS} s")
    kinds["1 acted or excited voice"] = _play(trials, 1, sets=_EXPRESSIVE_SETS) if trials.is_standard else []
    return Finding(title="Conversations: how many voices", method=_METHOD, figures=_figures(kinds))


def recordings(trials: Trials) -> Finding:
    """One voice is measured in each collection, since its recordings differ more in some."""
    play, pairs = partial(_play, trials, as_recordings=True), _pairs(trials, as_recordings=True)
    kinds = pairs | {"2 voices": [one for some in pairs.values() for one in some]}
    kinds |= {f"{size} voices": play(size) for size in _SIZES if size > 2}
    if trials.is_standard:
        kinds |= {f"1 voice, {name}": play(1, sets=[name]) for name in _SETS_OF_SEVERAL_RECORDINGS}
        kinds["1 acted or excited voice"] = play(1, sets=_EXPRESSIVE_SETS)
    else:
        kinds["1 voice"] = play(1)
    need([*filter(None, kinds.values())], f"a `speaker` with {LEAST_SECONDS} s")
    has_whisper = OptionalModels(trials.settings).second_pass()
    title = f"Conversations: as recordings, {'with' if has_whisper else 'without'} Whisper-small"
    return Finding(title=title, method=_METHOD, figures=_figures(kinds))


def _figures(kinds: Mapping[str, Sequence[_Outcome]]) -> dict[str, Figure]:
    figures = {}
    for kind, outcomes in kinds.items():
        if outcomes:
            figures[f"{kind}: counted"] = _mean(outcomes, lambda one: one.is_counted)
            figures[f"{kind}: confusion"] = _mean(outcomes, lambda one: one.confusion)
    return figures


def _pairs(trials: Trials, *, as_recordings: bool) -> dict[str, list[_Outcome]]:
    def play(fit: Callable[[set[str | None]], bool]) -> list[_Outcome]:
        return _play(trials, 2, lambda voices: fit({voice[0].gender for voice in voices}), as_recordings=as_recordings)

    return {
        "a man and a woman": play(lambda genders: genders == {"female", "male"}),
        "the same gender": play(lambda genders: genders in ({"female"}, {"male"})),
        "gender unknown": [] if trials.is_standard else play(lambda genders: None in genders),
    }


def _play(
    trials: Trials,
    size: int,
    fit: Callable[[Sequence[Voice]], bool] = lambda _: True,
    sets: Sequence[str] = _SETS,
    *,
    as_recordings: bool = False,
) -> list[_Outcome]:
    rng, clips = np.random.default_rng(size), [c for c in trials.clips if c.set in sets or not trials.is_standard]
    chosen = islice(parties(rng, peer_voices(clips, trials.length), size, fit), min(_SIZES[size], trials.most or 99))
    talks = [spliced_conversation(rng, voices, trials.samples) for voices in chosen]
    with empty_registry(trials) as registry:
        audios = [lines.Audio(talk.samples, TELEPHONE_RATE) for talk in talks]
        results = diarize(trials, registry, audios, as_recordings=as_recordings)
    return [*filter(None, map(_outcome, talks, results))]


def _outcome(talk: Conversation, result: Diarized) -> _Outcome | None:
    updates = [event for event in result.events if isinstance(event, Update)]
    active, times = talk.activity(len(updates)), (np.arange(len(updates)) + 0.5) / HOPS_PER_SECOND
    truth, said = np.where(active.sum(axis=1) == 1, active.argmax(axis=1), -1), np.full(len(updates), "", object)
    for segment in result.end.segments:
        said[(segment.start <= times) & (times < segment.end)] = segment.speaker
    live = [
        (answer.top, answer.probs[answer.top], voice)
        for update, voice in zip(updates, truth.tolist(), strict=True)
        if voice >= 0 and update.speech > 0.5 and (answer := update.results["speaker"])
    ]
    if not (live and (scored := (truth >= 0) & (said != "")).any()):
        return None
    tops, confidence, voices = map(np.array, zip(*live, strict=True))
    at_end, meanwhile = is_right(said[scored], truth[scored]), is_right(tops, voices)
    is_counted = len({segment.speaker for segment in result.end.segments}) == active.any(axis=0).sum()
    return _Outcome(talk.voices[0][0], is_counted, 1 - at_end.mean(), 1 - meanwhile.mean(), confidence, meanwhile)


def is_right(labels: np.ndarray, voices: np.ndarray) -> Floats:
    """For each pair of a label and a true voice's number: 1 if the best pairing of the two kinds pairs them."""
    numbers, size = numbered(labels.tolist()), int(voices.max()) + 1
    counts = np.zeros((max(numbers.max() + 1, size), size))
    np.add.at(counts, (numbers, voices), 1)
    likely = np.unique(np.argsort(-counts, axis=0)[:size]).tolist()
    best = max(permutations(likely, size), key=lambda own: counts[own, range(size)].sum())
    return (np.array(best)[voices] == numbers).astype(float)


def _mean(outcomes: Sequence[_Outcome], figure: Callable[[_Outcome], float]) -> Figure:
    return share([*map(figure, outcomes)], speakers(outcome.clip for outcome in outcomes))
