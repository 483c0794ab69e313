from datetime import UTC, datetime

import numpy as np
import pytest

from earmark.speakers.enrolment import enrol
from earmark.speakers.gallery import Gallery
from earmark.speakers.store import Voiceprint
from tests.speakers.support import Live, add, heard, order, silence, talk, updates, wav


def test_two_women_are_two_speakers_and_one_returns_after_a_minute(roster, people):
    ana, bea, carl = people.values()
    _, end = heard(roster, talk(ana[0], bea[0], carl[0], silence(60), ana[1]))
    assert order(end) == ["unknown-1", "unknown-2", "unknown-3", "unknown-1"]
    assert [segment.start for segment in end.segments[1:3]] == pytest.approx([5.3, 10.6], abs=0.6)
    assert end.results["speaker"].probs["unknown-1"] == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize("name", ["ana", "bea", "carl"])
def test_one_person_takes_no_turns(roster, people, name):
    events, end = heard(roster, talk(*people[name]))
    assert [event for event in events if event.type == "turn"] == []
    assert end.results["speaker"].probs == {"unknown-1": 1}


def test_gender_and_age_do_not_leak_from_the_previous_speaker(roster, people):
    live = Live(roster)
    assert updates(live.hear(talk(*people["ana"][:4])))[-1].results["gender"].top == "female"
    after = updates(live.hear(people["carl"][0]))
    alone = updates(heard(roster, people["carl"][0])[0])
    assert {update.results["gender"].top for update in after[15:]} == {"male"}
    assert after[-1].results["age"].probs == pytest.approx(alone[-1].results["age"].probs, abs=0.06)


def test_naming_renaming_and_removing_reach_an_open_stream(roster, people):
    live = Live(roster)
    assert live.speaker_after(talk(people["ana"][0], people["carl"][0])).top == "unknown-2"
    enrol(roster, "Carl", sum(live.stream.voices.evidence("unknown-2")))
    roster.refresh()
    assert live.speaker_after(silence(0.1)).top == "Carl"
    assert live.speaker_after(talk(people["bea"][0])).top == "unknown-3"
    with roster.store.writing() as contents:
        contents.rename("Carl", "Charles")
    roster.refresh()
    assert live.speaker_after(talk(people["carl"][1])).top == "Charles"
    with roster.store.writing() as contents:
        contents.remove("Charles")
    roster.refresh()
    assert live.speaker_after(silence(0.1)).top == "unknown-2"


def test_the_end_names_a_voice_in_its_earlier_segments_too(roster, people):
    live = Live(roster)
    live.hear(talk(people["ana"][0], people["carl"][0]))
    add(roster, "Ana", wav(*people["ana"][1:3]))
    assert order(live.end()) == ["Ana", "unknown-2"]


def test_the_speaker_model_is_idle_in_silence(roster, monkeypatch):
    monkeypatch.setattr(roster.model, "_session", None)
    assert heard(roster, silence(3))[1].results["speaker"] is None


def test_a_voice_is_found_among_ten_thousand(roster, people):
    ana = add(roster, "ana", wav(*people["ana"][:4]))
    crowd = np.random.default_rng(0).standard_normal((10_000, len(ana.evidence)), np.float32)
    crowd[:, :2] = 12, 0
    prints = [Voiceprint(f"n{number}", ana.model, row, datetime.now(UTC)) for number, row in enumerate(crowd)]
    roster.gallery = Gallery.of([*prints, ana], [roster.model], 0.5)
    events, end = heard(roster, talk(*people["ana"][4:]))
    for speaker in (end.results["speaker"], updates(events)[-1].results["speaker"]):
        assert max(speaker.scores, key=speaker.scores.get) == "ana"
    assert max(len(update.results["speaker"].probs) for update in updates(events)[10:]) < 10
