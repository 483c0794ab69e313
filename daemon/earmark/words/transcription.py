"""Writes one phrase down, with each part of it in the language that it is spoken in."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from earmark.common.units import HOPS_PER_SECOND, RATE, Floats
from earmark.events import OTHER, UNCLEAR, Result, Status, Transcript, Word
from earmark.language.candidates import Candidates, are_close
from earmark.language.codes import CODES
from earmark.language.model import LanguageModel
from earmark.models.calibration import LogitScale
from earmark.words.alignment import FRAMES_A_SECOND, Alignment
from earmark.words.numerals import with_numerals
from earmark.words.phrases import SHORTEST_HOPS, SpokenPhrase
from earmark.words.recogniser import EncodedSpeech, Reading, Recogniser, Task
from earmark.words.settings import TranscriptSettings
from earmark.words.text import words

_SCALE = LogitScale(limit=2.2, half_seconds=2.5)
"""Of Whisper's language token, which is far too sure that a single word is English."""
_STAY = 0.8
"""The probability that a phrase is in the language that its speaker has had so far."""
_CARRY_SECONDS = 4
"""A phrase that is much shorter than this belongs with the one before it, and is seldom in another language."""
_IDENTIFIED_SECONDS = 6
_FOREIGN = 0.2
"""Given the wrong language, Whisper is about so likely to note only that a foreign one is spoken."""
_MOST_SHARED_WORDS = 3
"""A name or a number is the same in English. A longer text that is the same has not been translated."""
_LONGEST_TOKEN_HOPS = 15
"""More speech than this without a token has been left out."""
_SEARCHED_HOPS, _END_HOPS, _SHORTEST_PART_HOPS = 4, 20, 15
_FOREIGN_LEAD = -2.0
"""The log-odds of a phrase's language at one of its ends, below which the parts are worth a try."""
_SPLIT_GAIN = 1.1
"""Whisper does better with whole sentences, so the parts must be clearly better."""
_FRAMES_A_HOP = FRAMES_A_SECOND // HOPS_PER_SECOND
_CHINESE = {"zh": "simplified", "yue": "traditional"}


class PendingPhrase(NamedTuple):
    """A phrase to be written down."""

    phrase: SpokenPhrase
    speaker: str
    candidates: Candidates
    expected: Result | None = None
    """Its speaker's language."""
    previous: Transcript | None = None


def unwritten(phrase: SpokenPhrase) -> Status:
    cause = f"no words were made out from {phrase.start:g} to {phrase.end:g} s"
    return Status(code=UNCLEAR, message=f"some speech has no text: {cause}")


@dataclass(frozen=True)
class Transcriber:
    recogniser: Recogniser
    settings: TranscriptSettings
    identifier: LanguageModel | None = None
    """It checks the ends of a long phrase, and names the language for a recogniser that cannot."""

    def transcribe(self, pending: PendingPhrase) -> list[Transcript | Status]:
        """Whisper skips speech in a second language, or spells it by its sound. Such a phrase is read in parts."""
        phrase, speech = pending.phrase, self.recogniser.hear(pending.phrase.samples)
        if not (reading := self._best_reading(speech, pending)).text:
            return [unwritten(phrase)]
        alignment = speech.align(reading)
        timed = [*_timed(phrase, self._spelt(reading), alignment)]
        whole = Transcript(
            start=phrase.start,
            end=phrase.end,
            speaker=pending.speaker,
            language=reading.language,
            text="".join(word.text for word in timed).strip(),
            confidence=round(math.exp(reading.mean), 2),
            words=timed,
        )
        omission, unclear = _edge_of_omission(phrase, alignment), list[Status]()
        if places := omission or self._places_of_change(pending, whole.language):
            first, second = (pending._replace(phrase=part) for part in phrase.split(places))
            parts = self.transcribe(first) + self.transcribe(second._replace(previous=None))
            written = [one for one in parts if isinstance(one, Transcript)]
            if _say_more(written, whole) if omission else _show_a_change(written, whole):
                return parts
            unclear = [one for one in parts if omission and isinstance(one, Status)]
        whole.english = self._english(speech, whole) if self.settings.translate else None
        return [whole, *unclear]

    def _places_of_change(self, pending: PendingPhrase, language: str) -> range | None:
        """The phrase's middle hops, if one of its ends sounds like another language."""
        hops, spoken, candidates = pending.phrase.hops, pending.phrase.spoken, pending.candidates
        if not self.identifier or len(spoken) < 2 * _SHORTEST_PART_HOPS:
            return None
        for end in (spoken[:_END_HOPS], spoken[-_END_HOPS:]):
            scores = self.identifier.score(SpokenPhrase(hops[end[0] : end[-1] + 1]).samples, True).languages
            if candidates.lead(scores, candidates.label_of(language)) < _FOREIGN_LEAD:
                return range(spoken[_SHORTEST_PART_HOPS - 1] + 1, spoken[-_SHORTEST_PART_HOPS] + 1)
        return None

    def _best_reading(self, speech: EncodedSpeech, pending: PendingPhrase) -> Reading:
        seconds = len(pending.phrase.spoken) / HOPS_PER_SECOND
        scores = _SCALE.after(seconds) * speech.languages
        if self.identifier and not self.recogniser.names_languages:
            scores = self.identifier.score(pending.phrase.samples[: _IDENTIFIED_SECONDS * RATE]).languages
        best = self._read(speech, _language(scores, pending, seconds))
        # In its likeliest language, Whisper finds words even in a noise.
        may_be_foreign = best.annotation > _FOREIGN if best.text else speech.is_likely_speech
        if may_be_foreign and best.language != (likeliest := CODES[scores.argmax()]):
            return max(best, self._read(speech, likeliest), key=lambda reading: (bool(reading.text), reading.mean))
        return best

    def _read(self, speech: EncodedSpeech, language: str, task: Task = "transcribe") -> Reading:
        """By the mean, or the shortest text would win."""
        alphabet = self.recogniser.alphabet(language if task == "transcribe" else "en")
        return max(speech.read({language: 0}, self.settings.beam, task, alphabet=alphabet), key=lambda one: one.mean)

    def _spelt(self, reading: Reading) -> list[tuple[str, range]]:
        """Whisper mixes the two Chinese scripts. Each character has one in the other, but which depends on the rest."""
        texts, tokens = zip(*self.recogniser.vocabulary.words(reading.tokens), strict=True)
        if usual := _CHINESE.get(reading.language):
            whole = _converter(self.settings.chinese or usual).convert("".join(texts))
            texts = tuple(whole[start:end] for start, end in pairwise([0, *accumulate(map(len, texts[:-1])), None]))
        return [*zip(with_numerals(texts, reading.language), tokens, strict=True)]

    def _english(self, speech: EncodedSpeech, original: Transcript) -> str | None:
        if original.language == "en":
            return original.text
        if not self.recogniser.can_translate:
            return None
        english = self._read(speech, original.language, "translate").text
        return None if _is_copy(english, original.text) else english


def _edge_of_omission(phrase: SpokenPhrase, alignment: Alignment) -> range | None:
    """The hops among which the most speech without a token begins, or else ends, if that is too much."""
    spoken = phrase.spoken
    marks = np.array([0, *np.searchsorted(spoken, alignment.peaks // _FRAMES_A_HOP), len(spoken)])
    if (lengths := np.diff(marks)).max() <= _LONGEST_TOKEN_HOPS:
        return None
    gap = int(lengths.argmax())
    first, last = (marks[gap or 1] + np.array([-_SEARCHED_HOPS, _SEARCHED_HOPS])).clip(
        SHORTEST_HOPS, len(spoken) - SHORTEST_HOPS
    )
    return range(spoken[first - 1] + 1, spoken[last] + 1)


def _say_more(parts: Sequence[Transcript], whole: Transcript) -> bool:
    return sum(map(_length, parts)) > _SPLIT_GAIN * _length(whole)


def _show_a_change(parts: Sequence[Transcript], whole: Transcript) -> bool:
    """Words that are spelt by their sound are as many, but less sure."""
    before, *after = (_length(one) * (one.confidence or 0) for one in (whole, *parts))
    return any(one.language != whole.language for one in parts) and sum(after) > _SPLIT_GAIN * before


def _length(transcript: Transcript) -> int:
    """In words. Each digit is one, however it is written."""
    return len(words(re.sub(r"\d", r" \g<0> ", transcript.text)))


def _timed(phrase: SpokenPhrase, spelt: Sequence[tuple[str, range]], alignment: Alignment) -> Iterator[Word]:
    """An alignment gives each pause to the words beside it, so they are trimmed to the speech that has their peaks."""
    spoken, offset = phrase.spoken, phrase.hops[0].number * _FRAMES_A_HOP
    breaks = np.diff(spoken) > 1
    starts, ends = _FRAMES_A_HOP * spoken[np.r_[True, breaks]], _FRAMES_A_HOP * (spoken[np.r_[breaks, True]] + 1)
    stretches = np.searchsorted((ends[:-1] + starts[1:]) / 2, alignment.peaks)
    for text, tokens in spelt:
        limits = starts[stretches[tokens[0]]], ends[stretches[tokens[-1]]]
        start, end = (offset + alignment.edges[[tokens.start, tokens.stop]].clip(*limits)) / FRAMES_A_SECOND
        yield Word(start=start, end=end, text=text)


@cache
def _converter(script: str) -> Any:
    from opencc import OpenCC

    return OpenCC("t2s.json" if script == "simplified" else "s2t.json")


def _is_copy(english: str, original: str) -> bool:
    """A model that was fine-tuned to transcribe may have forgotten how to translate."""
    said = words(original)
    return words(english) == said and sum(not word.isdigit() for word in said) > _MOST_SHARED_WORDS


def _language(scores: Floats, pending: PendingPhrase, seconds: float) -> str:
    candidates, expected, previous = pending.candidates, pending.expected, pending.previous
    so_far = np.array([expected.probs.get(label, 0) if expected else 0 for label in candidates.labels], float)
    prior = candidates.predicted(so_far, _STAY)
    if previous and previous.speaker == pending.speaker:
        carried = math.exp(-seconds / _CARRY_SECONDS)
        prior *= 1 - carried
        prior[candidates.labels.index(candidates.label_of(previous.language))] += carried
    label = candidates.labels[candidates.posterior(scores, prior).argmax()]
    if label != OTHER:
        return label
    ranked = (CODES[index] for index in np.argsort(-scores))
    return next(code for code in ranked if not any(are_close(code, other) for other in candidates.labels))
