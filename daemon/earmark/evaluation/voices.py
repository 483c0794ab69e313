"""Plays recordings to the engine for their voices alone: many at once, and with no language model."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from earmark.engine import Engine, StreamSpec
from earmark.evaluation.lines import Audio
from earmark.evaluation.trials import Trials
from earmark.events import End, Event
from earmark.speakers.enrolment import catch_up
from earmark.speakers.roster import Roster
from earmark.units import Floats

_AT_ONCE = 64


class Hearing(NamedTuple):
    events: list[Event]
    end: End
    voices: list[Floats]
    """The evidence about each."""


@contextmanager
def empty_roster(trials: Trials) -> Iterator[Roster]:
    """The user's own voices are neither matched nor touched."""
    with TemporaryDirectory() as folder:
        yield Roster(trials.settings.model_copy(update={"data_dir": Path(folder)}))


def hear(trials: Trials, roster: Roster, audios: Sequence[Audio]) -> list[Hearing]:
    engine = Engine(trials.voice_model, trials.settings.model_copy(update={"max_streams": _AT_ONCE}), roster)
    hearings = []
    for first in range(0, len(audios), _AT_ONCE):
        streams = []
        for number, audio in enumerate(audios[first : first + _AT_ONCE]):
            streams.append(engine.open(StreamSpec(str(number), audio.rate, "samples")))
            streams[-1].feed(audio.samples)
            streams[-1].close()
        events = defaultdict(list)
        for event in catch_up(engine):
            events[event.stream].append(event)
        for stream in streams:
            *earlier, end = events[stream.id]
            assert isinstance(end, End)
            hearings.append(Hearing(earlier, end, stream.voices.evidence()))
    return hearings
