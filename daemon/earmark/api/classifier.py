"""Classifies recordings and streams in this process, with no daemon."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Unpack

import numpy as np

from earmark.api.push.local import LocalChannel, SharedEngine
from earmark.api.push.options import Options
from earmark.api.push.streams import AsyncStream, Stream
from earmark.api.samples import NOT_SAMPLES, Samples, as_frames, is_file, whole_array
from earmark.audio.downmix import Downmix
from earmark.audio.files import Recording, Source
from earmark.audio.parties import MIXED_PARTIES, ChannelLevels
from earmark.audio.tracks import MOST_CHANNELS
from earmark.common.text import printable
from earmark.engine.engine import Engine
from earmark.engine.loaders import SECOND_OPINION, TRANSCRIPTS, expects_transcripts, load_first_model
from earmark.engine.models import Models
from earmark.engine.offline import Party, SplitChannels, for_its_reader, recording_events
from earmark.engine.stream import StreamSpec
from earmark.errors import AudioError, SettingsError
from earmark.events import End, Event, Status
from earmark.language import codes
from earmark.routing.checks import dead_routes
from earmark.settings import Settings
from earmark.speakers.settings import speaker_count

log = logging.getLogger(__name__)

Audio = Source | Samples
Languages = str | Iterable[str] | None


class Classifier:
    """Loads the models once, downloading Whisper if need be. Its methods may run on several threads."""

    def __init__(self, settings: Settings | None = None) -> None:
        self._settings = settings or Settings.load()
        self._models = models = Models.load(self._settings)
        for message in dead_routes(self._settings, models.custom.labels):
            log.warning("%s", message)
        models.language = load_first_model(self._settings)
        models.optional.loads_on_demand = True
        if models.has_second_opinion(self._settings, self._settings.languages):
            models.optional.get(SECOND_OPINION)
        self._shared = SharedEngine(models, self._settings, self._settings.calls.region)

    def open(self, *, rate: float, **options: Unpack[Options]) -> Stream:
        """A stream that takes samples as they come. Only its audio counts as time, so its events repeat."""
        for name in self._needed(options):
            self._models.optional.get(name)  # Or else a `push` would wait for its download.
        return Stream(LocalChannel(self._shared, rate, options, is_timed=False))

    def open_async(self, *, rate: float, **options: Unpack[Options]) -> AsyncStream:
        """`open`, for asyncio. As on a call, its timeouts also run while no audio comes."""
        for name in self._needed(options):
            self._models.optional.prefetch(name)  # A caller cannot wait for a download.
        return AsyncStream(LocalChannel(self._shared, rate, options, is_timed=True))

    def classify(
        self,
        file: Audio,
        *,
        rate: float | None = None,
        languages: Languages = None,
        speakers: int | None = None,
        transcribe: bool | None = None,
    ) -> End:
        """The results over a whole recording: a path, a binary file, a file's bytes, or an array with its `rate`."""
        if rate is None:
            return self._file_ends(file, languages, speakers, transcribe, split_channels=False)[0]
        return self._array_end(whole_array(file), _spec("stream", rate, languages, speakers, transcribe))

    def classify_channels(
        self,
        file: Audio,
        *,
        rate: float | None = None,
        languages: Languages = None,
        speakers: int | None = None,
        transcribe: bool | None = None,
    ) -> list[End]:
        """The results for each channel, such as the two parties of a stereo call."""
        if rate is None:
            return self._file_ends(file, languages, speakers, transcribe, split_channels=True)
        spec, channels = _spec("stream", rate, languages, speakers, transcribe), as_frames(whole_array(file)).T
        return [self._array_end(one, replace(spec, id=f"stream.channel-{n}")) for n, one in enumerate(channels, 1)]

    def file_events(
        self,
        file: Audio,
        *,
        rate: float | None = None,
        languages: Languages = None,
        speakers: int | None = None,
        transcribe: bool | None = None,
    ) -> Iterator[Event]:
        """Every event of a recording, from `start` to `end`."""
        if rate is None:
            with _open(file) as recording:
                yield from (
                    event
                    for _, event in self.recording_events(
                        recording, languages=languages, speakers=speakers, transcribe=transcribe
                    )
                )
        else:
            samples = whole_array(file)
            yield from self._events(
                [samples], _spec("stream", rate, languages, speakers, transcribe), is_recording=True
            )

    def stream_events(
        self,
        chunks: Iterable[Samples],
        *,
        rate: float,
        languages: Languages = None,
        speakers: int | None = None,
        transcribe: bool | None = None,
        stream: str = "stream",
        outbound: Samples | None = None,
    ) -> Iterator[Event]:
        """Events as the chunks arrive: floats in -1..1 or integers, as `[samples]` or `[samples, channels]`.

        `outbound` is all that was played to the caller, from the same moment and at that rate. Its echo is left out.
        """
        if is_file(chunks):
            raise AudioError(NOT_SAMPLES)
        yield from self._events(chunks, _spec(stream, rate, languages, speakers, transcribe), outbound)

    def recording_events(
        self,
        recording: Recording,
        *,
        languages: Languages = None,
        speakers: int | None = None,
        transcribe: bool | None = None,
        split_channels: SplitChannels = False,
        every_update: bool = True,
        with_decisions: bool = True,
    ) -> Iterator[tuple[Party, Event]]:
        """An open recording's events, each with its file and channel. It is faster if less of them is needed."""
        candidates = _candidates(languages)
        return recording_events(
            self._models,
            self._settings,
            recording,
            candidates,
            _count(speakers),
            split_channels=split_channels,
            transcribe=transcribe,
            every_update=every_update,
            with_decisions=with_decisions,
        )

    def _events(
        self,
        chunks: Iterable[Samples],
        spec: StreamSpec,
        outbound: Samples | None = None,
        *,
        is_recording: bool = False,
    ) -> Iterator[Event]:
        self._models.registry.refresh()
        engine, downmix = Engine(self._models, self._settings), Downmix()
        spec = replace(spec, has_outbound=outbound is not None, is_recording=is_recording)
        opened, levels = engine.open(spec), ChannelLevels(spec.rate)
        played = None if outbound is None else Downmix()(as_frames(whole_array(outbound)))
        # Iterating over a whole stereo recording would pass each frame off as two mono samples.
        is_whole = isinstance(chunks, np.ndarray) and (chunks.ndim == 1 or chunks.shape[1] <= MOST_CHANNELS)
        for chunk in [chunks] if is_whole else chunks:
            levels.add(frames := as_frames(whole_array(chunk)))
            samples = downmix(frames)
            if played is not None:
                meanwhile, played = np.split(played, [len(samples)])
                opened.input.add_outbound(np.pad(meanwhile, (0, len(samples) - len(meanwhile))), spec.rate)
            opened.feed(samples)
            yield from engine.run()
        if levels.are_two_parties:
            opened.report(*MIXED_PARTIES)
        opened.close()
        yield from engine.run()

    def _needed(self, options: Options) -> list[str]:
        """The large models that a stream with these will ask for."""
        transcribes = options.get("transcribe") or expects_transcripts(self._settings)
        return [
            name for name, is_so in ((SECOND_OPINION, options.get("languages")), (TRANSCRIPTS, transcribes)) if is_so
        ]

    def _array_end(self, samples: Samples, spec: StreamSpec) -> End:
        spec = for_its_reader(spec, every_update=False, with_decisions=False)
        return _ends(self._events([samples], spec, is_recording=True))[0]

    def _file_ends(
        self, file: Audio, languages: Languages, speakers: int | None, transcribe: bool | None, *, split_channels: bool
    ) -> list[End]:
        with _open(file) as recording:
            events = self.recording_events(
                recording,
                languages=languages,
                speakers=speakers,
                transcribe=transcribe,
                split_channels=split_channels,
                every_update=False,
                with_decisions=False,
            )
            return _ends(event for _, event in events)


def _spec(stream: str, rate: float, languages: Languages, speakers: int | None, transcribe: bool | None) -> StreamSpec:
    spec = StreamSpec(stream, round(rate), "samples", _candidates(languages), speakers=_count(speakers))
    return replace(spec, transcribe=transcribe, ends_with_words=True)


def _candidates(languages: Languages) -> tuple[str, ...] | None:
    try:
        return None if languages is None else codes.parse(languages)
    except ValueError as error:
        raise SettingsError(str(error)) from None


def _count(speakers: int | None) -> int | None:
    try:
        return None if speakers is None else speaker_count(speakers)
    except ValueError as error:
        raise SettingsError(f"speakers: {error}") from None


def _ends(events: Iterable[Event]) -> list[End]:
    """The caller sees no `status`, so those are logged."""
    ends = []
    for event in events:
        if isinstance(event, Status):
            log.warning("%s: %s", printable(event.stream), printable(event.message))
        elif isinstance(event, End):
            ends.append(event)
    return ends


def _open(audio: Audio) -> Recording:
    if not is_file(audio):
        kinds = "a path, a binary file, a file's bytes, or an array of samples with its rate, as in rate=16000"
        raise AudioError(f"cannot classify this {type(audio).__name__}; give {kinds}")
    return Recording(audio)
