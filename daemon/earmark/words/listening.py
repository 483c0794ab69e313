"""Listens to a caller for a request, a rule's phrase or borrowed words. The text goes no further than this.

Speech is first read greedily, which is cheap and settles most of it. Only if that free reading is near a request is
one searched for, which counts if its likelihood and its prior together beat the free reading.
"""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

from earmark.common.units import RATE, Floats
from earmark.language.codes import CODES
from earmark.words.expectation import phrase_bias, request_lexicon
from earmark.words.mixing import Opening, read_twice, shipped_model
from earmark.words.recogniser import EncodedSpeech, Reading, Recogniser
from earmark.words.requests import Intent, Wording, interpret, phrases_in
from earmark.words.vocabulary import Vocabulary

_LANGUAGE_WEIGHT = 0.3
"""Whisper is far too sure that a single word is English."""
_EXPECTED_LANGUAGE, _UNLIKELY_LANGUAGE = 0.7, -2.5
"""English and the candidates gain the first. Speech is not read freely as English if that is as far behind."""
_LANGUAGES, _PHRASE_WIDTH = 3, 4
_SHORT_SECONDS, _CLEAR = 2.5, -2.0
"""Speech without a cue is searched only if it is this short. A reading as likely as this stands, unless it has both a
cue and a word that may be a misheard name."""
_UNSURE = -5.0
"""A free reading counts as at least this likely. Beating a text that Whisper itself only guesses at proves nothing."""
_LEAST_BARE = -4.0
"""For a name without a cue or a sign. Any foreign word sounds a little like one of so many names."""
_REQUEST, _CUED, _SIGNALLED = 1.0, 3.0, 3.0
"""Log odds, which add up: for any request, for one with a cue, and for a sign that the free reading has too."""
_SLACK = 3.0
"""The search can only estimate what a name will score. Near a request, it is worth following more of them."""
_LEAST_LENGTH = 0.6
"""Of the free reading's. Whisper too readily ends a text that has gone wrong."""


class Asking(IntEnum):
    """How ready to be for a request."""

    NEVER = 0
    LATE = 1
    """In the middle of a call, a name alone answers some other question: "Italian" may be a salad dressing."""
    OPENING = 2


class Utterance(NamedTuple):
    """Speech to be listened to."""

    samples: Floats
    candidates: tuple[str, ...]
    """Any language may be asked for, and these are only likelier."""
    phrases: tuple[str, ...]
    is_finished: bool
    may_mix: bool = False
    """It is in a language in which English words can be found."""
    asking: Asking = Asking.OPENING


def listen(recogniser: Recogniser, utterance: Utterance) -> Intent:
    speech, vocabulary = recogniser.hear(utterance.samples), recogniser.vocabulary
    intent = _request(speech, vocabulary, utterance) if utterance.asking else Intent()
    if utterance.phrases:
        languages, bias = _languages(speech, utterance.candidates), phrase_bias(vocabulary, utterance.phrases)
        best, *_ = speech.read(languages, _PHRASE_WIDTH, bias=bias)
        intent = intent._replace(phrases=phrases_in(best.text, utterance.phrases))
    if utterance.may_mix and not intent.language:
        intent = intent._replace(is_mixed=shipped_model().is_mixed([read_twice(speech, vocabulary.tokens)]))
    return intent


def reread(recognisers: Sequence[Recogniser], opening: Opening) -> Intent:
    readings = [read_twice(one.hear(opening.samples), one.vocabulary.tokens) for one in recognisers]
    return Intent(is_mixed=shipped_model().is_mixed(readings))


def _languages(speech: EncodedSpeech, candidates: Sequence[str]) -> dict[str, float]:
    """To read it in, with their log priors, the likeliest first. One word says too little to choose only one."""
    scores = dict(zip(CODES, (_LANGUAGE_WEIGHT * speech.languages).tolist(), strict=True))
    for code in {"en", *candidates}:
        scores[code] += _EXPECTED_LANGUAGE
    ranked = sorted(scores, key=lambda code: -scores[code])
    expected = [code for code in ranked if code in candidates or not candidates][:_LANGUAGES]
    return {code: scores[code] - scores[ranked[0]] for code in (ranked[0], *expected, "en")}


def _request(speech: EncodedSpeech, vocabulary: Vocabulary, utterance: Utterance) -> Intent:
    languages, is_finished = _languages(speech, utterance.candidates), utterance.is_finished
    is_late = utterance.asking is Asking.LATE
    is_short = is_finished and not is_late and len(utterance.samples) <= _SHORT_SECONDS * RATE
    # A request may come anywhere in English. In the opening, the end of an unfinished phrase will be heard later.
    is_read_whole = is_short or (next(iter(languages)) == "en" and (is_finished or is_late))
    readings = _free_readings(speech, languages, is_read_whole=is_read_whole)
    free, wordings = max(readings, key=lambda one: one.score), [Wording(one.text) for one in readings]
    plain, said = _intent(free, utterance), Wording(free.text)
    if plain.language or said.has_topic:
        return plain
    if not is_finished:  # A search can wait for the end of the phrase.
        return plain._replace(may_follow=plain.may_follow or said.is_incomplete)
    plain = plain._replace(is_incomplete=said.is_incomplete and plain.refused <= {"en"})
    is_near = any(one.is_near_request for one in wordings)
    is_clear = free.score >= _CLEAR and not (is_near and said.has_unknown)
    if is_clear or not (is_near or is_short):
        return plain

    best, best_score = plain, max(free.score, _UNSURE)
    floor = best_score - _REQUEST - _CUED - _SIGNALLED * said.has_sign - _SLACK * is_near
    least = max(1, _LEAST_LENGTH * min(one.letters for one in wordings))
    lexicon = request_lexicon(vocabulary, utterance.candidates, languages, free.text)
    for reading, bonus in speech.spot(languages, lexicon, floor):
        intent, wording, score = _intent(reading, utterance), Wording(reading.text), reading.score + bonus
        is_credible = wording.letters >= least and (wording.has_cue or wording.has_sign or score >= _LEAST_BARE)
        score += _log_prior(intent, wording, said)
        # Whisper needs no help with "English", but may well drop the "no" before it.
        if is_credible and score > best_score and intent.language not in {"en", *plain.refused}:
            best, best_score = intent, score
    return best._replace(refused=best.refused | plain.refused)


def _intent(reading: Reading, utterance: Utterance) -> Intent:
    is_late = utterance.asking is Asking.LATE
    return interpret(reading.text, utterance.candidates, is_finished=utterance.is_finished, needs_cue=is_late)


def _log_prior(intent: Intent, wording: Wording, free: Wording) -> float:
    """A refusal or an unlisted language has a request's, or the request would beat it by dropping a word."""
    if not (intent.language or intent.refused - {"en"} or wording.has_unlisted):
        return 0
    # An unknown word beside "no English" is seldom anything but a name.
    is_cued = wording.has_cue or (free.lacks_english and free.has_unknown)
    return _REQUEST + _CUED * is_cued + _SIGNALLED * (free.has_sign and wording.has_sign)


def _free_readings(speech: EncodedSpeech, languages: dict[str, float], *, is_read_whole: bool) -> list[Reading]:
    """In the likeliest language, and in English if it may be that. They may stop at too many other words."""
    first, *_ = languages
    likely = {code: languages[code] for code in (first, "en") if languages[code] > _UNLIKELY_LANGUAGE}
    for readings in speech.read_greedily(likely):
        if not is_read_whole and all(Wording(one.text).has_strayed for one in readings):
            break
    return readings
