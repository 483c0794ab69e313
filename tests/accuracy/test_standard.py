"""The standard measurements. The floors lie a little under the figures in docs/accuracy.md."""

import pytest

from earmark import Settings
from earmark.evaluation.measurements import MEASUREMENTS
from earmark.evaluation.trials import Trials


@pytest.fixture
def measure(corpus, classifier):
    def measure(name, most=None):
        trials = Trials(corpus, Settings(), most)
        trials.classifier = classifier
        return {label: figure.value for label, figure in MEASUREMENTS[name](trials).figures.items()}

    return measure


def test_eight_languages(measure):
    figures = measure("language", most=25)
    assert figures["at 1 s"] >= 0.6
    assert figures["at 2 s"] >= 0.82
    assert figures["at 3 s"] >= 0.9
    assert figures["calibration error"] <= 0.07


def test_accented_english(measure):
    assert measure("accents", most=60)["at 3 s"] >= 0.95


def test_gender(measure):
    figures = measure("gender", most=50)
    assert min(figures["female"], figures["male"]) >= 0.97
    assert figures["calibration error"] <= 0.05


def test_age(measure):
    assert measure("age")["correlation"] >= 0.35


def test_decisions(measure):
    figures = measure("decisions", most=10)
    assert figures["right"] >= 0.9
    assert figures["a wrong candidate"] <= 0.04
    assert figures["median speech"] <= 2.5


def test_strangers_are_seldom_forced_into_a_candidate(measure):
    assert measure("strangers", most=1)["forced into a candidate"] <= 0.15


def test_no_sound_is_given_a_language(measure):
    assert measure("sounds")["given a language"] == 0
