"""The manual's LiveKit recipe changes language without losing what the caller says."""

import asyncio
from importlib import import_module

import pytest

from tests.integrations.support import until
from tests.support.daemon import PATIENCE


@pytest.fixture
def livekit():
    """Imported late, so that only the worker that runs these tests loads the framework."""
    return import_module("tests.integrations.livekit_call")


@pytest.mark.parametrize(("language", "name"), [("en", "English"), ("es", "Spanish")])
def test_the_first_sentence_is_answered_in_the_callers_language(
    livekit, classifier, prompts, monkeypatch, language, name
):
    monkeypatch.setattr("earmark.integrations.livekit._TRANSCRIPT_SECONDS", PATIENCE)
    first_answer = f"You are a receptionist. Answer in {name}. My first sentence."

    async def converse():
        async with livekit.call_until_first_pause(classifier, prompts[language]) as call:
            recogniser, voice = call.recognisers[language], call.voices[language]
            (first,) = call.recognisers["en"].streams
            first.transcribe("My first sentence.")
            await until(lambda: call.session.agent_state == "speaking" and recogniser.streams)
            await until(lambda: " ".join(voice.sentences) == first_answer)
            await call.session.interrupt()
            assert first.seconds == pytest.approx(5)

            voice.sentences.clear()
            (second,) = recogniser.streams
            second.transcribe("My second sentence.")
            await until(lambda: " ".join(voice.sentences) == f"{first_answer} My second sentence.")

    asyncio.run(converse())


def test_a_recogniser_that_understands_nothing_is_replaced(livekit, classifier, prompts):
    async def converse():
        async with livekit.call_until_first_pause(classifier, prompts["es"]) as call:
            await until(lambda: call.recognisers["es"].streams)

    asyncio.run(converse())


def test_a_later_recogniser_replaces_one_that_is_waiting(livekit, classifier, prompts, monkeypatch):
    monkeypatch.setattr("earmark.integrations.livekit._TRANSCRIPT_SECONDS", PATIENCE)

    async def converse():
        async with livekit.call_until_first_pause(classifier, prompts["es"]) as call:
            call.earmark.update_options(stt=(later := livekit.Recogniser()))
            call.recognisers["en"].streams[0].transcribe("My first sentence.")
            await until(lambda: later.streams)
            await call.session.interrupt()
            assert (call.session.current_agent.stt, call.recognisers["es"].streams) == (later, [])

    asyncio.run(converse())
