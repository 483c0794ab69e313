"""Reads a text as clauses of terms: languages, and the kinds of word that phrasebook.toml lists."""

import re
import tomllib
from collections.abc import Iterator, Sequence
from enum import StrEnum
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import TypeAlias

from earmark.language.codes import ALL_NAMES, NAMES
from earmark.words.text import words

Clause: TypeAlias = list[str]
"""Each term is a `Kind`, or a language's code."""

_PUNCTUATION = re.compile(r"[,.;:!?…،؟۔।，。！？、—]")  # noqa: RUF001


class Kind(StrEnum):
    """All but the last are the phrasebook's keys, and are explained there."""

    FILLER = "fillers"
    LINK = "links"
    QUESTION = "questions"
    CUE = "cues"
    SIGN = "signs"
    WISH = "wishes"
    LIMIT = "limits"
    PLEASE = "please"
    NEGATION = "negations"
    TOPIC = "topics"
    CONJUNCTION = "conjunctions"
    SUBJECT = "subjects"
    AND = "and"
    UNLISTED = "unlisted"
    UNKNOWN = "unknown"


class Phrasebook:
    def __init__(self) -> None:
        book = tomllib.loads(Path(__file__).with_name("phrasebook.toml").read_text("utf-8"))
        self.entries = {kind: _entries(book[kind]) for kind in Kind if kind != Kind.UNKNOWN}
        lists = [*self.entries.items(), *ALL_NAMES.items()]
        self._terms = {tuple(words(entry)): term for term, entries in lists for entry in entries}
        self._longest = max(map(len, self._terms))
        self.unfinished, self._menus = _entries(book["unfinished"]), _entries(book["menus"])
        self._misheard: dict[str, str] = book["misheard"]
        self._other_objects = [*map(words, _entries(book["other_objects"]))]
        self._given_names = _entries(book["given_names"])
        self._introductions = [*map(words, _entries(book["introductions"]))]

    def clauses(self, text: str) -> list[Clause]:
        """A "please" by itself belongs to the clause before it."""
        parts: list[list[str]] = []
        for part in filter(None, map(words, _PUNCTUATION.split(text))):
            if parts and (parts[-1][-1] in self.unfinished or part[0] in self._menus):
                parts[-1] += part
            else:
                parts.append(part)
        clauses: list[Clause] = []
        for part in parts:
            for is_conjunction, own in groupby(_resolved([*self._read(part)]), Kind.CONJUNCTION.__eq__):
                if (clause := [*own]) == [Kind.PLEASE] and clauses:
                    clauses[-1] += clause
                elif not is_conjunction:
                    clauses.append(clause)
        return clauses

    def _read(self, spoken: list[str]) -> Iterator[str]:
        at = 0
        while at < len(spoken):
            longest = min(at + self._longest, len(spoken))
            end = next((end for end in range(longest, at + 1, -1) if tuple(spoken[at:end]) in self._terms), at + 1)
            term = self._terms.get(tuple(spoken[at:end]), Kind.UNKNOWN)
            if code := self._misheard.get(" ".join(spoken[at:]).removesuffix(" please")):
                term, end = code, len(spoken) - (spoken[-1] == "please")
            is_other_object = spoken[at - 2 : at] in self._other_objects and spoken[end:] in ([], ["please"])
            is_introduction = spoken[at] in self._given_names and spoken[end:] in self._introductions
            yield Kind.TOPIC if (is_other_object or is_introduction) and is_name(term) else term
            at = end


phrasebook = cache(Phrasebook)


def is_name(term: str) -> bool:
    return term in NAMES or term == Kind.UNLISTED


def _resolved(terms: Sequence[str]) -> Iterator[str]:
    for at, term in enumerate(terms):
        if term == Kind.AND:
            joins_names = 0 < at < len(terms) - 1 and is_name(terms[at - 1]) and is_name(terms[at + 1])
            yield Kind.FILLER if joins_names else Kind.CONJUNCTION
        else:
            yield from (Kind.CONJUNCTION, Kind.LINK) if term == Kind.SUBJECT else (term,)


def _entries(text: str) -> list[str]:
    return [entry.strip() for entry in text.split(",") if entry.strip()]
