"""The speakers' names in events, and what takes their place once a voice is renamed or removed."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from copy import deepcopy
from typing import TypeAlias

from earmark.events import End, Event, Result, Segment, Transcript
from earmark.speakers.lineage import key_of
from earmark.speakers.store import Contents

REMOVED = "(removed)"

Successors: TypeAlias = Mapping[str, str]
"""By the key of each name that a user has given up: the voice's new name, or `REMOVED`."""


def successors_in(voices: Contents) -> Successors:
    if not (former := voices.former_names()):
        return {}
    names = {voiceprint.digest: voiceprint.name for voiceprint in voices.voiceprints()}
    return {key: names.get(digest, REMOVED) for key, digest in former.items()}


def names_in(event: Event) -> set[str]:
    """Of enrolled voices."""
    result = _speaker_result(event)
    labels = {*(part.speaker for part in _spoken_parts(event)), *(result.probs if result else ())}
    return {label for label in labels if label != REMOVED and not re.fullmatch(r"unknown-\d+", label)}


def renamed(event: Event, successors: Successors) -> Event:
    """A copy, if anything changes."""
    names = {name: successors[key] for name in successors and names_in(event) if (key := key_of(name)) in successors}
    if not names:
        return event
    copy = deepcopy(event)
    for part in _spoken_parts(copy):
        part.speaker = names.get(part.speaker, part.speaker)
    if result := _speaker_result(copy):
        shares: defaultdict[str, float] = defaultdict(float)
        for name, share in result.probs.items():
            shares[names.get(name, name)] += share
        result.top, result.probs = names.get(result.top, result.top), dict(shares)
        result.scores = {names.get(name, name): score for name, score in result.scores.items()}
    return copy


def _spoken_parts(event: Event) -> Iterator[Segment | Transcript]:
    if isinstance(event, Segment | Transcript):
        yield event
    elif isinstance(event, End):
        yield from event.segments


def _speaker_result(event: Event) -> Result | None:
    return getattr(event, "results", {}).get("speaker")
