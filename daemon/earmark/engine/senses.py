"""Runs the fast path's models over many hops at once: of many calls, or of one recording.

It touches nothing but the streams' `Senses`, so a driver may run it on another thread.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from earmark.engine.intake import Hop
from earmark.engine.speech import is_speech
from earmark.speakers.model import REST_HOPS, Phrase, SpeakerModel
from earmark.units import Floats
from earmark.vad.echo import Discounted, EchoFilter
from earmark.vad.model import Sound, VadModel, VadState
from earmark.voice.likeness import TRAITS
from earmark.voice.model import VoiceModel, VoiceState

_LONGEST_PHRASE_HOPS = 60
"""A recording's phrases are heard side by side, so the longest sets the pace."""


@dataclass(slots=True)
class Sensed:
    """What the models made of a hop."""

    hop: Hop
    heard: Discounted = field(init=False)
    speech: float = 0
    sound: Sound = Sound.OTHER
    """The likeliest."""
    digests: dict[str, Floats] = field(default_factory=dict)
    """For each of the voice tracker's ears. Empty unless the hop is speech."""

    def __post_init__(self) -> None:
        self.heard = Discounted(self.hop.samples)


@dataclass(slots=True, eq=False)
class Senses:
    """What the models carry from one hop of a stream to the next."""

    echo: EchoFilter
    vad: VadState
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
    streams: Mapping[Senses, Sequence[Sensed]],
    vad: VadModel,
    voice_model: VoiceModel,
    speaker_models: Sequence[SpeakerModel[Any]],
) -> None:
    """Fill in each stream's hops."""
    for senses, hops in streams.items():
        for sensed in hops:
            sensed.heard = senses.echo.discount(sensed.hop.samples, sensed.hop.outbound)
    _detect_speech(streams, vad)
    phrases: defaultdict[Phrase, list[Sensed]] = defaultdict(list)
    spoken: defaultdict[Senses, list[Sensed]] = defaultdict(list)
    for senses, hops in streams.items():
        for sensed in hops:
            if phrase := senses.phrase_for(sensed.speech):
                phrases[phrase].append(sensed)
                spoken[senses].append(sensed)
    _hear_voices(spoken, voice_model)
    samples = {phrase: [sensed.heard.samples for sensed in hops] for phrase, hops in phrases.items()}
    for model in speaker_models:
        for phrase, digests in model.digest(samples).items():
            for sensed, digest in zip(phrases[phrase], digests, strict=True):
                sensed.digests[model.id] = digest


def _detect_speech(streams: Mapping[Senses, Sequence[Sensed]], model: VadModel) -> None:
    audible = {
        senses: [sensed for sensed in hops if not (sensed.hop.is_still or sensed.hop.is_paused)]
        for senses, hops in streams.items()
    }
    for group, hops, samples in _batches(audible):
        sounds = model.classify(samples, [senses.vad for senses in group]).reshape(len(hops), -1)
        for sensed, speech, sound in zip(hops, sounds[:, Sound.SPEECH].tolist(), sounds.argmax(axis=1), strict=True):
            if sensed.heard.samples.any():  # The model takes a moment to notice that an echo has been cut out.
                sensed.speech, sensed.sound = speech, Sound(sound)


def _hear_voices(streams: Mapping[Senses, Sequence[Sensed]], model: VoiceModel) -> None:
    for group, hops, samples in _batches(streams):
        _, evidence = model.hear(samples, [senses.voice for senses in group])
        for sensed, digest in zip(hops, evidence.reshape(len(hops), -1, evidence.shape[-1]).sum(axis=1), strict=True):
            sensed.digests[TRAITS] = digest


def _batches(streams: Mapping[Senses, Sequence[Sensed]]) -> Iterator[tuple[list[Senses], list[Sensed], Floats]]:
    """Streams with equally many hops; those hops; and a row of samples for each stream."""
    by_length: defaultdict[int, list[Senses]] = defaultdict(list)
    for senses, own in streams.items():
        if own:
            by_length[len(own)].append(senses)
    for group in by_length.values():
        hops = [sensed for senses in group for sensed in streams[senses]]
        yield group, hops, np.array([sensed.heard.samples for sensed in hops]).reshape(len(group), -1)
