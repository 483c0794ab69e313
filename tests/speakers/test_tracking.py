from datetime import UTC, datetime

import numpy as np
import pytest

from earmark.audio.simulation import TELEPHONE_RATE, through_telephone
from earmark.common.units import RATE
from earmark.speakers.enrolment import enrol
from earmark.speakers.gallery import Gallery
from earmark.speakers.store import Voiceprint
from tests.speakers.support import Live, add, diarize, order, silence, talk, unmet, updates, wav
from tests.support.sounds import synthetic_english


def test_two_women_are_two_speakers_and_one_returns_after_a_minute(registry, people):
    ana, bea, carl = people.values()
    _, end = diarize(registry, talk(ana[0], bea[0], carl[0], silence(60), ana[1]))
    assert order(end) == ["unknown-1", "unknown-2", "unknown-3", "unknown-1"]
    assert [segment.start for segment in end.segments[1:3]] == pytest.approx([5.3, 10.6], abs=0.6)
    assert end.results["speaker"].probs["unknown-1"] == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize("name", ["ana", "bea", "carl"])
def test_one_person_stays_one_voice(registry, people, name):
    events, end = diarize(registry, talk(*people[name]))
    assert np.mean([update.results["speaker"].top == "unknown-1" for update in updates(events)[10:]]) > 0.9
    assert end.results["speaker"].probs == {"unknown-1": 1}


@pytest.mark.parametrize(
    "name", [pytest.param("ana", marks=unmet("her fifth sentence begins like another voice")), "bea", "carl"]
)
def test_one_person_takes_no_turns(registry, people, name):
    assert [event for event in diarize(registry, talk(*people[name]))[0] if event.type == "turn"] == []


@unmet("after his pause, four updates expect her again")
def test_no_later_update_has_the_previous_speakers_gender(registry, people):
    (live := Live(registry)).feed(talk(*people["ana"][:4]))
    assert {update.results["gender"].top for update in updates(live.feed(people["carl"][0]))[15:]} == {"male"}


def test_gender_and_age_do_not_leak_from_the_previous_speaker(registry, people):
    live = Live(registry)
    assert updates(live.feed(talk(*people["ana"][:4])))[-1].results["gender"].top == "female"
    after = updates(live.feed(people["carl"][0]))
    alone = updates(diarize(registry, people["carl"][0])[0])
    assert np.mean([update.results["gender"].top == "male" for update in after[5:]]) > 0.9
    assert after[-1].results["age"].probs == pytest.approx(alone[-1].results["age"].probs, abs=0.06)


def test_naming_renaming_and_removing_reach_an_open_stream(registry, people):
    live = Live(registry)
    assert live.speaker_after(talk(people["ana"][0], people["carl"][0])).top == "unknown-2"
    enrol(registry, "Carl", sum(live.stream.diarizer.evidence("unknown-2")))
    registry.refresh()
    assert live.speaker_after(silence(0.1)).top == "Carl"
    assert live.speaker_after(talk(people["bea"][0])).top == "unknown-3"
    with registry.store.writing() as contents:
        contents.rename("Carl", "Charles")
    registry.refresh()
    assert live.speaker_after(talk(people["carl"][1])).top == "Charles"
    with registry.store.writing() as contents:
        contents.remove("Charles")
    registry.refresh()
    assert live.speaker_after(silence(0.1)).top == "unknown-2"


def test_the_end_names_a_voice_in_its_earlier_segments_too(registry, people):
    live = Live(registry)
    live.feed(talk(people["ana"][0], people["carl"][0]))
    add(registry, "Ana", wav(*people["ana"][1:3]))
    assert order(live.end()) == ["Ana", "unknown-2"]


def test_the_speaker_model_is_idle_in_silence(registry, monkeypatch):
    given, embed = [], registry.model.embed
    monkeypatch.setattr(registry.model, "embed", lambda phrases: (given.extend(phrases), embed(phrases))[1])
    assert (diarize(registry, silence(3))[1].results["speaker"], given) == (None, [])
    assert diarize(registry, synthetic_english(3))[1].results["speaker"]
    assert given


def test_a_voice_is_found_among_ten_thousand(registry, people):
    ana = add(registry, "ana", wav(*people["ana"][:4]))
    crowd = np.random.default_rng(0).standard_normal((10_000, len(ana.evidence)), np.float32)
    crowd[:, :2] = 12, 0
    prints = [Voiceprint(f"n{number}", ana.model, row, datetime.now(UTC)) for number, row in enumerate(crowd)]
    registry.gallery = Gallery.of([*prints, ana], [registry.model], 0.5)
    events, end = diarize(registry, talk(*people["ana"][4:]))
    for speaker in (end.results["speaker"], updates(events)[-1].results["speaker"]):
        assert max(speaker.scores, key=speaker.scores.get) == "ana"
    assert max(len(update.results["speaker"].probs) for update in updates(events)[10:]) < 10


def test_the_end_follows_a_rename_and_a_removal(registry, people):
    for name in ("ana", "carl"):
        add(registry, name, wav(*people[name][1:3]))
    live = Live(registry)
    assert live.speaker_after(talk(people["ana"][0], people["carl"][0])).top == "carl"
    with registry.store.writing() as contents:
        contents.rename("ana", "Anna")
        contents.remove("carl")
    registry.refresh()
    end = live.end()
    assert order(end) == ["Anna", "unknown-1"]
    assert not {"ana", "carl"} & end.results["speaker"].probs.keys()


def test_a_man_and_a_woman_who_alternate_get_a_segment_for_each_turn(registry, people):
    turns = [people[name][number][: 3 * RATE] for number in range(5) for name in ("carl", "bea")]
    _, end = diarize(registry, through_telephone(talk(*turns)), TELEPHONE_RATE)
    assert order(end) == ["unknown-1", "unknown-2"] * 5
    assert {(one.speaker, one.gender) for one in end.segments} == {("unknown-1", "male"), ("unknown-2", "female")}
