"""Recordings through the engine, as fast as the machine allows."""

from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import islice, repeat, tee
from pathlib import PurePath
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from earmark.audio.files import Recording
from earmark.audio.resample import Resampler
from earmark.audio.simulation import TELEPHONE_RATE, through_telephone
from earmark.common.units import RATE, Floats
from earmark.engine.engine import RECORDING_BATCH_HOPS, Engine
from earmark.engine.inference import HopOutputs, ModelSlots, ModelState, infer
from earmark.engine.input_buffer import InputBuffer
from earmark.engine.loaders import SECOND_OPINION
from earmark.engine.models import Models
from earmark.engine.settings import EngineSettings
from earmark.engine.stream import Stream, StreamSpec
from earmark.engine.workers import INLINE, HelperThread
from earmark.errors import AudioError
from earmark.events import Event
from earmark.speakers.enrolment import one_voice, with_telephone_copy

_RECORDINGS_AT_ONCE = 24
_PROGRESS_HOPS = 100
_ENROLMENT = StreamSpec("sample", TELEPHONE_RATE, "file", transcribe=False, results=("speaker",))
LONGEST_MINUTES = 10
"""Of a recording to enrol from."""

SplitChannels: TypeAlias = bool | Literal["auto"]
"""`auto` splits only a call with a party on each channel."""


class Party(NamedTuple):
    """Whose events these are: a whole recording's, or those of one of its channels, counted from 1."""

    file: str
    channel: int | None = None

    def __str__(self) -> str:
        return f"{self.file}, channel {self.channel}" if self.channel else self.file

    def name_of(self, speaker: str) -> str:
        """Each channel numbers its own voices, but this name stands for one person in the whole recording."""
        return f"channel-{self.channel}.{speaker}" if self.channel else speaker


def recording_events(
    models: Models,
    settings: EngineSettings,
    recording: Recording,
    languages: tuple[str, ...] | None = None,
    speakers: int | None = None,
    *,
    split_channels: SplitChannels = False,
    transcribe: bool | None = None,
    every_update: bool = True,
    with_decisions: bool = True,
) -> Generator[tuple[Party, Event], None, None]:
    """Split channels are streams of their own, which advance side by side.

    Without `every_update`, the language model gets a thread of its own. The `end` is the same, but the events before it
    come at times that do not repeat.
    """
    models.registry.refresh()
    if split_channels == "auto" and speakers:  # That count is of the whole recording.
        split_channels = False
    is_call = bool(split_channels) and recording.has_two_parties()
    spec = StreamSpec(PurePath(recording.name).name, recording.rate, "file", languages, speakers=speakers)
    spec = replace(spec, transcribe=transcribe, ends_with_words=True, is_recording=True)
    spec = for_its_reader(spec, every_update=every_update, with_decisions=with_decisions)
    specs = {Party(recording.name): spec}
    pieces: Iterable[Floats] = (piece[:, None] for piece in recording)
    if is_call or split_channels is True:
        numbers, spec = range(1, recording.channels + 1), replace(spec, has_outbound=is_call)
        specs = {Party(recording.name, n): replace(spec, id=f"{spec.id}.channel-{n}") for n in numbers}
        pieces = recording.by_channel()
    has_second = models.has_second_opinion(settings, spec.start(settings).candidates)
    may_download = has_second and SECOND_OPINION not in models.optional.loaded  # Ctrl-C cannot stop another thread.
    with ThreadPoolExecutor(1, "fast") as for_hops, ThreadPoolExecutor(1, "job") as for_jobs:
        runs = []
        for party, spec in specs.items():
            stream = _open(engine := Engine(models, settings), spec, recording)
            jobs = HelperThread(for_jobs) if stream.runs_ahead and not may_download else INLINE
            runs.append((party, engine, stream, HelperThread(for_hops), jobs))
        for piece in pieces:
            for channel, (party, engine, stream, helper, jobs) in enumerate(runs):
                if is_call:  # What leaks in from the other party is removed as echo.
                    stream.input.add_outbound(piece[:, 1 - channel], recording.rate)
                stream.feed(piece[:, channel])
                # Several times faster: a file's events come a batch late, while the helper runs the next batch.
                if not recording.is_piped and stream.input.whole_hops >= RECORDING_BATCH_HOPS:
                    helper.join()
                    engine.start_batch(helper, RECORDING_BATCH_HOPS, ahead=RECORDING_BATCH_HOPS)
                yield from zip(repeat(party), engine.run(starts_batches=recording.is_piped, jobs=jobs))
        for party, engine, stream, helper, jobs in runs:
            for notice in recording.notices:
                stream.report(*notice)
            helper.join()
            stream.close()
            yield from zip(repeat(party), engine.run(jobs=jobs))


def for_its_reader(spec: StreamSpec, *, every_update: bool, with_decisions: bool) -> StreamSpec:
    """Without the work that nobody will read. Listening for a request is a third of a recording's time."""
    decision = {} if with_decisions else {"requests": False}
    return replace(spec, hops_an_update=1 if every_update else _PROGRESS_HOPS, decision=decision)


def voice_evidence(recordings: Iterable[Recording], engine: Engine) -> Floats:
    """About the one voice in all of them, for enrolment."""

    def voices(stream: Stream, pieces: Iterable[Floats]) -> list[Floats]:
        for piece in pieces:
            stream.feed(piece)
            list(engine.run())
        stream.close()
        list(engine.run())
        return stream.diarizer.evidence()

    originals, copies = [], np.zeros(engine.models.registry.model.size, np.float32)
    for recording in recordings:
        stream = _open(engine, replace(_ENROLMENT, rate=recording.rate), recording)
        resampler, (pieces, kept) = Resampler(recording.rate, RATE), tee(_limited(recording))
        originals.append((recording.name, own := voices(stream, pieces)))
        recording.log_notices()
        if recording.rate > TELEPHONE_RATE:
            narrow = through_telephone(np.nan_to_num(np.concatenate([*map(resampler, kept)])).clip(-1, 1))
            own = voices(engine.open(_ENROLMENT), [narrow])
        copies = sum(own, copies)
    return with_telephone_copy(one_voice(originals, engine.models.registry), copies)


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


def hop_outputs(models: Models, recordings: Iterable[Floats], rate: int) -> Iterator[list[HopOutputs]]:
    """What the fast path's models make of each, for fitting what follows them."""

    def hops(samples: Floats) -> list[HopOutputs]:
        buffer = InputBuffer(rate)
        buffer.add(samples)
        return [*map(HopOutputs, buffer.take(len(samples)))]

    rest = iter(recordings)
    while batch := {ModelState(models): hops(samples) for samples in islice(rest, _RECORDINGS_AT_ONCE)}:
        infer(ModelSlots(models), batch)
        yield from batch.values()
