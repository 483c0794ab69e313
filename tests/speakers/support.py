"""Voices through the engine, with no language model."""

import io
from dataclasses import replace
from functools import cache
from itertools import groupby

import numpy as np
import pytest
import soundfile

from earmark import Settings
from earmark.audio.files import Recording
from earmark.common.units import RATE
from earmark.engine.engine import Engine
from earmark.engine.models import Models
from earmark.engine.offline import voice_evidence
from earmark.engine.stream import StreamSpec
from earmark.speakers.enrolment import enrol

shared_models = cache(lambda: Models.for_voices(Settings()))


def unmet(reason):
    """For a right value that Earmark does not give yet. Once it does, the test fails until the mark is removed."""
    return pytest.mark.xfail(reason=reason, raises=AssertionError, strict=True)


def silence(seconds):
    return np.zeros(round(seconds * RATE), np.float32)


def talk(*parts):
    """With a breath after each part."""
    return np.concatenate([piece for part in parts for piece in (part, silence(0.3))])


def wav(*parts):
    file = io.BytesIO()
    soundfile.write(file, talk(*parts), RATE, format="wav")
    return file.getvalue()


def engine(registry):
    return Engine(replace(shared_models(), registry=registry), Settings())


def add(registry, name, *files, replace=False):
    recordings = (Recording(io.BytesIO(file), f"{number}.wav") for number, file in enumerate(files, 1))
    voiceprint = enrol(registry, name, voice_evidence(recordings, engine(registry)), replace=replace)
    registry.refresh()
    return voiceprint


class Live:
    """An open stream."""

    def __init__(self, registry, rate=RATE, speakers=None):
        self._engine = engine(registry)
        self.stream = self._engine.open(StreamSpec("test", rate, "samples", speakers=speakers))

    def feed(self, samples):
        self.stream.feed(samples)
        return [*self._engine.run()]

    def speaker_after(self, samples):
        return updates(self.feed(samples))[-1].results["speaker"]

    def end(self):
        self.stream.close()
        return [*self._engine.run()][-1]


def diarize(registry, samples, rate=RATE, speakers=None):
    """The events before the end, and the end."""
    live = Live(registry, rate, speakers)
    return live.feed(samples), live.end()


def updates(events):
    return [event for event in events if event.type == "update"]


def order(end):
    return [speaker for speaker, _ in groupby(segment.speaker for segment in end.segments)]
