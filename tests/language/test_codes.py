import random
import runpy
import unicodedata

import pytest

from earmark import Settings
from earmark.language import codes
from earmark.language.codes import ALL_NAMES, CODES
from earmark.language.priors import parse_priors
from tests.support.needs import ROOT


def test_languages_as_people_type_them():
    assert codes.parse(" EN, Spanish;pt-BR  zh_CN,,en ") == ("en", "es", "pt", "zh")
    with pytest.raises(ValueError, match=r"'spansh'; did you mean es \(Spanish\)"):
        codes.parse("en,spansh")
    with pytest.raises(ValueError, match="names two languages"):
        codes.parse("urdu-english")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Mandarin, FARSI, Castellano", "zh fa es"),
        ("Haitian Creole tieng viet Brazilian Portuguese.", "ht vi pt"),
        ("norsk nynorsk", "nn"),
        ("norsk, nynorsk", "no nn"),
        ("o'zbek, Olelo Hawai'i", "uz haw"),
        ("العربية، فارسي", "ar fa"),
        ("中文、日本語", "zh ja"),
        ("Mandarin-Chinese", "zh"),
    ],
)
def test_common_names(text, expected):
    assert codes.parse(text) == tuple(expected.split())


@pytest.mark.parametrize("written", [str, str.upper, str.lower, lambda name: unicodedata.normalize("NFD", name)])
def test_each_name_is_one_languages_however_it_is_written(written):
    for code, names in ALL_NAMES.items():
        assert {name: codes.parse(written(name)) for name in names} == dict.fromkeys(names, (code,))


@pytest.mark.parametrize("seed", range(20))
def test_any_list_of_names_keeps_its_order(seed):
    chance = random.Random(seed)
    wanted = chance.sample(CODES, 8)
    text = "".join(chance.choice([code, *ALL_NAMES[code]]) + chance.choice([",", " ; ", "  ", "\n"]) for code in wanted)
    assert codes.parse(text) == tuple(wanted)


def test_settings_take_names_wherever_they_take_codes():
    rule = {"name": "viet", "language": "Tiếng Việt"}
    settings = Settings(languages="Farsi, Tiếng Việt", priors={"فارسی": 0.6}, routes=[rule])
    assert (settings.languages, settings.priors, settings.routes[0].language) == (("fa", "vi"), {"fa": 0.6}, ("vi",))
    assert parse_priors("Haitian Creole: 0.5 Tiếng Việt:.2", ()) == {"ht": 0.5, "vi": 0.2}


def test_the_table_has_cldrs_names(capsys):
    runpy.run_path(str(ROOT / "scripts" / "make_language_names.py"))
    assert capsys.readouterr().out == (ROOT / "daemon/earmark/language/cldr_names.toml").read_text("utf-8")
