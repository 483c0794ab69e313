import numpy as np
import pytest

from earmark.words.alphabet import Alphabet, scripts_of

BYTES = [bytes([byte]) for byte in range(256)] + [b""]


def can_spell(language, text):
    alphabet, tokens = Alphabet(BYTES, scripts_of(language)), (*text.encode(), len(BYTES))
    return all(alphabet.penalties(tokens[:at])[token] == 0 for at, token in enumerate(tokens))


@pytest.mark.parametrize(
    ("language", "own", "foreign"),
    [
        ("en", "Café, 5 €…", "안녕"),
        ("hi", "मेरा phone।", "میرا"),
        ("bn", "আমি।", "मेरा"),
        ("ja", "東京のコーヒー。", "서울"),
        ("yue", "𠮶度", "の"),
        ("vi", "Tiếng Việt", "ไทย"),
    ],
)
def test_a_language_has_its_own_letters_and_latin_ones_even_byte_by_byte(language, own, foreign):
    assert (can_spell(language, own), can_spell(language, foreign)) == (True, False)


@pytest.mark.parametrize("language", ["en", "ur", "zh"])
def test_whatever_is_allowed_is_whole_characters(language):
    alphabet, rng = Alphabet(BYTES, scripts_of(language)), np.random.default_rng(0)
    for _ in range(5):
        tokens = ()
        while len(tokens) < 50 or alphabet.penalties(tokens)[-1] < 0:
            tokens += (int(rng.choice(np.flatnonzero(alphabet.penalties(tokens)[:-1] == 0))),)
        assert 256 not in tokens
        assert bytes(tokens).decode(errors="ignore").encode() == bytes(tokens)
