"""The floors lie a little under the figures in docs/accuracy.md."""

import pytest

from earmark import Settings
from earmark.datasets.manifest import read_manifest
from earmark.evaluation.measurements import MEASUREMENTS
from earmark.evaluation.trials import Trials
from tests.speakers.support import unmet
from tests.support.needs import CORPUS


@pytest.fixture
def measure(corpus):
    examples = [clip for clip in read_manifest(CORPUS / "manifest.csv") if clip.split == "example"]

    def measure(name, clips=corpus):
        finding = MEASUREMENTS[name](Trials(clips, Settings(), examples=examples))
        return {label: figure.value for label, figure in finding.figures.items()}

    return measure


@pytest.mark.parametrize("floor", [0.92, pytest.param(0.97, marks=unmet("four of 60 get their name at under 50%"))])
def test_digits(measure, floor):
    assert measure("digits")["named rightly"] >= floor


def test_spliced_talks(measure):
    figures = measure("turns")
    assert figures["exactly A–B–A"] >= 0.62
    assert figures["median delay of the updates"] <= 0.8


def test_false_turns_are_rare(measure):
    assert measure("one-voice")["false turns a minute"] <= 0.2


def test_meetings(measure, second_pass):
    figures = measure("meetings")
    assert figures["diarization error"] <= 0.4
    assert figures["confusion"] <= 0.12
    assert figures["two people as two voices, wideband"] >= 0.66


def test_recordings_of_lecturers(corpus, second_pass):
    lecturers = [clip for clip in corpus if clip.set == "korean-talks"]
    figures = MEASUREMENTS["recordings"](Trials(lecturers, Settings(), most=4)).figures
    assert (figures["1 voice: counted"].value, figures["a man and a woman: counted"].value) == (1, 1)
    assert figures["2 voices: confusion"].value <= 0.09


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
