"""Runs Whisper's encoder and decoder on one phrase."""

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from earmark.common.units import RATE, Floats
from earmark.features.mel import BANDS
from earmark.language.whisper.model import spectrogram
from earmark.models.network import CPU, Network
from earmark.words.alignment import FRAMES_A_SECOND, Alignment, align
from earmark.words.alphabet import Alphabet, scripts_of
from earmark.words.decoding import PrefixTree
from earmark.words.search import Bias, Hypothesis, Step, greedy, search
from earmark.words.spotting import Lexicon, spot
from earmark.words.vocabulary import TOKENIZER_FILE, Tokens, Vocabulary

ENCODER_FILE, DECODER_FILE, PROJECTION_FILE = "encoder.onnx", "decoder.onnx", "projection.onnx"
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
    tokens: Tokens
    annotation: float
    """The probability that Whisper would have begun with a note such as "[music]" or "(speaks Russian)"."""

    @property
    def mean(self) -> float:
        return self.score / (len(self.tokens) + 1)


class Recogniser:
    """Safe to use from several threads at once."""

    def __init__(self, folder: Path, stand_ins: Mapping[int, float], provider: str = CPU) -> None:
        """Without `stand_ins`, the speech is padded to 30 s."""
        self.encoder = Network(folder / ENCODER_FILE, provider=provider)
        self.decoder = Network(folder / DECODER_FILE, provider=provider)
        self.projection = Network(folder / PROJECTION_FILE, provider=provider)
        self.vocabulary, self._stand_ins = Vocabulary(folder / TOKENIZER_FILE), stand_ins
        layers = [shape for name, shape in self.decoder.inputs.items() if name.endswith(".k")]
        self.can_translate = len(layers) > layers[0][0] / 2
        """Turbo and Distil-Whisper have lost most decoder layers, and were trained again only to transcribe.

        A whole decoder has at least two layers for every three heads.
        """
        self.names_languages = not stand_ins or self.encoder.inputs["mel"][1] == BANDS
        """The large-v3 family reads the language from positions that emerge only in the whole padding."""
        self._alphabet = cache(partial(Alphabet, self.vocabulary.spellings[: self.vocabulary.end]))

    def alphabet(self, language: str) -> Alphabet:
        return self._alphabet(scripts_of(language))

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
        self._tree, self._vocabulary = PrefixTree(model.decoder, model.projection, memory), model.vocabulary
        self._most = _SPARE_TOKENS + math.ceil(_TOKENS_A_SECOND * seconds)
        self._frames = round(FRAMES_A_SECOND * seconds)
        # The prompt for English, which is what most speech is read as, costs little in the same pass.
        english = self._prompt("en")
        self._tree.extend([english])
        (first,) = self._tree.next_scores([english[:1]])
        self.languages = first[[*model.vocabulary.languages.values()]]
        """A log-likelihood for each of `CODES`."""
        self._no_speech = math.exp(first[model.vocabulary.special["notimestamps"] - 1])
        """The probability that nobody speaks."""
        self.is_likely_speech = self._no_speech <= _NO_SPEECH

    def read(
        self,
        languages: Mapping[str, float],
        width: int,
        task: Task = "transcribe",
        bias: Bias | None = None,
        alphabet: Alphabet | None = None,
    ) -> list[Reading]:
        """The likeliest texts first, in any of these languages, each of which has a log prior."""
        step, reading = self._reader([*languages], task, alphabet)
        return [*map(reading, search(step, [*languages.values()], width, self._most, bias or Bias()))]

    def read_greedily(self, languages: Mapping[str, float]) -> Iterator[list[Reading]]:
        """A text in each language, which grows by a token each time."""
        step, reading = self._reader([*languages], "transcribe")
        return ([*map(reading, rows)] for rows in greedy(step, [*languages.values()], self._most))

    def spot(self, languages: Mapping[str, float], lexicon: Lexicon, floor: float) -> list[tuple[Reading, float]]:
        """Texts in the lexicon's words that have one of its keywords, each with that keyword's bonus."""
        step, reading = self._reader([*languages], "transcribe")
        return [(reading(one), bonus) for one, bonus in spot(step, [*languages.values()], self._most, lexicon, floor)]

    def align(self, reading: Reading) -> Alignment:
        attention = self._tree.attention(self._prompt(reading.language) + reading.tokens)
        return align(attention[:, -1 - len(reading.tokens) :, : self._frames])

    def _prompt(self, language: str, task: Task = "transcribe") -> Tokens:
        special = self._vocabulary.special
        return (
            special["startoftranscript"],
            self._vocabulary.languages[language],
            special[task],
            special["notimestamps"],
        )

    def _reader(
        self, languages: Sequence[str], task: Task, alphabet: Alphabet | None = None
    ) -> tuple[Step, Callable[[Hypothesis], Reading]]:
        vocabulary, prompts = self._vocabulary, [self._prompt(code, task) for code in languages]
        first = self._tree.next_scores(prompts)
        annotations = np.exp(first[:, vocabulary.annotations]).sum(axis=1).tolist()
        first[:, vocabulary.end] = -np.inf

        def step(rows: Sequence[Hypothesis]) -> Floats:
            """The scores of what may be written. They are not normalised again, so made-up words stay unlikely."""
            texts = [prompts[row.origin] + row.tokens for row in rows]
            scores = self._tree.next_scores(texts) if rows[0].tokens else first[[row.origin for row in rows]]
            scores[:, vocabulary.non_speech] = -np.inf
            scores = scores[:, : vocabulary.end + 1]
            return scores + [alphabet.penalties(row.tokens) for row in rows] if alphabet else scores

        def reading(one: Hypothesis) -> Reading:
            text = _spoken(vocabulary.text(one.tokens))
            annotation = 0 if text[:1].isdigit() else annotations[one.origin]  # An area code has brackets too.
            own = Reading(languages[one.origin], text, one.score, one.tokens, annotation)
            return own._replace(text="") if self._is_made_up(own) else own

        return step, reading

    def _is_made_up(self, reading: Reading) -> bool:
        """Whisper invents words where it may not write "[music]". So a likely annotation counts as no speech."""
        either = 1 - (1 - self._no_speech) * (1 - reading.annotation)
        return (either > _NO_SPEECH and reading.mean < _GUESSED) or min(self._no_speech, reading.annotation) > _SOUND


def _spoken(text: str) -> str:
    words = " ".join(text.split()).lstrip("-– ")
    return words if re.search(r"\w", words) else ""
