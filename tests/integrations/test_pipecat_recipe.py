"""The manual's Pipecat recipe changes the recogniser, the LLM's instruction and the voice."""

import re
from importlib import import_module

import pytest

from tests.integrations.support import MANUAL, PIPECAT_RECIPE, until


@pytest.fixture
def pipecat(monkeypatch):
    """Imported late, so that only the worker that runs these tests loads the framework."""
    monkeypatch.setenv("no_proxy", "*")
    return import_module("tests.integrations.pipecat_call")


def test_the_first_sentence_is_answered_in_the_callers_language_and_voice(pipecat, classifier, prompts):
    async def go_on(worker, stt, deepgram):
        await until(lambda: stt._settings.language == "es")
        assert stt.connected_in == "en"
        await pipecat.end_sentence(worker, stt, "My first sentence.")
        await until(lambda: deepgram.received("Flush") and stt.connected_in == "es")
        said = deepgram.received("Speak")
        assert {message["model"] for message in said} == {"aura-2-celeste-es"}
        words = " ".join(message["text"].strip() for message in said)
        assert words == "You are a receptionist. Answer in Spanish. My first sentence."

    pipecat.converse(PIPECAT_RECIPE, classifier, prompts["es"], lambda url: pipecat.Recogniser(), go_on)


def test_deepgram_flux_gets_its_hint(pipecat, classifier, prompts):
    model, delta = re.search(r"model `(flux.*?)`.*?`(delta=.*?)`", MANUAL, re.DOTALL).groups()
    recipe = PIPECAT_RECIPE.replace("delta=STTSettings(language=language)", delta)

    async def go_on(worker, stt, deepgram):
        await until(lambda: deepgram.received("Configure"))
        assert deepgram.received("Configure")[0]["language_hints"] == ["es"]

    pipecat.converse(recipe, classifier, prompts["es"], lambda url: pipecat.flux(url, model), go_on)
