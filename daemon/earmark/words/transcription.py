"""Writes one phrase down, in the language that it is spoken in."""

from typing import NamedTuple

import numpy as np

from earmark.common.units import Floats
from earmark.events import OTHER, Result, Transcript
from earmark.language.candidates import Candidates, are_close
from earmark.language.codes import CODES
from earmark.words.phrases import SpokenPhrase
from earmark.words.recogniser import Reading, Recogniser, Task
from earmark.words.settings import TranscriptSettings

_SCALE = 1.8
"""Whisper's language token is too unsure of short speech. This is what the shipped adapter's calibration found."""
_STAY = 0.8
"""The probability that a phrase is in the language that its speaker has had so far."""
_NO_SPEECH, _GUESSED = 0.6, -1.0
"""Whisper's own test of a text that is made up: a likely `nospeech` token, and unlikely words."""


class Dictation(NamedTuple):
    """A phrase to be written down."""

    phrase: SpokenPhrase
    speaker: str
    candidates: Candidates
    expected: Result | None = None
    """Its speaker's language."""


def transcribe(recogniser: Recogniser, dictation: Dictation, settings: TranscriptSettings) -> Transcript | None:
    """None if it holds no words."""
    phrase = dictation.phrase
    speech = recogniser.hear(phrase.samples)

    def read(language: str, task: Task = "transcribe") -> Reading:
        """By the mean, or the shortest text would win."""
        return max(speech.read({language: 0}, settings.beam, task), key=lambda reading: reading.mean)

    best = read(_language(speech.languages, dictation.candidates, dictation.expected))
    if not best.text and best.language != (likeliest := CODES[speech.languages.argmax()]):
        best = read(likeliest)  # In the wrong language, Whisper only notes that a foreign one is spoken.
    language = best.language
    if not best.text or (speech.no_speech > _NO_SPEECH and best.mean < _GUESSED):
        return None
    own = Transcript(start=phrase.start, end=phrase.end, speaker=dictation.speaker, language=language, text=best.text)
    if settings.translate:
        own.english = best.text if language == "en" else read(language, "translate").text
    return own


def _language(scores: Floats, candidates: Candidates, expected: Result | None) -> str:
    so_far = np.array([expected.probs.get(label, 0) for label in candidates.labels]) if expected else 0
    label = candidates.labels[
        candidates.posterior(_SCALE * scores, _STAY * so_far + (1 - _STAY) * candidates.prior).argmax()
    ]
    if label != OTHER:
        return label
    ranked = (CODES[index] for index in np.argsort(-scores))
    return next(code for code in ranked if not any(are_close(code, other) for other in candidates.labels))
