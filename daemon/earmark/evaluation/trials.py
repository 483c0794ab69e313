"""Plays a manifest's clips to the engine."""

import zlib
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, lru_cache, partial
from typing import TypeVar

from tqdm import tqdm

from earmark.api.classifier import Classifier
from earmark.audio.files import read
from earmark.common.units import RATE, Floats
from earmark.datasets.manifest import Clip
from earmark.errors import EarmarkError
from earmark.evaluation.lines import Audio, Line
from earmark.events import End, Event
from earmark.language.codes import CODES
from earmark.settings import Settings

STANDARD_CANDIDATES = ("en", "ur", "ar", "de", "it", "ko", "es", "fr")
LANGUAGE_SETS = ("commonvoice", "fleurs", "urdu-talkshows", "korean-talks", "arabic-drama")

_SHORTEST_SECONDS = 2.2
_LONGEST_SECONDS = 60
_LEAST_AUDIBLE_SECONDS = 0.1

T = TypeVar("T")
R = TypeVar("R")


class NotMeasurableError(EarmarkError):
    """The manifest lacks what a measurement needs."""


class Trials:
    def __init__(
        self, clips: Sequence[Clip], settings: Settings, most: int | None = None, examples: Sequence[Clip] = ()
    ) -> None:
        """`most` limits each class of each measurement, for a rougher answer. `examples` are only enrolled."""
        # A fixed shuffle, so that any first few are a fair sample.
        self.clips, self.examples = (
            sorted(some, key=lambda c: zlib.crc32(c.path.name.encode())) for some in (clips, examples)
        )
        self.settings, self.most = settings, most
        self._ends: dict[Hashable, End] = {}
        self._samples = lru_cache(1000)(_samples)
        self.used: set[Clip] = set()
        self.passed_over: dict[Clip, str] = {}
        """Clips that have the labels that were asked for, and why they were not chosen."""

        # The standard measurements name their sets. Anyone else's recordings count wherever their labels allow.
        self.is_standard = {clip.set for clip in clips} >= {*LANGUAGE_SETS, "accents"}
        self.least_seconds = _SHORTEST_SECONDS if self.is_standard else _LEAST_AUDIBLE_SECONDS
        """For the measurements that can hear a short clip whole."""
        own = tuple(dict.fromkeys(code for clip in clips for code in (clip.language, clip.request) if code in CODES))
        self.candidates = settings.languages or (STANDARD_CANDIDATES if self.is_standard else own)

    @cached_property
    def classifier(self) -> Classifier:
        return Classifier(self.settings)

    def choose(
        self,
        class_of: Callable[[Clip], Hashable],
        *,
        sets: Collection[str] = (),
        seconds: float = _SHORTEST_SECONDS,
        most: int | None = None,
    ) -> list[Clip]:
        """The clips that have a class, and so many seconds from their onset."""
        limit = min(most or len(self.clips), self.most or len(self.clips))
        chosen = []
        counts: Counter[Hashable] = Counter()
        for clip in self.clips:
            in_sets = clip.set in sets or not (sets and self.is_standard)
            if not (in_sets and (name := class_of(clip))):
                continue
            if counts[name] >= limit:
                self.passed_over[clip] = f"past {limit} of their class"
            elif self.length(clip) < seconds:
                self.passed_over[clip] = f"shorter than {seconds:g} s"
            else:
                chosen.append(clip)
                counts[name] += 1
        return chosen

    def samples(self, clip: Clip) -> Floats:
        """From its onset."""
        self.used.add(clip)
        return self._samples(clip)

    def candidate_of(self, clip: Clip) -> str | None:
        return clip.language if clip.language in self.candidates else None

    def audio(self, clip: Clip, line: Line, seconds: float | None = None) -> Audio:
        """From the clip's onset."""
        return line(self.samples(clip)[: None if seconds is None else round(seconds * RATE)])

    def events(self, audio: Audio, candidates: Sequence[str] | None = None) -> Iterator[Event]:
        languages = self.candidates if candidates is None else candidates
        return self.classifier.stream_events([audio.samples], rate=audio.rate, languages=languages)

    def ends(
        self, clips: Sequence[Clip], line: Line, seconds: float, candidates: Sequence[str] | None = None
    ) -> list[End]:
        """What each clip's first seconds come to, as a stream of their own."""

        def end(clip: Clip) -> End:
            self.used.add(clip)
            if (key := (clip, line, seconds, candidates)) not in self._ends:
                *_, last = self.events(self.audio(clip, line, seconds), candidates)
                assert isinstance(last, End)
                self._ends[key] = last
            return self._ends[key]

        return self.each(end, clips)

    def recordings(self, clips: Sequence[Clip], line: Line, seconds: float) -> list[End]:
        """The same as recordings, which Whisper-small may hear again."""

        def end(clip: Clip) -> End:
            audio = self.audio(clip, line, seconds)
            return self.classifier.classify(audio.samples, rate=audio.rate, languages=self.candidates)

        return self.each(end, clips)

    def each(self, trial: Callable[[T], R], cases: Sequence[T]) -> list[R]:
        self.classifier  # noqa: B018 (loaded once, before the threads want it)
        pool = ThreadPoolExecutor(self.settings.language.workers)
        try:
            results = pool.map(partial(_naming_its_file, trial), cases)
            return list(tqdm(results, total=len(cases), disable=None, leave=False))
        finally:
            pool.shutdown(cancel_futures=True)

    def length(self, clip: Clip) -> float:
        """In seconds from its onset."""
        return len(self._samples(clip)) / RATE if clip.seconds is None else clip.seconds - clip.onset


def need(cases: Sequence[T], what: str) -> Sequence[T]:
    if not cases:
        raise NotMeasurableError(f"needs {what}")
    return cases


def _samples(clip: Clip) -> Floats:
    return read(clip.path)[round(clip.onset * RATE) :][: _LONGEST_SECONDS * RATE].copy()


def _naming_its_file(trial: Callable[[T], R], case: T) -> R:
    try:
        return trial(case)
    except Exception as error:
        if isinstance(case, Clip) and case.path.name not in str(error):
            if isinstance(error, EarmarkError):
                raise EarmarkError(f"{case.path}: {error}") from error
            error.add_note(f"The recording was {case.path}")
        raise
