"""Runs the fast path's models over many hops at once: of many calls, or of one recording.

It touches nothing but the streams' `Senses`, so a driver may run it on another thread.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from earmark.engine.intake import Hop
from earmark.engine.speech import is_speech
from earmark.speakers.model import REST_HOPS, Phrase, SpeakerModel
from earmark.units import Floats
from earmark.voice.likeness import TRAITS
from earmark.voice.model import VoiceModel, VoiceState

_LONGEST_PHRASE_HOPS = 60
"""A recording's phrases are heard side by side, so the longest sets the pace."""


@dataclass(slots=True)
class Sensed:
    """What the models made of a hop."""

    hop: Hop
    speech: float = 0
    digests: dict[str, Floats] = field(default_factory=dict)
    """For each of the voice tracker's ears. Empty unless the hop is speech."""


@dataclass(slots=True, eq=False)
class Senses:
    """What the models carry from one hop of a stream to the next."""

    voice: VoiceState
    phrase: Phrase = field(default_factory=Phrase)
    pause: int = REST_HOPS

    def phrase_for(self, probability: float) -> Phrase | None:
        """The phrase that the next hop belongs to, if it is speech."""
        if not is_speech(probability, after_speech=not self.pause):
            self.pause += 1
            return None
        if self.pause >= REST_HOPS or self.phrase.length >= _LONGEST_PHRASE_HOPS:
            self.phrase = Phrase()
        self.pause = 0
        self.phrase.length += 1
        return self.phrase


def sense(
    streams: Mapping[Senses, Sequence[Sensed]], voice_model: VoiceModel, speaker_models: Sequence[SpeakerModel[Any]]
) -> None:
    """Fill in each stream's hops."""
    _hear_voices(streams, voice_model)
    phrases: defaultdict[Phrase, list[Sensed]] = defaultdict(list)
    for senses, hops in streams.items():
        for sensed in hops:
            if phrase := senses.phrase_for(sensed.speech):
                phrases[phrase].append(sensed)
            else:
                sensed.digests.clear()
    samples = {phrase: [sensed.hop.samples for sensed in hops] for phrase, hops in phrases.items()}
    for model in speaker_models:
        for phrase, digests in model.digest(samples).items():
            for sensed, digest in zip(phrases[phrase], digests, strict=True):
                sensed.digests[model.id] = digest


def _hear_voices(streams: Mapping[Senses, Sequence[Sensed]], model: VoiceModel) -> None:
    by_length: defaultdict[int, dict[Senses, list[Sensed]]] = defaultdict(dict)
    for senses, hops in streams.items():
        if audible := [sensed for sensed in hops if not sensed.hop.is_still]:
            by_length[len(audible)][senses] = audible
    for group in by_length.values():
        hops = [sensed for audible in group.values() for sensed in audible]
        samples = np.array([sensed.hop.samples for sensed in hops]).reshape(len(group), -1)
        speech, evidence = model.hear(samples, [senses.voice for senses in group])
        probabilities = speech.reshape(len(hops), -1).mean(axis=1).tolist()
        traits = evidence.reshape(len(hops), -1, evidence.shape[-1]).sum(axis=1)
        for sensed, probability, digest in zip(hops, probabilities, traits, strict=True):
            sensed.speech, sensed.digests[TRAITS] = probability, digest
