"""Borrowed words, given what Whisper read."""

import pytest
from huggingface_hub import constants

from earmark import Settings
from earmark.engine.loaders import OptionalModels
from earmark.words.mixing import Readings, shipped_model
from earmark.words.spelling import UrduText, likelihood_ratio
from earmark_training.mixing.spelling import fit_spelling, names

DICTIONARY = {f" {word}".encode() for word in ("send", "manager", "report", "tomorrow", "station", "must", "reach")}
MIXED, PLAIN = "منیجر کو رپورٹ کل بھیجو", "حاکم کو خبر کل بھیجو"
TRANSLATION = "Send the manager the report tomorrow"


def is_mixed(*pairs):
    return shipped_model().is_mixed([Readings.of(urdu, english, DICTIONARY) for urdu, english in pairs])


@pytest.mark.parametrize("readers", [1, 2])
@pytest.mark.parametrize(
    ("urdu", "english", "expected"),
    [
        (MIXED, TRANSLATION, True),
        ("manager کو report کل بھیجو", TRANSLATION, True),
        (PLAIN, TRANSLATION, False),
        (MIXED, "Send it to Manager Report", False),
        ("حکومت نے فیصلہ سنایا", "Hukumat ne faisla sunaya", False),
        ("", TRANSLATION, False),
        (MIXED, "", False),
        ("۱۲ 12 ?", "Café 12 report_2", False),
    ],
)
def test_english_words_count_only_if_they_were_said_in_english_and_are_no_names(urdu, english, expected, readers):
    assert is_mixed(*[(urdu, english)] * readers) is expected


def test_one_usual_loan_in_a_long_sentence_is_not_mixing():
    assert not is_mixed(
        *[("ہمیں کل صبح سورج نکلنے سے پہلے ہر حال میں اسٹیشن پہنچنا ہے", "We must reach the station")] * 2
    )


def test_one_readers_translation_may_be_spelt_by_the_other():
    assert is_mixed((PLAIN, TRANSLATION), (MIXED, "Give him the news"))


def test_spelling_that_is_learnt_from_names_carries_over_to_other_words():
    odds = fit_spelling([*names()][::4], [MIXED, PLAIN, *(spelt for _, spelt in names())])
    said, translated = (likelihood_ratio(odds, "report", UrduText.of(text)) for text in (MIXED, PLAIN))
    assert said > 100 > 1 > translated


def test_whisper_small_is_not_downloaded_for_it(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    assert OptionalModels(Settings(cache_dir=tmp_path / "cache")).rereaders() is None
    assert ([*tmp_path.iterdir()], caplog.messages) == ([], [])
