"""The echo of the outbound leg, and of known prompts."""

import shutil

import numpy as np
import pytest

from earmark import Classifier, Settings
from earmark.audio.stft import istft, stft
from earmark.errors import SettingsError
from earmark.vad import prompts
from tests.support.calls import RATE, decisions, line, prompt, prompt_path
from tests.support.events import assert_same
from tests.support.sounds import cut_at_random


def call(classifier, inbound, outbound=None):
    return list(classifier.stream_events([inbound], rate=RATE, languages="en,fr,it", outbound=outbound))


@pytest.fixture(scope="module")
def knowing(classifier, tmp_path_factory):
    folder = tmp_path_factory.mktemp("prompts")
    for name in ("vm-intro", "vm-goodbye", "agent-pass"):
        shutil.copy(prompt_path("en", name), folder)
    return Classifier(Settings(data_dir=tmp_path_factory.mktemp("data"), decision={"prompts": [folder]}))


@pytest.mark.parametrize(("decibels", "delay"), [(-22, 0), (-26, 0.013), (-35, 0.4), (-50, 1.2)])
def test_an_echo_of_any_level_and_delay_is_nobody(classifier, knowing, decibels, delay):
    inbound = line(12, (0.5 + delay, prompt("en", decibels=decibels)))
    for events in (call(classifier, inbound, line(12, (0.5, prompt("en")))), call(knowing, inbound)):
        (decision,) = decisions(events)
        assert (decision.reason, decision.time) == ("no-speech", 12)  # The prompt has not used up the 10 s.
        assert events[-1].segments == []
        assert events[-1].results["gender"] is None


@pytest.mark.parametrize("start", [1.5, 7])
def test_the_caller_counts_over_the_prompt_and_after_it(classifier, knowing, start):
    inbound = line(14, (0.6, prompt("en", decibels=-30)), (start, prompt("it", "demo-congrats")[: 4 * RATE]))
    for events in (call(classifier, inbound, line(14, (0.5, prompt("en")))), call(knowing, inbound)):
        assert [decision.language for decision in decisions(events)] == ["it"]


def test_a_caller_who_leaks_into_the_outbound_leg_is_no_echo(classifier):
    events = call(classifier, line(6, (0.5, prompt("fr"))), line(6, (0.5, prompt("fr", decibels=-46))))
    assert decisions(events)[0].language == "fr"


def test_references_that_do_not_echo_change_nothing(classifier, knowing):
    inbound = line(7, (0.5, prompt("fr")))
    assert_same(call(classifier, inbound, line(7, (0, prompt("en")))), call(classifier, inbound))
    assert_same(call(knowing, inbound), call(classifier, inbound))


@pytest.mark.parametrize("seed", range(2))
def test_any_chunking_gives_the_same_events(classifier, seed):
    inbound, outbound = line(7, (0.3, prompt("en", decibels=-32)), (2, prompt("fr"))), line(7, (0.2, prompt("en")))
    cut = classifier.stream_events(cut_at_random(inbound, seed), rate=RATE, languages="en,fr,it", outbound=outbound)
    assert_same(cut, call(classifier, inbound, outbound))


def test_prompts_that_cannot_be_used_are_named(tmp_path, monkeypatch):
    (tmp_path / "empty").mkdir()
    (tmp_path / "text.wav").write_text("no audio")
    for name, cause in (("gone.wav", "No such file"), ("empty", "holds no recordings"), ("text.wav", "is not a rec")):
        with pytest.raises(SettingsError, match=f"decision.prompts: .*{name}: {cause}"):
            prompts.Prompts.load([tmp_path / name])
    with pytest.raises(SettingsError, match=r"decision\.prompts: .*too long"):
        prompts.Prompts.load([tmp_path / ("x" * 300)])
    monkeypatch.setattr(prompts, "MOST_MINUTES", 0.05)
    with pytest.raises(SettingsError, match=r"may last 0\.05 minutes, and .*vm-intro\.wav"):
        prompts.Prompts.load([prompt_path("en")])


def test_the_inverse_transform_restores_the_samples():
    samples = np.random.default_rng(0).normal(size=1234).astype(np.float32)
    assert istft(stft(samples))[:1234] == pytest.approx(samples, abs=1e-4)
