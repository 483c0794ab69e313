import numpy as np
import pytest

from earmark.audio.simulation import TELEPHONE_RATE, through_telephone
from earmark.common.units import RATE
from earmark.engine import offline
from earmark.errors import AudioError, SpeakerError
from earmark.speakers.enrolment import listing
from tests.speakers.support import add, diarize, order, silence, talk, unmet, updates, wav


@pytest.mark.parametrize("sentence", [pytest.param(1, marks=unmet("ana gets her name at only 38%")), 2])
def test_five_seconds_are_enough_to_be_named_and_to_score_best_by_telephone(registry, people, sentence):
    for name, sentences in people.items():
        add(registry, name, wav(sentences[0]))
    for name, sentences in people.items():
        _, end = diarize(registry, sentences[sentence])
        speaker = end.results["speaker"]
        assert (speaker.top, order(end)) == (name, [name])
        assert sum(speaker.probs.values()) == pytest.approx(1)
        scores = diarize(registry, through_telephone(sentences[1]), TELEPHONE_RATE)[1].results["speaker"].scores
        assert max(scores, key=scores.get) == name


def test_a_stranger_stays_unknown(registry, people):
    add(registry, "ana", wav(*people["ana"][:2]))
    for stranger in ("bea", "carl"):
        speaker = diarize(registry, people[stranger][0])[1].results["speaker"]
        assert (speaker.probs, [*speaker.scores]) == ({"unknown-1": 1}, ["ana"])


def test_no_update_lists_a_name_that_nothing_speaks_for(registry, people):
    for name in ("ana", "bea"):
        add(registry, name, wav(*people[name][:2]))
    results = [update.results["speaker"] for update in updates(diarize(registry, talk(*people["carl"][:2]))[0])]
    assert {label for result in filter(None, results) for label in result.probs} & {"ana", "bea"} == set()


@pytest.mark.parametrize("replace", [False, True])
def test_a_voice_gets_no_second_name(registry, people, replace):
    for name in ("ana", "carl"):
        add(registry, name, wav(*people[name][:2]))
    before = listing(registry.store)
    for name in ("anna", "carl"):
        with pytest.raises(SpeakerError, match="this voice is enrolled already, as 'ana'"):
            add(registry, name, wav(*people["ana"][2:4]), replace=replace)
    assert listing(registry.store) == before
    add(registry, "ana", wav(*people["ana"][2:4]), replace=replace)


def test_too_little_speech_is_refused(registry, people):
    for samples in (np.r_[people["ana"][0][: 2 * RATE], silence(6)], silence(6)):
        with pytest.raises(SpeakerError, match=r"too little speech: [\d.]+ s was heard, and 3 s is needed"):
            add(registry, "ana", wav(samples))
    assert listing(registry.store) == []


@pytest.mark.parametrize("other", ["bea", "carl"])
def test_several_voices_are_refused(registry, people, other):
    with pytest.raises(SpeakerError, match=r"1\.wav: holds several voices"):
        add(registry, "ana", wav(people["ana"][0], people[other][0], people["ana"][1]))
    with pytest.raises(SpeakerError, match=r"2\.wav: sounds like another person"):
        add(registry, "ana", wav(*people["ana"][:2]), wav(people[other][0]))
    assert listing(registry.store) == []


def test_a_name_gains_more_speech_but_not_another_person(registry, people):
    first = add(registry, "ana", wav(people["ana"][0])).evidence[0]
    assert add(registry, "ana", wav(people["ana"][1])).evidence[0] > first + 3
    with pytest.raises(SpeakerError, match="sounds like someone else"):
        add(registry, "ana", wav(people["carl"][0]))
    add(registry, "ana", wav(people["carl"][0]), replace=True)
    assert order(diarize(registry, people["carl"][1])[1]) == ["ana"]


def test_a_long_recording_is_refused(registry, monkeypatch):
    monkeypatch.setattr(offline, "LONGEST_MINUTES", 1)
    with pytest.raises(AudioError, match="longer than 1 minutes"):
        add(registry, "ana", wav(silence(61)))


def test_a_voice_that_is_enrolled_wideband_is_named_by_telephone(registry, people):
    for name, sentences in people.items():
        add(registry, name, wav(*sentences[:3]))
    for name, sentences in people.items():
        assert order(diarize(registry, through_telephone(sentences[3]), TELEPHONE_RATE)[1]) == [name]


def test_a_quick_conversation_is_refused_and_so_is_another_woman_under_a_name(registry, people):
    turns = [people[name][number][: 2 * RATE] for number in range(4) for name in ("ana", "bea")]
    with pytest.raises(SpeakerError, match="holds several voices"):
        add(registry, "ana", wav(*turns))
    add(registry, "ana", wav(*people["ana"][:2]))
    with pytest.raises(SpeakerError, match="sounds like someone else"):
        add(registry, "ana", wav(*people["bea"][:2]))
