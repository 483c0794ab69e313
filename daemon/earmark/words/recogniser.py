"""Runs Whisper's encoder and decoder on one phrase."""

import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from earmark.common.units import RATE, Floats
from earmark.language.whisper.model import spectrogram
from earmark.models.network import CPU, Network
from earmark.words.search import Bias, Hypothesis, search
from earmark.words.vocabulary import TOKENIZER_FILE, Vocabulary

ENCODER_FILE, DECODER_FILE = "encoder.onnx", "decoder.onnx"
_POSITIONS, _TRAILING_POSITIONS = 1500, 15
"""Some real silence before the stand-ins helps the decoder to finish the last word, and then to stop."""
_TOKENS_A_SECOND, _SPARE_TOKENS = 25, 8
"""Whisper spells some scripts byte by byte."""
_NO_SPEECH, _GUESSED = 0.6, -1.0
"""Whisper's own test of a text that is made up: speech is unlikely, and so are the words."""
_SOUND = 0.4
"""If both `nospeech` and an annotation are likelier than this, even likely words only imitate a sound."""


Task: TypeAlias = Literal["transcribe", "translate"]


class Reading(NamedTuple):
    language: str
    text: str
    """Empty if no words were said."""
    score: float
    """Its log-probability."""
    tokens: int
    annotation: float
    """The probability that Whisper would have begun with a note such as "[music]" or "(speaks Russian)"."""

    @property
    def mean(self) -> float:
        return self.score / (self.tokens + 1)


class Recogniser:
    """Safe to use from several threads at once."""

    def __init__(self, folder: Path, stand_ins: Mapping[int, float], provider: str = CPU) -> None:
        """Without `stand_ins`, the speech is padded to 30 s."""
        self.encoder = Network(folder / ENCODER_FILE, provider=provider)
        self.decoder = Network(folder / DECODER_FILE, provider=provider)
        self.vocabulary, self._stand_ins = Vocabulary(folder / TOKENIZER_FILE), stand_ins
        layers = [shape for name, shape in self.decoder.inputs.items() if name.endswith(".k")]
        self.can_translate = len(layers) > layers[0][0] / 2
        """Turbo and Distil-Whisper have lost most decoder layers, and were trained again only to transcribe.

        A whole decoder has at least two layers for every three heads.
        """

    def hear(self, samples: Floats) -> "EncodedSpeech":
        mel = spectrogram(samples, self.encoder.inputs["mel"][1])
        silence = range(len(mel) // 2 - 1, _POSITIONS)
        stand_ins = dict.fromkeys(silence[:_TRAILING_POSITIONS] if self._stand_ins else silence, 1.0) | {
            **self._stand_ins
        }
        positions, spans = np.array([*stand_ins], np.int64), np.array([*stand_ins.values()], np.float32)
        memory = self.encoder.run(mel=mel, positions=positions, log_spans=np.log(spans))
        return EncodedSpeech(self, dict(zip(self.encoder.outputs, memory, strict=True)), len(samples) / RATE)


class EncodedSpeech:
    """A phrase that has been through the encoder, and can be read in several ways."""

    def __init__(self, model: Recogniser, memory: Mapping[str, Floats], seconds: float) -> None:
        self._decoder, self._vocabulary, self._memory = model.decoder, model.vocabulary, memory
        special, languages = model.vocabulary.special, model.vocabulary.languages
        self._most = _SPARE_TOKENS + math.ceil(_TOKENS_A_SECOND * seconds)
        shapes = {name: shape for name, shape in model.decoder.inputs.items() if name.startswith("past.")}
        self._past = {name: np.zeros((1, heads, 0, size), np.float32) for name, (_, heads, _, size) in shapes.items()}
        (first,) = self._step([0], [special["startoftranscript"]])
        self._begun = self._past
        self.languages = first[[*languages.values()]]
        """A log-likelihood for each of `CODES`."""
        self._no_speech = math.exp(first[special["notimestamps"] - 1])
        """The probability that nobody speaks."""

    def read(
        self,
        languages: Mapping[str, float],
        width: int,
        task: Task = "transcribe",
        bias: Bias | None = None,
    ) -> list[Reading]:
        """The likeliest texts first, in any of these languages, each of which has a log prior."""
        vocabulary, codes, rows = self._vocabulary, [*languages], range(len(languages))
        self._past = self._begun
        self._step([0] * len(codes), [vocabulary.languages[code] for code in codes])
        self._step(rows, [vocabulary.special[task]] * len(codes))
        first = self._step(rows, [vocabulary.special["notimestamps"]] * len(codes))
        annotations = np.exp(first[:, vocabulary.annotations]).sum(axis=1).tolist()

        def reading(one: Hypothesis) -> Reading:
            text = _spoken(vocabulary.text(one.tokens))
            annotation = 0 if text[:1].isdigit() else annotations[one.origin]  # An area code has brackets too.
            own = Reading(codes[one.origin], text, one.score, len(one.tokens), annotation)
            return own._replace(text="") if self._is_made_up(own) else own

        found = search(self._text_step, self._words(first), [*languages.values()], width, self._most, bias or Bias())
        return [*map(reading, found)]

    def _is_made_up(self, reading: Reading) -> bool:
        """Whisper invents words where it may not write "[music]". So a likely annotation counts as no speech."""
        either = 1 - (1 - self._no_speech) * (1 - reading.annotation)
        return (either > _NO_SPEECH and reading.mean < _GUESSED) or min(self._no_speech, reading.annotation) > _SOUND

    def _text_step(self, parents: Sequence[int], tokens: Sequence[int]) -> Floats:
        return self._words(self._step(parents, tokens))

    def _words(self, scores: Floats) -> Floats:
        """The scores of what may be written. They are not normalised again, so made-up words stay unlikely."""
        scores[:, self._vocabulary.non_speech] = -np.inf
        return scores[:, : self._vocabulary.end + 1]

    def _step(self, parents: Sequence[int], tokens: Sequence[int]) -> Floats:
        numbers = {"parents": parents, "tokens": tokens, "position": [next(iter(self._past.values())).shape[2]]}
        inputs = {name: np.array(values, np.int64) for name, values in numbers.items()}
        *past, scores = self._decoder.run(**inputs, **self._memory, **self._past)
        self._past = dict(zip(self._past, past, strict=True))
        return scores


def _spoken(text: str) -> str:
    words = " ".join(text.split()).lstrip("-– ")
    return words if re.search(r"\w", words) else ""
