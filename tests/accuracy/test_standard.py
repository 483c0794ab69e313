"""The standard measurements, on subsets. The floors lie a little under what those give."""

from functools import cache

import pytest

from earmark import Settings
from earmark.evaluation.measurements import MEASUREMENTS
from earmark.evaluation.trials import Trials


@pytest.fixture(scope="module")
def measure(corpus, classifier):
    """Measurements with the same `most` share their trials."""

    @cache
    def trials(most, every):
        trials = Trials(corpus[::every], Settings(), most)
        trials.classifier = classifier
        return trials

    def measure(name, most=None, every=1):
        return {label: figure.value for label, figure in MEASUREMENTS[name](trials(most, every)).figures.items()}

    return measure


def test_eight_languages(measure):
    figures = measure("language", most=10)
    assert figures["at 1 s"] >= 0.6
    assert figures["at 2 s"] >= 0.78
    assert figures["at 3 s"] >= 0.87
    assert figures["calibration error"] <= 0.1


def test_accented_english(measure):
    assert measure("accents")["at 3 s"] >= 0.96


def test_gender(measure):
    figures = measure("gender")
    assert min(figures["female"], figures["male"]) >= 0.97
    assert figures["calibration error"] <= 0.05


def test_age(measure):
    assert measure("age")["correlation"] >= 0.33


def test_decisions(measure):
    figures = measure("decisions", most=6)
    assert figures["right"] >= 0.87
    assert figures["a wrong candidate"] <= 0.03
    assert figures["median speech"] <= 2.5


def test_strangers_are_seldom_forced_into_a_candidate(measure):
    assert measure("strangers", most=1, every=7)["forced into a candidate"] <= 0.1


def test_no_sound_is_given_a_language(measure):
    assert measure("sounds")["given a language"] == 0
