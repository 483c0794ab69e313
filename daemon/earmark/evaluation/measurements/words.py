"""Requests for a language."""

from collections.abc import Sequence

import numpy as np

from earmark.common.units import RATE
from earmark.datasets.manifest import Clip
from earmark.evaluation import lines
from earmark.evaluation.answers import speakers
from earmark.evaluation.findings import Figure, Finding
from earmark.evaluation.statistics import share
from earmark.evaluation.trials import LANGUAGE_SETS, Trials, need
from earmark.events import OTHER, Decision
from earmark.words.requests import stand_in

_PAUSE_SECONDS = 3
_SENTENCE_SECONDS, _MOST_SENTENCES = 8, 80
_FEW_SPEAKERS = 6


def requests(trials: Trials) -> Finding:
    asking = trials.choose(lambda clip: clip.request, seconds=0)
    ordinary = trials.choose(
        lambda clip: not clip.request and clip.language and (trials.candidate_of(clip) or OTHER),
        sets=LANGUAGE_SETS,
        seconds=0,
        most=_MOST_SENTENCES if trials.is_standard else None,
    )
    need([*asking, *ordinary], "a `request` or a `language`")

    def decisions(clip: Clip) -> list[Decision]:
        samples = np.pad(trials.samples(clip)[: _SENTENCE_SECONDS * RATE], (RATE // 2, _PAUSE_SECONDS * RATE))
        return [event for event in trials.events(lines.telephone(samples)) if isinstance(event, Decision)]

    figures: dict[str, Figure] = {}
    if asking:
        figures |= _request_figures(asking, [own[0] for own in trials.each(decisions, asking)], trials.candidates)
    if ordinary:
        taken = [any(one.reason == "asked" for one in own) for own in trials.each(decisions, ordinary)]
        figures["other speech taken for a request"] = share(taken, speakers(ordinary))
    return Finding(
        title="Requests",
        method="By telephone. A request counts by its first decision, and by the `guess` if it is for no candidate.",
        figures=figures,
    )


def _request_figures(clips: Sequence[Clip], firsts: Sequence[Decision], candidates: Sequence[str]) -> dict[str, Figure]:
    """Over all, and for each speaker if there are only a few, as there are of synthetic voices."""
    named = [first.guess.language if first.reason == "asked" and first.guess else first.language for first in firsts]
    is_right = np.array([code == stand_in(clip.request, candidates) for code, clip in zip(named, clips, strict=True)])
    is_asked, voices = np.array([first.reason == "asked" for first in firsts]), speakers(clips)
    figures = {
        "requests that are understood": share(is_right & is_asked, voices),
        "requests that are routed rightly": share(is_right, voices),
        "requests that are taken for another": share(~is_right & is_asked, voices),
    }
    for voice in sorted({*voices}) if 1 < len({*voices}) <= _FEW_SPEAKERS else ():
        own = np.flatnonzero([one == voice for one in voices])
        figures[f"understood, {voice}"] = share((is_right & is_asked)[own], own.tolist())
    return figures
