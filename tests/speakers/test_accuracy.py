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
    assert measure("digits")["named rightly"] >= 0.97


def test_spliced_talks(measure):
    figures = measure("turns")
    assert figures["exactly A–B–A"] >= 0.53
    assert figures["median delay of the updates"] <= 1.1


def test_false_turns_are_rare(measure):
    assert measure("one-voice")["false turns a minute"] <= 0.2


def test_meetings(measure):
    assert measure("meetings")["confusion"] <= 0.22


def test_audiobook_readers_are_told_apart_and_named(measure, corpus):
    readers = [clip for clip in corpus if clip.set == "librispeech"]
    assert max(measure("speakers", readers).values()) <= 0.12
    figures = measure("naming", readers)
    assert figures["named rightly"] >= 0.6
    assert figures["given another's name"] <= 0.05
