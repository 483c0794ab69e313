from types import SimpleNamespace

import pytest

from earmark import Settings
from earmark.engine.loaders import SECOND_OPINION, OptionalModels, prepare
from earmark.engine.models import Models
from earmark.errors import ModelError
from earmark.language.codes import CODES
from earmark.language.model import Excerpt
from tests.support.sounds import synthetic_english


def test_the_light_model_may_give_the_second_opinion(engine):
    engine.models.optional = OptionalModels(Settings(language={"second_opinion": "light"}))
    engine.models.optional.load(SECOND_OPINION)
    engine.models.language = SimpleNamespace(score=lambda *_: "the first")
    assert engine.models.run(Excerpt(speech := synthetic_english(3))) == "the first"
    assert engine.models.run(Excerpt(speech, is_second_opinion=True)).languages.shape == (len(CODES),)


def test_a_second_opinion_that_cannot_be_loaded_is_blamed_on_its_own_setting(tmp_path):
    with pytest.raises(ModelError, match=r"^language\.second_opinion: "):
        prepare(Settings(language={"model": "light", "second_opinion": str(tmp_path)}), [SECOND_OPINION])


@pytest.mark.parametrize(
    ("language", "has_own_model", "with_and_without_candidates"),
    [
        ({}, False, [True, False]),
        ({"second_opinion": "None"}, False, [False, False]),
        ({"model": "light"}, False, [False, False]),
        ({"model": "best"}, False, [False, False]),
        ({}, True, [False, False]),
        ({"model": "light", "second_opinion": "best"}, False, [True, True]),
    ],
)
def test_who_gets_a_second_opinion(language, has_own_model, with_and_without_candidates):
    settings = Settings.load(language=language)
    asked = [settings.has_second_opinion(has_candidates=flag, has_own_model=has_own_model) for flag in (True, False)]
    assert asked == with_and_without_candidates


@pytest.mark.parametrize(("model", "is_offset"), [("light", False), ("best", True)])
def test_only_whisper_gets_the_allowances_for_its_biases(model, is_offset):
    fusion = Models.load(Settings(language={"model": model})).policy.fusion
    assert (bool(fusion.other), bool(fusion.english)) == (is_offset, is_offset)
