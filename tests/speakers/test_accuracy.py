"""The floors lie a little under the figures in docs/accuracy.md."""

import pytest

from earmark import Settings
from earmark.datasets.manifest import read_manifest
from earmark.evaluation.measurements import MEASUREMENTS
from earmark.evaluation.trials import Trials
from tests.support.needs import CORPUS


@pytest.fixture
def measure(corpus):
    examples = [clip for clip in read_manifest(CORPUS / "manifest.csv") if clip.split == "example"]

    def measure(name, clips=corpus):
        finding = MEASUREMENTS[name](Trials(clips, Settings(), examples=examples))
        return {label: figure.value for label, figure in finding.figures.items()}

    return measure


def test_digits(measure):
    assert measure("digits")["named rightly"] >= 0.92


def test_spliced_talks(measure):
    figures = measure("turns")
    assert figures["exactly A–B–A"] >= 0.62
    assert figures["median delay of the updates"] <= 0.8


def test_false_turns_are_rare(measure):
    assert measure("one-voice")["false turns a minute"] <= 0.2


def test_meetings(measure):
    assert measure("meetings")["diarization error"] <= 0.46


def test_conversations(corpus):
    figures = MEASUREMENTS["conversations"](Trials(corpus, Settings(), most=12)).figures
    assert figures["a man and a woman: confusion"].value <= 0.08
    assert figures["the same gender: confusion"].value <= 0.2


def test_audiobook_readers_are_told_apart_and_named(measure, corpus):
    readers = [clip for clip in corpus if clip.set == "librispeech"]
    assert max(measure("speakers", readers).values()) <= 0.12
    figures = measure("naming", readers)
    assert figures["named rightly"] >= 0.6
    assert figures["given another's name"] <= 0.05
