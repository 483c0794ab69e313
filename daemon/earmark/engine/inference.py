"""Runs the fast path's models over many hops at once: of many calls, or of one recording.

It touches nothing but the streams' `ModelState`, so it may run on another thread.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np

from earmark.common.units import Floats
from earmark.engine.input_buffer import Hop
from earmark.engine.models import Models
from earmark.speakers.embedding.model import REST_HOPS, Phrase
from earmark.traits.model import VoiceModel
from earmark.vad.echo import EchoFilter, EchoFree
from earmark.vad.model import Sound, VadModel, is_speech

_LONGEST_PHRASE_HOPS = 60
"""A recording's phrases run side by side, so the longest sets the pace."""


@dataclass(slots=True)
class HopOutputs:
    """What the models made of a hop."""

    hop: Hop
    clean: EchoFree = field(init=False)
    speech: float = 0
    is_speech: bool = False
    sound: Sound = Sound.OTHER
    """The likeliest."""
    evidence: dict[str, Floats] = field(default_factory=dict)
    """From the voice model and each speaker model. Empty unless the hop is speech."""

    def __post_init__(self) -> None:
        self.clean = EchoFree(self.hop.samples)

    @property
    def needs_models(self) -> bool:
        return not (self.hop.is_stationary or self.hop.is_paused)


class ModelState:
    """What the models carry from one hop of a stream to the next."""

    def __init__(self, models: Models) -> None:
        self.echo, self.vad = EchoFilter(models.prompts), models.vad.new_state()
        self.voices = {key: model.new_state() for key, model in models.voices.items()}
        self.phrase, self._pause = Phrase(), REST_HOPS

    def phrase_for(self, probability: float) -> Phrase | None:
        """The phrase that the next hop belongs to, if it is speech."""
        if not is_speech(probability, after_speech=not self._pause):
            self._pause += 1
            return None
        if self._pause >= REST_HOPS or self.phrase.length >= _LONGEST_PHRASE_HOPS:
            self.phrase = Phrase()
        self._pause = 0
        self.phrase.length += 1
        return self.phrase


_Streams: TypeAlias = Mapping[ModelState, Sequence[HopOutputs]]


def infer(models: Models, streams: _Streams) -> None:
    """Fill in each stream's hops."""
    for state, hops in streams.items():
        for one in hops:
            one.clean = state.echo.filter(one.hop.samples, one.hop.outbound)
    _detect_speech(streams, models.vad)
    phrases: defaultdict[Phrase, list[HopOutputs]] = defaultdict(list)
    for state, hops in streams.items():
        for one in hops:
            if phrase := state.phrase_for(one.speech):
                one.is_speech = True
                phrases[phrase].append(one)
    for key, voice_model in models.voices.items():
        _run_voice_model(streams, key, voice_model)
    samples = {phrase: [one.clean.samples for one in hops] for phrase, hops in phrases.items()}
    for model in models.registry.models(models.registry.gallery):
        for phrase, rows in model.embed(samples).items():
            for one, row in zip(phrases[phrase], rows, strict=True):
                one.evidence[model.id] = row


def _detect_speech(streams: _Streams, model: VadModel) -> None:
    for group, hops, samples in _batches(streams, lambda one: one.needs_models):
        sounds = model.classify(samples, [state.vad for state in group]).reshape(len(hops), -1)
        for one, speech, sound in zip(hops, sounds[:, Sound.SPEECH].tolist(), sounds.argmax(axis=1), strict=True):
            if one.clean.samples.any():  # The model takes a moment to notice that an echo has been cut out.
                one.speech, one.sound = speech, Sound(sound)


def _run_voice_model(streams: _Streams, key: str, model: VoiceModel) -> None:
    for group, hops, samples in _batches(streams, lambda one: one.is_speech):
        _, evidence = model.evidence(samples, [state.voices[key] for state in group])
        for one, row in zip(hops, evidence.reshape(len(hops), -1, evidence.shape[-1]).sum(axis=1), strict=True):
            one.evidence[key] = row


def _batches(
    streams: _Streams, is_wanted: Callable[[HopOutputs], bool]
) -> Iterator[tuple[list[ModelState], list[HopOutputs], Floats]]:
    """Streams with equally many wanted hops; those hops; and a row of samples for each stream."""
    by_length: defaultdict[int, dict[ModelState, list[HopOutputs]]] = defaultdict(dict)
    for state, own in streams.items():
        if wanted := [*filter(is_wanted, own)]:
            by_length[len(wanted)][state] = wanted
    for group in by_length.values():
        hops = [one for own in group.values() for one in own]
        yield [*group], hops, np.array([one.clean.samples for one in hops]).reshape(len(group), -1)
