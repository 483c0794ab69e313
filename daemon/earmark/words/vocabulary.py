"""Whisper's tokens, and the bytes that they spell."""

import codecs
import json
import re
from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path
from typing import TypeAlias

import numpy as np

from earmark.errors import ModelError
from earmark.language.codes import CODES
from earmark.words.text import UNSPACED

Tokens: TypeAlias = tuple[int, ...]

TOKENIZER_FILE = "tokenizer.json"
_PRINTABLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
_TO_BYTES = dict(enumerate(sorted({*range(256)} - {*_PRINTABLE}), 256))
"""The file has GPT-2's alphabet, in which the other bytes are moved up to 256 and beyond."""
_NON_SPEECH = re.compile(rb"""[]["#()*+/:;<=>@\\^_`{|}~]|--|^ [-']$|\xe2\x99|\xe3\x80[\x8c-\x8f]""")
"""Whisper learnt from subtitles, which mark sounds and speakers with these. The bytes are notes and CJK brackets."""
_ANNOTATION = re.compile(rb"[\[(*]|\xe2\x99")
"""Those of them that begin the description of a sound."""
_PIECE = re.compile(r"'(?:[stmd]|re|ve|ll)| ?[^\W\d]+| ?\d+| ?[^\s\w]+")
"""No token spans two of these."""
_WORD_START = re.compile(rf"\s|(?=[^\W\u0e33\u0eb3])[{UNSPACED}]")
"""Those two vowels of Thai and Lao count as letters, but belong to the grapheme before them."""


class Vocabulary:
    def __init__(self, path: Path) -> None:
        try:
            content = json.loads(path.read_bytes())
            named = content["model"]["vocab"].items()
            self.tokens: dict[bytes, int] = {text.translate(_TO_BYTES).encode("latin-1"): n for text, n in named}
            self.special: dict[str, int] = {one["content"].strip("<|>"): one["id"] for one in content["added_tokens"]}
            self.end = self.special["endoftext"]
            """The last token before the special ones."""
            tokens = {"yue": self.special["zh"], "jv": self.special["jw"]} | self.special
            self.languages = {code: tokens[code] for code in CODES}
            """Before large-v3, Cantonese has no token of its own."""
        except (OSError, ValueError, LookupError, TypeError) as error:
            raise ModelError(f"{path} is damaged, or is not Whisper's tokenizer ({error})") from error
        self.spellings = sorted(self.tokens, key=self.tokens.__getitem__)
        self.non_speech = np.flatnonzero([bool(_NON_SPEECH.search(text)) for text in self.spellings[: self.end]])
        self.annotations = [n for n in self.non_speech if _ANNOTATION.search(self.spellings[n])]

    def encode(self, text: str) -> Tokens:
        """As Whisper would write it: byte pairs are merged in the order of their tokens."""
        tokens: list[int] = []
        for piece in _PIECE.findall(text):
            parts = [bytes([byte]) for byte in piece.encode()]
            while pairs := [
                (self.tokens[a + b], at) for at, (a, b) in enumerate(pairwise(parts)) if a + b in self.tokens
            ]:
                _, at = min(pairs)
                parts[at : at + 2] = [parts[at] + parts[at + 1]]
            tokens += [self.tokens[part] for part in parts if part in self.tokens]
        return tuple(tokens)

    def text(self, tokens: Iterable[int]) -> str:
        return b"".join(self.spellings[token] for token in tokens).decode(errors="ignore")

    def words(self, tokens: Tokens) -> list[tuple[str, range]]:
        """Each with the indices of its tokens. The first has a space before it, and no dash."""
        decoder, found, start = codecs.getincrementaldecoder("utf-8")("ignore"), list[tuple[str, range]](), 0
        for end, token in enumerate(tokens, 1):
            if not (piece := decoder.decode(self.spellings[token])):
                continue
            if found and not (_WORD_START.match(piece) and re.search(r"\w", found[-1][0])):
                earlier, own = found.pop()
                piece, start = earlier + piece, own.start
            found.append((piece, range(start, end)))
            start = end
        spaced = [(re.sub(r"\s+", " ", text), own) for text, own in found]
        return [(f" {text.lstrip('-– ')}", own) for text, own in spaced[:1]] + spaced[1:]
