"""Requests, rules' phrases and keys, and transcripts, with the real models."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from earmark import Settings
from earmark.common.calls import Leg
from earmark.engine.engine import Engine
from earmark.engine.jobs import Purpose
from earmark.engine.workers import INLINE
from earmark.words.recogniser import EncodedSpeech
from tests.engine.support import Deferred, broken, call, finish, outline, run_fast_path, start_jobs, step, with_optional
from tests.support.calls import RATE, at_level, decisions, line, prompt, said

ROUTES = [
    {"name": "spanish-operator", "said": "operator", "language": "es"},
    {"name": "operator", "said": ["operator", "real person"], "digits": 0},
    {"name": "spanish", "digits": "2"},
    {"name": "spanish", "language": "es"},
    {"name": "english", "language": "en"},
]


@pytest.fixture
def engine(classifier):
    def engine(models=classifier._models, **settings):
        return Engine(models, Settings(**{"languages": "en,es,fr,ar", "routes": ROUTES} | settings))

    return engine


def play(engine, samples, **spec):
    call(engine, "a", samples, RATE, **spec).is_offline = True
    return finish(engine)


def outcomes(events):
    return [(one.language, one.reason, one.route) for one in decisions(events)]


def transcripts(events):
    return [event for event in events if event.type == "transcript"]


@pytest.mark.parametrize(
    ("text", "outcome"),
    [
        ("Spanish, please.", ("es", "asked", "spanish")),
        ("No English, French.", ("fr", "asked", "default")),
        ("Hello, I would like to talk to someone who speaks Arabic, please.", ("ar", "asked", "default")),
        ("I don't understand. French, please.", ("fr", "asked", "default")),
        ("My Spanish teacher called me about the lesson.", ("en", "confident", "english")),
        ("I am sorry, but I do not speak English.", (None, "deadline", "default")),
        ("Operator.", (None, "said", "operator")),
        ("I would like to speak to a real person.", ("en", "said", "operator")),
    ],
)
def test_the_first_decision_is_what_the_caller_asks_for(engine, text, outcome):
    events = play(engine(), line(9, (0.5, said(text))))
    assert outcomes(events) == [outcome]
    assert not transcripts(events)
    assert "text" not in events[-1].model_dump_json()


@pytest.mark.parametrize("text", ["The instructions are all in Chinese.", "Most people there speak Spanish."])
def test_a_name_that_ends_the_sentence_which_decided_is_no_request(engine, text):
    assert outcomes(play(engine(), line(9, (0.5, said(text, "awb"))))) == [("en", "confident", "english")]


def test_a_request_stands_when_the_caller_goes_on_in_english(engine):
    samples = line(12, (0.5, said("Spanish, please.")), (3, said("Hello, is anybody there? " * 4)))
    assert outcomes(play(engine(), samples)) == [("es", "asked", "spanish")]


def test_a_request_at_the_end_of_a_long_sentence_follows_the_first_decision(engine):
    text = "My card was stolen on the train last night and I need a French interpreter."
    assert [one[:2] for one in outcomes(play(engine(), line(8, (0.5, said(text)))))] == [
        ("en", "confident"),
        ("fr", "asked"),
    ]


@pytest.mark.parametrize(
    ("text", "languages", "language", "guess"),
    [
        ("Somali, please.", ("en", "es"), "other", "so"),
        ("No English. Farsi.", ("en", "es"), "other", "fa"),
        ("Do you speak Urdu?", ("en", "es"), "other", "ur"),
        ("Somali, please.", (), "so", "so"),
    ],
)
def test_a_language_that_is_no_candidate_can_be_asked_for(engine, text, languages, language, guess):
    (decision,) = decisions(play(engine(), line(4, (0.5, said(text))), languages=languages))
    assert (decision.language, decision.reason) == (language, "asked")
    assert (decision.guess.language, decision.guess.probability) == (guess, 1)


@pytest.mark.parametrize(("requests", "asked"), [(True, []), ("always", ["es", "fr"])])
def test_in_the_middle_of_a_call_requests_count_only_if_they_always_do(engine, requests, asked):
    texts = (
        "I am calling about the bill that came last week.",
        "It is too high.",
        "Italian.",
        "Can we go on in Spanish?",
    )
    parts = zip((0.5, 4.5, 7, 9, 12), map(said, (*texts, "Actually, could we switch to French?")), strict=True)
    first, *later = outcomes(play(engine(decision={"requests": requests}), line(16, *parts)))
    assert (first[:2], [one[:2] for one in later]) == (("en", "confident"), [(code, "asked") for code in asked])


def test_sentences_in_other_languages_ask_for_nothing_however_long_it_listens(engine):
    parts = [(0.5, prompt("es", "vm-goodbye")), (3, prompt("fr", "vm-msgsaved")), (7, prompt("it", "vm-passchanged"))]
    assert "asked" not in outline(play(engine(decision={"requests": "always"}), line(10, *parts), languages=()))


@pytest.mark.parametrize("spec", [{"decision": {"requests": False}}, {"leg": Leg.OUTBOUND}])
def test_nobody_asks_with_requests_off_or_on_the_outbound_leg(engine, spec):
    assert "asked" not in outline(play(engine(), line(5, (0.5, said("Spanish, please."))), **spec))


def test_the_echo_of_a_prompt_asks_for_nothing(engine):
    samples = line(9, (0.2, at_level(said("Spanish, please."), -52)), (2.8, prompt("fr")))
    assert outcomes(play(engine(), samples))[0][0] == "fr"


def test_a_caller_who_is_plainly_speaking_french_is_never_transcribed(engine, classifier):
    models = with_optional(classifier._models, words=SimpleNamespace(hear=broken))
    assert outline(play(engine(models, routes=[]), line(4, (0.2, prompt("fr"))))) == ["confident"]


def test_only_the_first_named_key_decides_until_the_call_starts_over(engine):
    stream = call(own := engine(), "a", rate=RATE)
    for key in "920":
        stream.press(key)
    stream.feed(line(4, (0.2, prompt("en"))))
    events = [*own.run()]
    stream.forget()
    stream.press("0")
    assert outcomes(events + finish(own)) == [(None, "digits", "spanish"), (None, "digits", "operator")]


def test_a_key_overrules_the_language_but_not_while_paused_or_within_a_pin(engine):
    own = engine()
    plain, paused, keying_in = (call(own, name, line(4, (0.2, prompt("en"))), RATE) for name in "abc")
    list(own.run())
    paused.input.pause(True)
    keying_in.press("7")
    for stream in (plain, paused, keying_in):
        stream.press("2")
    assert [(one.stream, one.language, one.route) for one in decisions(finish(own))] == [("a", "en", "spanish")]


@pytest.mark.parametrize(
    ("first", "second", "routes"),
    [
        ("Hello, I have a problem with my bill.", "Operator, please.", ["english", "operator"]),
        ("Spanish?", "Sorry, English please.", ["spanish", "english"]),
        ("Hello, my name is John Smith.", "English, please.", ["english"]),
    ],
)
def test_a_later_phrase_gives_another_decision_only_if_it_changes_something(engine, first, second, routes):
    samples = line(9, (0.5, opening := said(first)), (1.2 + len(opening) / RATE, said(second)))
    assert [route for *_, route in outcomes(play(engine(), samples))] == routes


def test_each_phrase_is_written_in_its_own_language_and_translated(engine):
    parts = [
        (0.5, prompt("en", "conf-onlyperson")),
        (5, prompt("fr", "vm-msgsaved")),
        (9, prompt("en", "vm-passchanged")),
    ]
    events = play(engine(transcript={"translate": True}), line(12, *parts), transcribe=True)
    first, second, third = transcripts(events)
    assert [(one.language, round(one.start)) for one in (first, second, third)] == [("en", 1), ("fr", 5), ("en", 9)]
    assert first.text == first.english == "You are currently the only person in this conference."
    assert ("Votre message" in second.text, "Your message" in second.english) == (True, True)
    assert [one.text for one in events[-1].segments if one.text] == [first.text, second.text, third.text]


@pytest.mark.parametrize("languages", [(), ("en", "es")])
def test_a_language_that_is_no_candidate_is_written_as_itself(engine, languages):
    events = play(engine(), line(4, (0.5, prompt("it", "vm-passchanged"))), transcribe=True, languages=languages)
    assert [one.language for one in transcripts(events)] == ["it"]


def test_words_have_the_times_at_which_they_were_said(engine):
    starts = (0.5, 1.9, 3.2)
    samples = line(6, *zip(starts, (prompt("en", f"digits/day-{day}") for day in (1, 3, 5)), strict=True))
    (phrase,) = transcripts(events := play(engine(), samples, transcribe=True))
    assert [word.text.strip(" ,.") for word in phrase.words] == ["Monday", "Wednesday", "Friday"]
    assert [word.start for word in phrase.words] == pytest.approx(starts, abs=0.3)
    assert all(0.3 < word.end - word.start < 1.2 for word in phrase.words)
    assert not events[-1].segments[0].words, "a call's end stays small"


def test_speech_that_gets_no_words_gets_a_status(engine, monkeypatch):
    monkeypatch.setattr(EncodedSpeech, "_is_made_up", lambda *_: True)
    events = play(engine(), line(4, (0.5, prompt("en", "conf-onlyperson"))), transcribe=True)
    (status,) = [event for event in events if event.type == "status"]
    (segment,) = events[-1].segments
    assert status.code == "transcript-unclear"
    assert status.message.endswith(f"from {segment.start:g} to {segment.end:g} s")


def test_base_transcribes_until_small_is_loaded(engine, classifier):
    models = with_optional(classifier._models, words=classifier._models.optional.get("words"))
    events = play(engine(models), line(4, (0.5, prompt("en", "conf-onlyperson"))), transcribe=True)
    assert ("the only person" in events[-1].segments[0].text, outline(events)[-1]) == (True, "transcript-degraded")


def test_silence_tones_and_noise_get_no_text(engine):
    time, rng = np.arange(3 * RATE) / RATE, np.random.default_rng(0)
    sounds = np.sin(2 * np.pi * 440 * time), rng.normal(size=3 * RATE), np.sign(np.sin(2 * np.pi * 90 * time))
    samples = line(14, *((1 + 4 * index, at_level(sound, -22)) for index, sound in enumerate(sounds)))
    assert not transcripts(play(engine(transcript={"enabled": True}), samples))


def test_only_the_end_waits_for_transcripts_and_nothing_else_changes(engine):
    def run(own, workers):
        stream, events = call(own, "a", line(7, (0.5, prompt("es", "vm-intro"))), RATE), []
        stream.close()
        while start_jobs(own, INLINE) or step(own):
            start_jobs(own, workers, [Purpose.TRANSCRIPT])
        return [*events, *own.take_events()]

    slow, transcribing = Deferred(), engine(transcript={"enabled": True})
    *plain, end = run(engine(), slow)
    assert run(transcribing, slow) == plain
    slow.finish()
    *phrases, last = transcribing.run()
    assert " ".join(segment.text for segment in last.segments) == " ".join(one.text for one in phrases) != ""
    assert last.results == end.results


def test_a_live_stream_that_falls_far_behind_says_which_phrases_it_skipped(engine):
    word = prompt("en", "vm-goodbye")
    stream = call(own := engine(), "a", line(56, *((2.4 * index, word) for index in range(23))), RATE, transcribe=True)
    while start_jobs(own, INLINE) or step(own):
        pass
    assert outline(own.take_events()).count("transcript-skipped") == 2
    assert stream.transcripts.is_behind


@pytest.mark.parametrize(("model", "code"), [(None, "transcript-unavailable"), ("no model", "transcript-failed")])
def test_without_its_model_a_stream_loses_only_its_text(engine, classifier, model, code):
    own = engine(with_optional(classifier._models, Settings(transcript={"model": "best"}), transcripts=model))
    events = play(own, line(4, (0.5, prompt("en", "conf-onlyperson"))), transcribe=True)
    assert (outline(events), events[-1].segments[0].text) == (["confident", code], "")


def test_a_call_that_ends_at_its_decision_costs_nothing_more(engine):
    stream, samples = call(own := engine(), "a", rate=RATE), iter(line(4, (0, prompt("en"))).reshape(-1, RATE // 10))
    while not decisions(own.run()):
        stream.feed(next(samples))
    stream.feed(np.r_[next(samples), next(samples)])
    stream.close()
    run_fast_path(own)
    own.models = replace(own.models)
    own.models.run = broken
    assert [event.type for event in own.run() if event.type != "update"] == ["end"]
