"""Who spoke when, in which language."""

from collections import Counter, deque
from collections.abc import Mapping
from itertools import groupby

from earmark.events import Segment
from earmark.vad.speech_buffer import RecentSpeech

_MOST_SEGMENTS = 10_000
"""A microphone can stay open for weeks. `turn` events have reported the older ones."""
_MIXED_SHARE = 0.1
"""A greeting or a quoted name does not make a call mixed."""


class Timeline:
    def __init__(self) -> None:
        self.segments: deque[Segment] = deque(maxlen=_MOST_SEGMENTS)
        self._hops_by_language: Counter[str] = Counter()
        self._position = 0
        self._start: float | None = None

    def notice(self, speech: RecentSpeech) -> None:
        """A segment starts with its first speech."""
        if self._start is None and speech.spoken > self._position:
            self._start = speech.seconds_around(self._position)[1]

    def cut(self, speech: RecentSpeech, position: int, speaker: str, language: str | None) -> Segment | None:
        """End the open segment at a position. Returns it, unless it is empty."""
        if self._start is None or position <= self._position:
            return None
        end, next_start = speech.seconds_around(position)
        segment = Segment(start=self._start, end=max(end, self._start), language=language, speaker=speaker)
        if language:
            self._hops_by_language[language] += position - self._position
        self._position, self._start = position, next_start if position < speech.spoken else None

        last = self.segments[-1] if self.segments else None
        if last and (last.speaker, last.language) == (speaker, language):
            self.segments[-1] = last.model_copy(update={"end": segment.end})
        else:
            self.segments.append(segment)
        return segment

    def named_segments(self, names: Mapping[str, str]) -> list[Segment]:
        """With the names that some labels' voices have been found to have."""
        renamed = (s.model_copy(update={"speaker": names.get(s.speaker, s.speaker)}) for s in self.segments)
        runs = (list(run) for _, run in groupby(renamed, lambda segment: (segment.speaker, segment.language)))
        return [run[0].model_copy(update={"end": run[-1].end}) for run in runs]

    def language_shares(self) -> dict[str, float]:
        total = self._hops_by_language.total()
        return {language: round(hops / total, 4) for language, hops in self._hops_by_language.most_common()}

    @property
    def is_mixed(self) -> bool:
        return sum(share >= _MIXED_SHARE for share in self.language_shares().values()) > 1
