"""The speakers' names in events, and what takes their place once a voice is renamed or removed."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from copy import deepcopy
from itertools import product
from typing import TypeAlias

from earmark.events import End, Event, Result, Segment, Transcript
from earmark.speakers.store import FormerName, Voiceprint

REMOVED = "(removed)"

Successors: TypeAlias = Mapping[str, str]
"""By each name that a user has given up: the voice's new name, or `REMOVED`."""


def successors_of(names: Iterable[str], former: Iterable[FormerName], enrolled: Iterable[Voiceprint]) -> Successors:
    by_digest = {voiceprint.digest: voiceprint.name for voiceprint in enrolled}
    return {name: by_digest.get(one.digest, REMOVED) for one, name in product(former, names) if one.was(name)}


def names_in(event: Event) -> set[str]:
    """Of enrolled voices."""
    return {label for label in _labels_in(event) if label != REMOVED and not re.fullmatch(r"unknown-\d+", label)}


def renamed(event: Event, successors: Successors) -> Event:
    """A copy, if anything changes."""
    if not successors or _labels_in(event).isdisjoint(successors):
        return event
    copy = deepcopy(event)
    for part in _spoken_parts(copy):
        part.speaker = successors.get(part.speaker, part.speaker)
    if result := _speaker_result(copy):
        shares: defaultdict[str, float] = defaultdict(float)
        for name, share in result.probs.items():
            shares[successors.get(name, name)] += share
        result.top, result.probs = successors.get(result.top, result.top), dict(shares)
        result.scores = {successors.get(name, name): score for name, score in result.scores.items()}
    return copy


def _labels_in(event: Event) -> set[str]:
    result = _speaker_result(event)
    return {*(part.speaker for part in _spoken_parts(event)), *(result.probs if result else ())}


def _spoken_parts(event: Event) -> Iterator[Segment | Transcript]:
    if isinstance(event, Segment | Transcript):
        yield event
    elif isinstance(event, End):
        yield from event.segments


def _speaker_result(event: Event) -> Result | None:
    return getattr(event, "results", {}).get("speaker")
