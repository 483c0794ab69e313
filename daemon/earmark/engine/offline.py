"""Recordings through the engine, as fast as the machine allows."""

from collections.abc import Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import repeat
from pathlib import PurePath
from typing import NamedTuple

from earmark.audio.files import Recording
from earmark.common.units import Floats
from earmark.engine.engine import RECORDING_BATCH_HOPS, Engine
from earmark.engine.models import Models
from earmark.engine.settings import EngineSettings
from earmark.engine.stream import Stream, StreamSpec
from earmark.engine.workers import HelperThread
from earmark.errors import AudioError
from earmark.events import Event
from earmark.speakers.enrolment import one_voice

LONGEST_MINUTES = 10
"""Of a recording to enrol from."""


class Party(NamedTuple):
    """Whose events these are: a whole recording's, or those of one of its channels, counted from 1."""

    file: str
    channel: int | None = None

    def __str__(self) -> str:
        return f"{self.file}, channel {self.channel}" if self.channel else self.file


def recording_events(
    models: Models,
    settings: EngineSettings,
    recording: Recording,
    languages: tuple[str, ...] | None = None,
    *,
    split_channels: bool = False,
) -> Generator[tuple[Party, Event], None, None]:
    """Split channels are streams of their own, which advance side by side."""
    models.registry.refresh()
    spec = StreamSpec(PurePath(recording.name).name, recording.rate, "file", languages)
    specs = {Party(recording.name): spec}
    pieces: Iterable[Floats] = (piece[:, None] for piece in recording)
    if split_channels:
        numbers = range(1, recording.channels + 1)
        specs = {Party(recording.name, n): replace(spec, id=f"{spec.id}.channel-{n}") for n in numbers}
        pieces = recording.by_channel()
    with ThreadPoolExecutor(1, "fast") as executor:
        runs = [
            (party, engine := Engine(models, settings), _open(engine, spec, recording), HelperThread(executor))
            for party, spec in specs.items()
        ]
        for piece in pieces:
            for (party, engine, stream, helper), samples in zip(runs, piece.T, strict=True):
                stream.feed(samples)
                # Several times faster: a file's events come a batch late, while the helper runs the next batch.
                if not recording.is_piped and stream.input.whole_hops >= RECORDING_BATCH_HOPS:
                    helper.join()
                    engine.start_batch(helper, RECORDING_BATCH_HOPS, ahead=RECORDING_BATCH_HOPS)
                yield from zip(repeat(party), engine.run(starts_batches=recording.is_piped))
    for party, engine, stream, helper in runs:
        for notice in recording.notices:
            stream.report(*notice)
        helper.join()
        stream.close()
        yield from zip(repeat(party), engine.run())


def voice_evidence(recordings: Iterable[Recording], engine: Engine) -> Floats:
    """About the one voice in all of them, for enrolment."""
    samples = []
    for recording in recordings:
        stream = _open(engine, StreamSpec("sample", recording.rate, "file"), recording)
        for piece in _limited(recording):
            stream.feed(piece)
            list(engine.run())
        recording.log_notices()
        stream.close()
        list(engine.run())
        samples.append((recording.name, stream.diarizer.evidence()))
    return one_voice(samples, engine.models.registry)


def _open(engine: Engine, spec: StreamSpec, recording: Recording) -> Stream:
    try:
        return engine.open(spec)
    except AudioError as error:
        raise AudioError(f"{recording.name}: {error}") from error


def _limited(recording: Recording) -> Iterable[Floats]:
    samples = 0
    for piece in recording:
        samples += len(piece)
        if max(recording.seconds, samples / recording.rate) > 60 * LONGEST_MINUTES:
            raise AudioError(f"{recording.name}: is longer than {LONGEST_MINUTES} minutes; half a minute is plenty")
        yield piece
