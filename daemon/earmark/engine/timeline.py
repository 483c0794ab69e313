"""Who spoke when, in which language. Positions are in hops of speech."""

from bisect import bisect_right
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

from earmark.common.units import HOPS_PER_SECOND
from earmark.events import Results, Segment
from earmark.policy.foreground import SYLLABLE_HOPS, WORD_HOPS
from earmark.speakers.diarization.tracker import Diarization, Speaker
from earmark.vad.speech_buffer import RecentSpeech

_MOST_RUNS = 10_000
"""A microphone can stay open for weeks. `turn` events have reported the older ones."""
_MIXED_SHARE = 0.1
"""A greeting or a quoted name does not make a call mixed."""
_LONGEST_PAUSE_HOPS = HOPS_PER_SECOND
_SLIVER_HOPS = WORD_HOPS
"""The second pass moves a turn's ends by less, which leaves a sliver of the neighbour's language inside it."""
_SURE_GENDER = 0.8


class Ending(NamedTuple):
    """What the fast path knows once a stream's audio is over."""

    diarization: Diarization
    stretches: Sequence[tuple[int, int]]
    """The position and the hop at which each stretch of unbroken speech begins."""
    custom: Results


class _Piece(NamedTuple):
    start: int
    end: int
    speaker: Speaker
    language: str | None


class Timeline:
    def __init__(self) -> None:
        self._languages: deque[tuple[int, str | None]] = deque(maxlen=_MOST_RUNS)
        """Where each finished turn began."""
        self._position = 0
        self._start: float | None = None

    def notice(self, speech: RecentSpeech) -> None:
        """A turn starts with its first speech."""
        if self._start is None and speech.spoken > self._position:
            self._start = speech.seconds_around(self._position)[1]

    def cut(self, speech: RecentSpeech, position: int, speaker: Speaker, language: str | None) -> Segment | None:
        """End the open turn at a position. Returns it, unless it is empty."""
        if self._start is None or position <= self._position:
            return None
        end, next_start = speech.seconds_around(position)
        segment = _segment(self._start, max(end, self._start), speaker, language)
        if not self._languages or self._languages[-1][1] != language:
            self._languages.append((self._position, language))
        self._position, self._start = position, next_start if position < speech.spoken else None
        return segment

    def conclude(
        self, runs: Sequence[tuple[int, Speaker]], stretches: Sequence[tuple[int, int]]
    ) -> tuple[list[Segment], dict[str, float]]:
        """After the last cut: the segments, and each language's share of the speech."""
        pieces, hops, segments = self._pieces(runs), Counter[str](), list[Segment]()
        starts, firsts = [[*column] for column in zip(*stretches, strict=True)] or ([], [])
        for piece in pieces:
            if piece.language:
                hops[piece.language] += piece.end - piece.start
            for index, start, end in _overlaps(starts, piece.start, piece.end):
                first, last = (position - starts[index] + firsts[index] for position in (start, end))
                segment = _segment(first / HOPS_PER_SECOND, last / HOPS_PER_SECOND, piece.speaker, piece.language)
                if segments and _continues(segments[-1], segment):
                    segments[-1].end = segment.end
                else:
                    segments.append(segment)
        return segments[-_MOST_RUNS:], {code: round(own / hops.total(), 4) for code, own in hops.most_common()}

    def _pieces(self, runs: Sequence[tuple[int, Speaker]]) -> list[_Piece]:
        """The speakers' runs, cut where the language changes. A voice with one language has it throughout."""
        if not (runs and self._languages):
            return []
        turns = _turns(runs, self._position)
        starts, languages = [[*column] for column in zip(*self._languages, strict=True)]
        pieces, spoken = [], defaultdict(set)
        for (start, speaker), (end, _) in pairwise([*turns, (self._position, turns[-1][1])]):
            parts = [part for part in _overlaps(starts, start, end) if part[2] - part[1] >= _SLIVER_HOPS]
            for index, *_ in parts:
                spoken[speaker.clusters].add(languages[index])
            found = [languages[index] for index, *_ in parts] or [None]
            edges = pairwise([start, *(part[1] for part in parts[1:]), end])
            pieces += [_Piece(*span, speaker, language) for span, language in zip(edges, found, strict=True)]
        only = {voice: next(iter(own)) for voice, all_ in spoken.items() if len(own := all_ - {None}) == 1}
        return [piece._replace(language=piece.language or only.get(piece.speaker.clusters)) for piece in pieces]


def is_mixed(shares: Mapping[str, float]) -> bool:
    return sum(share >= _MIXED_SHARE for share in shares.values()) > 1


def _turns(runs: Sequence[tuple[int, Speaker]], end: int) -> list[tuple[int, Speaker]]:
    """Less than a syllable shows nobody's voice, so it goes to the turn beside it."""
    ends = [*(start for start, _ in runs[1:]), end]
    heard = [run for run, until in zip(runs, ends, strict=True) if until - run[0] >= SYLLABLE_HOPS] or runs
    (_, first), *rest = (next(own) for _, own in groupby(heard, lambda run: run[1].clusters))
    return [(runs[0][0], first), *rest]


def _overlaps(starts: Sequence[int], start: int, end: int) -> Iterator[tuple[int, int, int]]:
    """Of intervals that each last until the next starts: the index, start and end of each one's part in a span."""
    for index in range(max(bisect_right(starts, start) - 1, 0), bisect_right(starts, end - 1)):
        yield index, max(start, starts[index]), min([end, *starts[index + 1 : index + 2]])


def _segment(start: float, end: float, speaker: Speaker, language: str | None) -> Segment:
    gender = speaker.traits["gender"]
    sure = gender.top if gender and gender.probs[gender.top] >= _SURE_GENDER else None
    return Segment(start=start, end=end, language=language, speaker=speaker.label, gender=sure)


def _continues(one: Segment, following: Segment) -> bool:
    is_close = round((following.start - one.end) * HOPS_PER_SECOND) <= _LONGEST_PAUSE_HOPS
    return is_close and (one.speaker, one.language) == (following.speaker, following.language)
