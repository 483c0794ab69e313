"""Classifies recordings and streams in this process, with no daemon."""

import os
from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from earmark.audio.files import Recording
from earmark.audio.pcm import mono
from earmark.engine import Engine, StreamSpec
from earmark.errors import AudioError, SettingsError
from earmark.events import End, Event
from earmark.language import codes
from earmark.language.cache import load_whisper
from earmark.settings import Settings
from earmark.units import Floats
from earmark.voice.model import VoiceModel

Samples = NDArray[np.number]
Languages = str | Iterable[str] | None


class Classifier:
    """Loads the models once, downloading Whisper if need be. Its methods may run on several threads."""

    def __init__(self, settings: Settings | None = None) -> None:
        self._settings = settings or Settings.load()
        self._voice_model = VoiceModel(self._settings.voice_model)
        self._whisper = load_whisper(self._settings)

    def classify(self, path: str | os.PathLike[str], *, languages: Languages = None) -> End:
        """The results over a whole recording."""
        (end,) = deque(self.file_events(path, languages=languages), maxlen=1)
        assert isinstance(end, End)
        return end

    def file_events(self, path: str | os.PathLike[str], *, languages: Languages = None) -> Iterator[Event]:
        """Every event of a recording, from `start` to `end`."""
        with Recording(path) as recording:
            spec = StreamSpec(Path(path).name, recording.rate, "file", _candidates(languages))
            yield from self._events(spec, recording)

    def stream_events(
        self, chunks: Iterable[Samples], *, rate: int, languages: Languages = None, stream: str = "stream"
    ) -> Iterator[Event]:
        """Events as the chunks arrive: floats in -1..1 or integers, as `[samples]` or `[samples, channels]`."""
        return self._events(
            StreamSpec(stream, rate, "samples", _candidates(languages)),
            (_as_mono(np.asarray(chunk)) for chunk in chunks),
        )

    def _events(self, spec: StreamSpec, chunks: Iterable[Floats]) -> Iterator[Event]:
        engine = Engine(self._voice_model, self._settings)
        stream = engine.open(spec)
        for chunk in chunks:
            stream.feed(chunk)
            yield from self._catch_up(engine)
        stream.close()
        yield from self._catch_up(engine)

    def _catch_up(self, engine: Engine) -> Iterator[Event]:
        while True:
            if look := engine.next_look():
                engine.finish(look, self._whisper.look(look.samples))
            elif not engine.step():
                break
            yield from engine.take_events()
        yield from engine.take_events()


def _candidates(languages: Languages) -> tuple[str, ...] | None:
    try:
        return None if languages is None else codes.parse(languages)
    except ValueError as error:
        raise SettingsError(str(error)) from None


def _as_mono(chunk: Samples) -> Floats:
    if chunk.dtype.kind not in "fi" or chunk.ndim not in (1, 2) or (chunk.ndim == 2 and not 0 < chunk.shape[1] <= 64):
        raise AudioError(f"a chunk must be [samples] or [samples, channels], not {chunk.dtype} {chunk.shape}")
    full_scale = 2.0 ** (8 * chunk.itemsize - 1) if chunk.dtype.kind == "i" else 1
    samples: Floats = np.divide(chunk, full_scale, dtype=np.float32)
    return samples if samples.ndim == 1 else mono(samples)
