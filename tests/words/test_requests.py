import pytest

from earmark.language.codes import ALL_NAMES, CODES
from earmark.words.mixing import has_english_words
from earmark.words.requests import expected_words, interpret

CANDIDATES = ("en", "es", "fr", "de", "ar", "ur", "ko", "zh")


def wish(text, phrases=(), is_finished=True):
    return interpret(text, CANDIDATES, phrases, is_finished=is_finished)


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
        ("Polish, please.", None),
        ("", None),
    ],
)
def test_a_request_is_told_from_a_mention(text, language):
    assert wish(text).language == language


def test_every_language_can_be_asked_for_by_each_of_its_names():
    for code, names in ALL_NAMES.items():
        assert names[0] in expected_words([code])
        assert {interpret(f"{name}, please", CODES, (), is_finished=True).language for name in names} == {code}


def test_a_refusal_is_known():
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
    assert wish("An OPERATOR, a real person! 我要客服", phrases).phrases == {"operator", "Real Person", "客服"}


def test_english_words_count_only_if_they_were_said_in_english():
    dictionary = {b" manager", b" report", b" tomorrow", b" officer"}
    assert has_english_words("منیجر کو رپورٹ کل بھیجو", "Send the manager the report tomorrow", dictionary)
    assert not has_english_words("حاکم کو خبر کل بھیجو", "Send the manager the report tomorrow", dictionary)
    assert not has_english_words("حکومت نے فیصلہ سنایا", "Hukumat ne faisla sunaya", dictionary)
