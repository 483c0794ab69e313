import random

import pytest

from earmark.language.codes import ALL_NAMES, CODES, NAMES
from earmark.words.phrasebook import phrasebook
from earmark.words.requests import interpret, phrases_in

CANDIDATES = ("en", "es", "fr", "de", "ar", "ur", "ko", "zh")


def wish(text, **how):
    return interpret(text, CANDIDATES, **{"is_finished": True} | how)


@pytest.mark.parametrize(
    ("text", "language"),
    [
        ("Spanish, please.", "es"),
        ("ESPANOL", "es"),
        ("¿Habla español?", "es"),
        ("En français, s’il vous plaît.", "fr"),  # noqa: RUF001
        ("Do you speak Arabic?", "ar"),
        ("No English, French.", "fr"),
        ("No English French please", "fr"),
        ("English, no. Spanish, please.", "es"),
        ("I don't speak English, Korean please.", "ko"),
        ("Hi, my name is Ana and I need someone who speaks German because my card is lost.", "de"),
        ("Could anybody at your office speak Spanish?", "es"),
        ("I'd be happier in French please", "fr"),
        ("Hindi, please", "ur"),
        ("Mandarin Chinese", "zh"),
        ("Mexican Spanish, please.", "es"),
        ("请说中文", "zh"),
        ("한국어로 해 주세요", "ko"),
        ("اردو میں بات کریں", "ur"),
        ("English, please.", "en"),
        ("I speak English but I prefer Spanish.", "es"),
        ("I speak very little English, Spanish please.", "es"),
        ("I don't speak English only Spanish", "es"),
        ("I don't speak English I speak Spanish", "es"),
        ("Don't you speak Spanish?", "es"),
        ("I need help in Spanish with my account.", "es"),
        ("Spanish please, I don't understand.", "es"),
        ("Spanish. I don't understand.", "es"),
        ("Cantonese, not Mandarin.", "yue"),
        ("My English is bad. Spanish?", "es"),
        ("English instead of Spanish, please.", "en"),
        ("Spanish? No, English please.", "en"),
        ("Do you speak or do?", "ur"),
        ("Or do I need to talk to someone?", None),
        ("I speak a little English.", None),
        ("Stop speaking Spanish, please.", None),
        ("Anything but Spanish, please.", None),
        ("You are speaking Spanish, I don't understand.", None),
        ("Spanish? No, thank you.", None),
        ("I don't speak Spanish and French.", None),
        ("I don't speak Spanish or French.", None),
        ("I'm French, please help me.", None),
        ("I'd like the whole Spanish, please.", None),
        ("I don't speak Spanish.", None),
        ("I don't speak... Spanish.", None),
        ("I can't really speak Spanish", None),
        ("No Spanish, please.", None),
        ("No hablo español.", None),
        ("한국어 못해요", None),
        ("My Spanish teacher called.", None),
        ("Do you have Spanish lessons?", None),
        ("He learned to speak German.", None),
        ("She teaches history, French, and music.", None),
        ("For Spanish, press two.", None),
        ("Para español, oprima dos.", None),
        ("English or Spanish?", None),
        ("Polish, please.", "pl"),
        ("Somali, please.", "so"),
        ("No English. Farsi.", "fa"),
        ("Dari interpreter, please.", "fa"),
        ("I need a Haitian Creole interpreter.", "ht"),
        ("Can we go on in Cambodian?", "km"),
        ("My mother only speaks Tagalog.", "tl"),
        ("Can I speak to Somali speakers?", "so"),
        ("Can I speak to Sindhi, please?", None),
        ("Hello, Shona speaking.", None),
        ("Hi Dari here, can you help me?", None),
        ("Good morning this is Shona speaking.", None),
        ("Spanish speaking, please.", "es"),
        ("I need an interpreter, Somali speaking.", "so"),
        ("No English. Spanish speaking.", "es"),
        ("Spanish speaking agent, please.", "es"),
        ("Is anyone Somali speaking?", "so"),
        ("I want to talk about Thai.", None),
        ("Kurdish, please.", None),
        ("I need nail polish, please.", None),
        ("I work as a Somali interpreter.", None),
        ("To continue in Spanish, press two.", None),
        ("If you speak Spanish, press one.", None),
        ("Do you speak Spanish? My English is not very good.", "es"),
        ("Can we go on in Spanish? I don't understand.", "es"),
        ("I speak Somali. It's hard for me.", "so"),
        ("Sorry for my English.", None),
        ("I need an interpreter for my English.", None),
        ("I need help with my Spanish.", None),
        ("Can I speak to Mr. French, please?", None),
        ("Can you explain why my bill is in Spanish?", None),
        ("The agent is speaking Spanish.", None),
        ("I am the Somali interpreter.", None),
        ("Do you have people who speak Spanish?", "es"),
        ("Most people there speak Spanish.", None),
        ("Do you also speak Spanish?", "es"),
        ("I also speak Spanish.", None),
        ("I have a patient here who speaks Vietnamese.", "vi"),
        ("My grandmother doesn't speak English, she speaks Vietnamese.", "vi"),
        ("I don't speak English very well. Can I have Spanish?", "es"),
        ("Somali interpreter for a medical appointment.", "so"),
        ("I said Spanish.", "es"),
        ("Do you speak Spanish or not?", "es"),
        ("Can you speak a little Spanish?", "es"),
        ("French Creole, please.", "ht"),
        ("Russian or Ukrainian, please.", "ru"),
        ("Punjabi or Urdu, please.", "ur"),
        ("Sudanese Arabic, please.", "ar"),
        ("I speak English and Spanish.", None),
        ("Russian, Ukrainian.", None),
        ("", None),
    ],
)
def test_a_request_is_told_from_a_mention(text, language):
    assert wish(text).language == language


@pytest.mark.parametrize("candidates", [(), CODES])
@pytest.mark.parametrize("text", ["{}.", "{}, please", "Can we go on in {}?", "I need a {} interpreter."])
def test_every_language_can_be_asked_for_by_each_of_its_names(text, candidates):
    assert len(ALL_NAMES) == 100
    for code, names in ALL_NAMES.items():
        assert {interpret(text.format(name), candidates, is_finished=True).language for name in names} == {code}


@pytest.mark.parametrize("text", ["My {} teacher called.", "I don't speak {}.", "The letter was written in {}."])
def test_no_name_is_a_request_where_it_is_only_mentioned(text):
    assert {wish(text.format(name)).language for names in ALL_NAMES.values() for name in names} == {None}


@pytest.mark.parametrize(
    ("text", "language"),
    [("Italian.", None), ("No, Italian.", None), ("No English. Farsi.", "fa"), ("Can we go on in Spanish?", "es")],
)
def test_in_the_middle_of_a_call_a_name_alone_is_no_request(text, language):
    assert wish(text, needs_cue=True).language == language


@pytest.mark.parametrize(
    "text", ["I'd like the Italian, please.", "Let's get Thai.", "Can you send me the letter in Polish, please?"]
)
def test_in_the_middle_of_a_call_a_wish_for_something_else_is_no_request(text):
    assert wish(text, needs_cue=True).language is None


@pytest.mark.parametrize("text", ["Spanish, please.", "I prefer Spanish.", "I need a Spanish interpreter."])
def test_in_the_middle_of_a_call_a_wish_for_the_language_is_one(text):
    assert wish(text, needs_cue=True).language == "es"


@pytest.mark.parametrize(
    ("text", "language"),
    [
        ("I need a Chinese interpreter. Cantonese.", "yue"),
        ("Chinese, Cantonese.", "yue"),
        ("I speak Cantonese, but I prefer Mandarin.", "zh"),
    ],
)
def test_the_last_name_says_which_chinese_is_meant(text, language):
    assert interpret(text, ("en", "es"), is_finished=True).language == language


def test_any_run_of_known_words_is_read_and_asks_only_for_a_language_that_it_names():
    rng, entries = random.Random(0), [*phrasebook().entries.values(), ["Somali", "English", "zebra"], [*",.?"]]
    for _ in range(2000):
        text = " ".join(rng.choice(rng.choice(entries + entries[-2:] * 3)) for _ in range(rng.randrange(9)))
        intent = wish(text, is_finished=rng.random() < 0.5)
        assert intent.language is None or NAMES[intent.language] in text
        assert intent.language not in intent.refused


def test_a_refusal_is_known():
    assert wish("No English. Power chuggies.").refused == {"en"}
    assert (wish("Sorry, I do not speak English.").refused, wish("I do not like English tea").refused) == (
        {"en"},
        set(),
    )


@pytest.mark.parametrize(
    ("text", "language", "may_follow"),
    [
        ("I need a Spanish.", None, True),
        ("I speak English but I prefer", None, True),
        ("Can I talk to someone in spa.", None, True),
        ("Spanish please, my card was stolen last", "es", False),
        ("You are currently the only person in this", None, False),
        ("I would like to pay my bill.", None, False),
    ],
)
def test_speech_that_is_cut_off_is_not_taken_at_its_last_word(text, language, may_follow):
    found = wish(text, is_finished=False)
    assert (found.language, found.may_follow) == (language, may_follow)


def test_phrases_match_as_whole_words_in_any_case():
    phrases = ["operator", "Real Person", "客服", "opera"]
    assert phrases_in("An OPERATOR, a real person! 我要客服", phrases) == {"operator", "Real Person", "客服"}


def test_whoever_asks_for_a_language_without_a_code_does_not_get_english():
    assert wish("Kurdish, please.")[:2] == (None, {"en"})
