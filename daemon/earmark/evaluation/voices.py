"""Plays recordings to the engine for their voices alone: many at once, and with no language model."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from earmark.common.units import Floats
from earmark.engine.engine import Engine
from earmark.engine.models import Models
from earmark.engine.stream import StreamSpec
from earmark.evaluation.lines import Audio
from earmark.evaluation.trials import Trials
from earmark.events import BUILT_IN_RESULTS, End, Event
from earmark.speakers.registry import SpeakerRegistry

_AT_ONCE = 64


class Diarized(NamedTuple):
    events: list[Event]
    end: End
    voices: list[Floats]
    """The evidence about each."""


@contextmanager
def empty_registry(trials: Trials) -> Iterator[SpeakerRegistry]:
    """The user's own voices are neither matched nor touched."""
    with TemporaryDirectory() as folder:
        yield SpeakerRegistry(trials.settings.speakers, Path(folder))


def diarize(
    trials: Trials, registry: SpeakerRegistry, audios: Sequence[Audio], *, as_recordings: bool = False
) -> list[Diarized]:
    """As live calls, or as recordings, which get the second pass."""
    models = replace(Models.for_voices(trials.settings), registry=registry)
    engine = Engine(models, trials.settings)
    results = []
    for first in range(0, len(audios), _AT_ONCE):
        streams = []
        for number, audio in enumerate(audios[first : first + _AT_ONCE]):
            spec = StreamSpec(str(number), audio.rate, "samples", results=BUILT_IN_RESULTS, is_recording=as_recordings)
            streams.append(engine.open(spec))
            streams[-1].feed(audio.samples)
            streams[-1].close()
        events = defaultdict(list)
        for event in engine.run():
            events[event.stream].append(event)
        for stream in streams:
            *earlier, end = events[stream.id]
            assert isinstance(end, End)
            results.append(Diarized(earlier, end, stream.diarizer.evidence()))
    return results
