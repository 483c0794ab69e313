"""Finds a request for a language in a text.

A request is a run of clauses that name a language and have no words but the phrasebook's. Any other word may change
the meaning, as in "my Spanish teacher", unless it stands apart from the name in what is plainly a plea.
"""

from collections.abc import Collection
from functools import partial
from itertools import chain, dropwhile, groupby, pairwise, takewhile
from typing import NamedTuple

from earmark.language.candidates import are_close
from earmark.language.codes import NAMES
from earmark.words.phrasebook import Clause, Kind, is_name, phrasebook
from earmark.words.text import words

_WISHES = {Kind.WISH, Kind.LIMIT, Kind.PLEASE}
_CUES = {Kind.CUE, Kind.SIGN, *_WISHES}
_SIGNS = {Kind.SIGN, Kind.LIMIT, "en"}
_NO_ENGLISH = {Kind.NEGATION, "en"}
_MOST_UNKNOWN, _MOST_UNKNOWN_WITH_CUE = 1, 4
"""Whisper may make several words of a name that it does not know."""


class Intent(NamedTuple):
    """All that is kept of what a caller said."""

    language: str | None = None
    """That was asked for, candidate or not. A close candidate stands in for it."""
    refused: frozenset[str] = frozenset()
    phrases: frozenset[str] = frozenset()
    """Of those that were listened for."""
    may_follow: bool = False
    """The speech breaks off where a request may yet come."""
    is_incomplete: bool = False
    """The phrase has ended, but the next may complete a request."""
    is_mixed: bool = False


class Wording:
    """What a text shows of a request, even if some of its words are misheard."""

    def __init__(self, text: str) -> None:
        terms, spoken = [*chain(*phrasebook().clauses(text))], words(text)
        self.letters = sum(map(len, spoken))
        self.has_cue = bool(_CUES & {*terms})
        self.has_sign = bool(_SIGNS & {*terms}) or (self.has_cue and "in" in spoken)
        """It has words that seldom come without a language's name."""
        self.has_unlisted, self.has_unknown = Kind.UNLISTED in terms, Kind.UNKNOWN in terms
        self.lacks_english = {*terms} >= _NO_ENGLISH
        is_marked = bool(_SIGNS & {*terms} or _names(terms))
        most = _MOST_UNKNOWN_WITH_CUE if self.has_cue else _MOST_UNKNOWN
        self.has_strayed = not is_marked and terms.count(Kind.UNKNOWN) > most
        """It has too many other words to be a request."""
        self.has_topic = Kind.TOPIC in terms
        self.is_near_request = (is_marked or self.has_cue) and not self.has_strayed
        is_lost = Kind.NEGATION in terms and "understand" in spoken
        self.is_incomplete = self.has_sign or is_lost or (self.has_cue and spoken[-1] in phrasebook().unfinished)
        """A name may well come after a pause, as it does after "I need an interpreter" or "I don't understand"."""


def phrases_in(text: str, phrases: Collection[str]) -> frozenset[str]:
    spoken = f" {' '.join(words(text))} "
    return frozenset(phrase for phrase in phrases if f" {' '.join(words(phrase))} " in spoken)


def interpret(text: str, candidates: Collection[str], *, is_finished: bool, needs_cue: bool = False) -> Intent:
    """Unless the speech `is_finished`, its last clause may still take another turn, and its last word is cut."""
    clauses = phrasebook().clauses(text)
    last = [] if is_finished or not clauses else clauses.pop()
    may_follow = _may_follow(clauses, last)
    named, preferred, refused = list[str](), list[str](), set[str]()
    for is_understood, own in groupby(clauses, partial(_is_understood, needs_cue=needs_cue)):
        run = [*own]
        terms, is_alone = {*chain(*run)}, len(run) == len(clauses) and is_finished
        if is_understood and (_CUES & terms or terms >= _NO_ENGLISH or (is_alone and not needs_cue)):
            for clause, following in pairwise([*run, []]):
                negated = _negated(clause, following)
                is_asking = _is_asking(clause, run) and not (needs_cue and _is_an_order(clause))
                wanted = [name for name in filter(is_name, clause) if is_asking and name not in negated]
                named, refused = named + wanted, refused | negated
                preferred = wanted if wanted and _WISHES & {*clause} else preferred
    if named[-1:] == ["yue"] and "yue" not in refused:  # It says which kind of Chinese is meant.
        named, preferred = (["yue" if code == "zh" else code for code in own] for own in (named, preferred))
    acceptable = [code for code in candidates if code not in refused]
    offered = [stand_in(code, acceptable) for code in preferred or named if code not in refused]
    asked = None if may_follow else _chosen(offered, acceptable, has_cue=bool(_CUES & {*chain(*clauses)}))
    if asked == Kind.UNLISTED:  # It has no code, but whoever asks for it does not want English.
        refused.add("en")
    return Intent(asked if asked in NAMES else None, frozenset(refused & NAMES.keys()), may_follow=may_follow)


def _chosen(offered: list[str], candidates: Collection[str], *, has_cue: bool) -> str | None:
    """Either will do after "Russian or Ukrainian, please". "English or Spanish?" asks for neither."""
    if len({*offered}) > 1 and ("en" in offered or not has_cue):
        return None
    return min(offered, key=lambda code: (code not in candidates, code not in NAMES), default=None)


def _may_follow(clauses: list[Clause], unfinished: Clause) -> bool:
    if not unfinished or Kind.TOPIC in unfinished:
        return False
    whole, cues = unfinished[:-1], {Kind.CUE, Kind.SIGN} & {*unfinished}
    is_promising = all(map(_may_be_asking, clauses)) or bool(_names(whole) or {Kind.QUESTION, *_CUES} & {*unfinished})
    # A name that is misheard is an unknown word.
    is_garbled = bool(cues) and whole.count(Kind.UNKNOWN) <= _MOST_UNKNOWN_WITH_CUE // 2
    return is_promising and (_may_be_asking(whole) or is_garbled)


def _names(terms: Clause) -> set[str]:
    return {*filter(is_name, terms)}


def _is_plea(clause: Clause) -> bool:
    is_booking = is_name(clause[0]) and clause[1:2] == [Kind.SIGN]  # "Somali interpreter for the clinic"
    is_urged = clause[0] == Kind.QUESTION or is_booking or bool(_WISHES & {*clause})
    return Kind.LIMIT in clause or (
        is_urged and bool({Kind.CUE, Kind.SIGN} & {*clause}) and Kind.NEGATION not in clause
    )


def _may_be_asking(clause: Clause) -> bool:
    return Kind.TOPIC not in clause and (Kind.UNKNOWN not in clause or _is_plea(clause))


def _is_understood(clause: Clause, *, needs_cue: bool) -> bool:
    if Kind.TOPIC in clause or Kind.UNKNOWN not in clause:
        return Kind.TOPIC not in clause
    # In "nail polish" and "French lessons", the name is no name.
    is_apart = not any(Kind.UNKNOWN in pair and _names([*pair]) for pair in pairwise(clause))
    ends_politely = _ends_politely(clause) and clause[-3] == Kind.FILLER and Kind.NEGATION not in clause
    return bool(_names(clause)) and is_apart and (_is_plea(clause) or (ends_politely and not needs_cue))


def _ends_politely(clause: Clause) -> bool:
    return len(clause) > 2 and is_name(clause[-2]) and clause[-1] == Kind.PLEASE


def _is_asking(clause: Clause, run: list[Clause]) -> bool:
    """Without a cue, "it is French" only answers a clause such as "I need an interpreter", or "no English"."""
    is_answer = any((Kind.SIGN in other and not _names(other)) or "en" in _negated(other, []) for other in run)
    return bool(_CUES & {*clause}) or Kind.LINK not in clause or is_answer


def _is_an_order(clause: Clause) -> bool:
    """As in "I'd like the Italian, please", which has a wish, but nothing about speaking."""
    is_object = any(before == Kind.LINK and is_name(term) for before, term in pairwise(clause))
    return is_object and not {Kind.CUE, Kind.SIGN, Kind.LIMIT} & {*clause}


def _negated(clause: Clause, following: Clause) -> set[str]:
    if Kind.NEGATION not in clause:  # "Spanish? No" takes it back, and "Spanish. I don't understand" does not.
        is_retraction = following[:1] == [Kind.NEGATION] and {*following} <= {Kind.NEGATION, Kind.FILLER}
        return _names(clause) if is_retraction and not _WISHES & {*clause} else set()
    # In "I don't understand Somali please" and "my English is not good Somali please", a full stop was left out.
    if _ends_politely(clause) and clause[-2] != "en" and clause[-3] in (Kind.CUE, Kind.LINK):
        return _names(clause[:-2])
    after = [*dropwhile(lambda term: not is_name(term), clause[clause.index(Kind.NEGATION) :])]
    # A list of names has fillers between them. In "no English French please", a comma was left out.
    scope = takewhile(lambda pair: Kind.FILLER in pair and pair[1] not in _CUES, pairwise(after))
    return _names([*after[:1], *(term for _, term in scope)]) or _names(clause)


def stand_in(code: str, candidates: Collection[str]) -> str:
    """Whoever asks for Hindi is better served in Urdu than in no language."""
    return code if code in candidates else next((other for other in candidates if are_close(code, other)), code)
