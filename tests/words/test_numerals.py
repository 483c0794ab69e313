import pytest

from earmark.words.numerals import with_numerals


@pytest.mark.parametrize(
    ("language", "said", "written"),
    [
        ("en", "It is Five, one, four.", "It is 5, 1, 4."),
        ("en", "one 800-555 nine", "1 800-555 9"),
        ("en", "one or two, three of them", "one or two, three of them"),
        ("fr", "un zéro neuf", "1 0 9"),
        ("ko", "one two three", "one two three"),
    ],
)
def test_only_a_run_of_digits_becomes_numerals(language, said, written):
    assert "".join(with_numerals([f" {word}" for word in said.split()], language)) == f" {written}"
