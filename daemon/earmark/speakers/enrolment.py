"""Makes a voiceprint from a voice's evidence, unless it would be a bad one, and lists those that were made."""

from collections.abc import Sequence
from datetime import datetime

import numpy as np
from pydantic import BaseModel

from earmark.common.units import Floats
from earmark.errors import SpeakerError
from earmark.speakers.gallery import Gallery
from earmark.speakers.registry import SpeakerRegistry
from earmark.speakers.scoring import SECONDS, Embedding, ScoreCalibration
from earmark.speakers.store import Store, Voiceprint

FEWEST_SECONDS = 3
"""The length at which the error rates are measured. Below it they rise fast."""

_NOTABLE_SECONDS, _NOTABLE_SHARE = 1.5, 0.1
"""Less than either is a cough or an aside, and not another speaker."""
_LONG_SECONDS = 5
"""With this much on each side, a doubt is enough to refuse: a voiceprint of two people cannot be mended."""
_PARTY_SHARE = 0.3
"""When one person is heard as two voices, the second seldom has so much."""
_LEAST_RATIO, _LEAST_RATIO_IF_LONG = -3.0, 1.0
"""Log-likelihood ratios. Each of several short recordings is tested, so even odds would often refuse one."""
_REPEAT_PRIOR = 0.02
"""That someone who is being enrolled has another name already. It is low, since a wrong refusal shuts them out."""


def one_voice(samples: Sequence[tuple[str, Sequence[Floats]]], registry: SpeakerRegistry) -> Floats:
    """Adds up the voices that were heard in some named recordings, unless they are several people's."""
    for name, voices in samples:
        seconds = np.array([voice[SECONDS] for voice in voices])
        is_shared = np.sum(seconds >= max(_LONG_SECONDS, _PARTY_SHARE * seconds.sum())) > 1
        if is_shared or _outsider(voices, registry.model.card.within_stream, 0) is not None:
            raise SpeakerError(f"{name}: holds several voices; use a recording of one person alone", "unfit")
    evidence = [sum(voices, np.zeros(registry.model.size, np.float32)) for _, voices in samples]
    if (odd := _outsider(evidence, registry.model.card.comparison, _LEAST_RATIO)) is not None:
        raise SpeakerError(f"{samples[odd][0]}: sounds like another person than the other recordings", "unfit")
    return np.sum(evidence, axis=0)


def with_telephone_copy(original: Floats, copy: Floats) -> Floats:
    """The same speech by telephone makes half of a voiceprint, so that its owner is known when they call."""
    return (original + copy * (original[SECONDS] / copy[SECONDS])) / 2 if copy[SECONDS] else original


def enrol(registry: SpeakerRegistry, name: str, evidence: Floats, *, replace: bool = False) -> Voiceprint:
    """Adds to the voiceprint of that name, unless it is to be replaced or another model made it.

    A voice with two names would be split between them, and get neither.
    """
    if (seconds := round(evidence[SECONDS], 1)) < FEWEST_SECONDS:
        raise SpeakerError(f"too little speech: {seconds:g} s was heard, and {FEWEST_SECONDS} s is needed", "unfit")
    with registry.store.writing() as contents:
        old = contents.find(name)
        if (owner := _owner(registry, contents.voiceprints(), evidence)) and not (old and old.name == owner):
            advice = "add the speech to that name, or rename or remove it"
            raise SpeakerError(f"this voice is enrolled already, as {owner!r}; {advice}", "taken")
        if old and not replace and old.model == registry.model.id:
            if _are_two(old.evidence, evidence, registry.model.card.comparison, 0):
                advice = "choose another name, or replace that voice"
                raise SpeakerError(f"{old.name!r} is enrolled already and sounds like someone else; {advice}", "taken")
            evidence = evidence + old.evidence
        contents.put(name, registry.model.files, evidence)
        return contents.voiceprint(name)


def _owner(registry: SpeakerRegistry, prints: Sequence[Voiceprint], evidence: Floats) -> str | None:
    """The name that the voice surely has, among the voiceprints that the same model made."""
    gallery = Gallery.of(prints, [registry.model], _REPEAT_PRIOR)
    (probabilities,) = gallery.match([{registry.model.id: evidence}]).probabilities
    return gallery.names[probabilities.argmax()] if probabilities.sum() > 0.5 else None


def _outsider(parts: Sequence[Floats], comparison: ScoreCalibration, below: float) -> int | None:
    """The shortest notable part that is not the voice of the rest."""
    total = np.sum(parts, axis=0)
    for index in sorted(range(len(parts)), key=lambda index: parts[index][SECONDS]):
        part, rest = parts[index], total - parts[index]
        is_notable = min(part[SECONDS], rest[SECONDS]) >= max(_NOTABLE_SECONDS, _NOTABLE_SHARE * total[SECONDS])
        if is_notable and _are_two(part, rest, comparison, below):
            return index
    return None


def _are_two(one: Floats, other: Floats, comparison: ScoreCalibration, below: float) -> bool:
    """`below` is the least ratio for one voice, unless both are long."""
    is_long = min(one[SECONDS], other[SECONDS]) >= _LONG_SECONDS
    return bool(
        comparison.same_voice(Embedding.of(one), Embedding.of(other)) < (_LEAST_RATIO_IF_LONG if is_long else below)
    )


class Speaker(BaseModel, use_attribute_docstrings=True):
    name: str
    seconds: float
    """Of speech behind the voiceprint."""
    model: str
    """The name of the model that made it."""
    model_id: str
    enrolled_at: datetime


def listing(store: Store, name: str | None = None) -> list[Speaker]:
    """Everyone, or the one with that name."""
    with store.reading() as contents:
        prints = contents.voiceprints() if name is None else [contents.voiceprint(name)]
        models = contents.model_names()
    return [
        Speaker(name=name, seconds=round(float(heard[SECONDS]), 1), model=models[model], model_id=model, enrolled_at=at)
        for name, model, heard, at in prints
    ]
