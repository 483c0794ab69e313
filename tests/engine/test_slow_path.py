"""The slow path, given made-up scores for speech whose languages are known."""

from itertools import groupby

import numpy as np
import pytest

from earmark.engine.checkpoint import Cause, Checkpoint
from earmark.engine.slow_path import SlowPath
from earmark.engine.timeline import Ending
from earmark.events import Decision, Result, Turn
from earmark.language.candidates import Candidates
from earmark.language.codes import CODES
from earmark.language.model import Scores
from earmark.settings import Settings
from earmark.speakers.diarization.clustering import Cluster
from earmark.speakers.diarization.tracker import Diarization, Speaker, SpeakerChange
from earmark.vad.speech_buffer import SpeechBuffer
from tests.support.scores import sounds_like

UNDECIDED = {"gender": Result(top="female", probs={"female": 0.5, "male": 0.5}), "age": None}


class Call:
    """A hop is one sample: the number of its language. A window scores each language by its share of the hops."""

    def __init__(self, languages=("en", "hi", "es"), strength=14, **language):
        self.events, self.tops, self.scored_hops, self.male = [], [], 0, 0.5
        settings = Settings(language=language)
        self.slow_path = SlowPath(Candidates(languages), lambda: settings, self.events.append, is_caller=False)
        self._speech, self._strength = SpeechBuffer(), strength
        self.speakers, self._runs = {}, []
        self._begin_turn(1, 0)

    def say(self, language, seconds, probability=1):
        for _ in range(round(10 * seconds)):
            self._speech.add(np.array([CODES.index(language)]), probability, is_speech=True)
            if self._speech.spoken % 5 == 0:
                self.checkpoint(Cause.SPEECH)
            self.tops.append(self.slow_path.tracker.result and self.slow_path.tracker.result.top)
        return self

    def turn(self, number, seconds_ago=0):
        """The speaker of that number took over."""
        change = SpeakerChange(self._speech.spoken - round(10 * seconds_ago), self._runs[-1][1])
        self._begin_turn(number, change.position)
        self.checkpoint(Cause.TURN, change)
        return self

    def results(self, number):
        return self.slow_path.complete(self.speakers[number])

    def _begin_turn(self, number, position):
        self.speakers.setdefault(number, Speaker(f"unknown-{number}", (Cluster(),), UNDECIDED))
        self._runs.append((position, self.speakers[number]))

    def checkpoint(self, cause, change=None):
        speech = self._speech.snapshot()
        caller = range(max(0, speech.spoken - 100), speech.spoken)
        speaker, ending = self._runs[-1][1], None
        if cause is Cause.END:
            lengths = np.diff([*(start for start, _ in self._runs), speech.spoken]) / speech.spoken
            shares = [(share, who) for share, (_, who) in zip(lengths, self._runs, strict=True)]
            ending = Ending(Diarization(self._runs, shares, None), self._speech.stretches, {})
        self.slow_path.add(Checkpoint(cause, speech, caller, True, speaker, speaker, None, True, change, ending=ending))
        while self.slow_path.wanted:
            hops, is_coarse, is_second_opinion = self.slow_path.wanted
            strength = 14 if is_second_opinion else self._strength
            self.scored_hops += len(hops)
            languages = np.mean([sounds_like(CODES[number], strength) for number in hops], axis=0)
            self.slow_path.resume(
                Scores(languages, {} if is_coarse else {"gender": np.array([1 - self.male, self.male])})
            )
        return self.events[-1] if self.events else None

    @property
    def decisions(self):
        return [(event.language, event.reason) for event in self.events if isinstance(event, Decision)]


def test_clear_speech_is_decided_early_and_once():
    call = Call().say("es", 60)
    assert call.decisions == [("es", "confident")]
    assert call.events[0].speech_seconds <= 1.5
    assert not call.checkpoint(Cause.END).mixed


def test_unclear_speech_waits_for_the_deadline_and_may_be_decided_later():
    call = Call(strength=0.3).say("es", 10)
    assert call.decisions == []
    call.checkpoint(Cause.DEADLINE)
    call._strength = 14
    assert call.say("es", 15).decisions == [(None, "deadline"), ("es", "confident")]


@pytest.mark.parametrize("greeting", [30, 61, 602, 603.5])
def test_a_settled_language_gets_few_windows_and_a_late_change_is_still_placed(greeting):
    call = Call().say("hi", greeting)
    before = call.scored_hops
    assert 0 < call.say("hi", 50).scored_hops - before < 500 / 2
    assert call.say("en", 7.5).decisions == [("hi", "confident"), ("en", "changed")]
    assert call.checkpoint(Cause.END).segments[0].end == pytest.approx(greeting + 50, abs=2.5)


@pytest.mark.parametrize(("greeting", "refresh"), [(2, 5), (3, 5), (4.5, 5), (7, 5), (10.5, 5), (600, 2)])
def test_a_change_is_followed_within_four_seconds(greeting, refresh):
    call = Call(refresh_seconds=refresh).say("hi", greeting).say("en", 4)
    assert call.tops[-1] == "en"
    end = call.say("en", 8).checkpoint(Cause.END)
    assert call.decisions == [("hi", "confident"), ("en", "changed")]
    assert [event.language for event in call.events if isinstance(event, Turn)] == ["hi"]
    assert end.segments[0].end == pytest.approx(greeting, abs=1.5)
    assert end.languages["en"] == pytest.approx(12 / (12 + greeting), abs=0.11)


def test_a_borrowed_word_is_no_change():
    call = Call()
    for _ in range(12):
        call.say("hi", 6.3).say("en", 0.8)
    assert [top for top, _ in groupby(call.tops)] == [None, "hi"]


def test_going_back_and_forth_is_mixed():
    call = Call().say("hi", 6).say("en", 6).say("hi", 6)
    assert call.slow_path.tracker.mixed
    assert call.checkpoint(Cause.END).mixed


def test_gender_from_the_language_model_follows_the_speaker_and_the_end_counts_both():
    call = Call()
    call.male = 0.999
    assert call.say("en", 9).results(1)["gender"].probs["male"] > 0.95
    call.male = 0.001
    call.say("en", 1).turn(2, seconds_ago=1)
    assert call.say("en", 2).results(2)["gender"].probs["female"] > 0.95
    assert 0.6 < call.checkpoint(Cause.END).results["gender"].probs["male"] < 0.8


def test_sound_that_barely_passes_for_speech_is_not_scored():
    call = Call().say("es", 5, probability=0.75)
    call.checkpoint(Cause.END)
    assert (call.scored_hops, call.decisions) == (0, [(None, "ended")])


def test_a_moment_of_clarity_in_such_sound_decides_nothing():
    call = Call().say("es", 0.6).say("es", 5, probability=0.62)
    call.checkpoint(Cause.END)
    assert call.decisions == [(None, "ended")]


def test_a_segment_whose_language_is_a_guess_has_none():
    end = Call(strength=1).say("es", 3).checkpoint(Cause.END)
    assert end.results["language"].top == "es"
    assert ([segment.language for segment in end.segments], end.languages) == ([None], {})


def test_a_stranger_is_other_and_has_a_guess():
    (decision,) = Call().say("sw", 3).events
    assert (decision.language, decision.guess.language) == ("other", "sw")


@pytest.mark.parametrize(("second_opinion", "decisions"), [(None, []), ("best", [("es", "pause")])])
def test_an_unsure_first_decision_gets_the_second_opinion(second_opinion, decisions):
    call = Call(strength=1, second_opinion=second_opinion).say("es", 1.2)
    call.checkpoint(Cause.PAUSE)
    assert call.decisions == decisions


def test_a_returning_speaker_has_their_language_and_gender_at_once():
    call = Call()
    call.male = 0.999
    call.say("es", 4).turn(2)
    call.male = 0.001
    call.say("en", 4)
    early = call.results(1)
    assert (early["language"].top, early["gender"].top) == ("es", "male")
    end = call.turn(1).say("es", 0.4).checkpoint(Cause.END)
    assert [(one.speaker, one.language, one.gender) for one in end.segments] == [
        ("unknown-1", "es", "male"),
        ("unknown-2", "en", "female"),
        ("unknown-1", "es", "male"),
    ]
