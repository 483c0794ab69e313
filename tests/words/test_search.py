"""The search, with a made-up decoder whose tokens are letters."""

import numpy as np
import pytest

from earmark.words.search import Bias, search
from earmark.words.text import edit_distance, words

LETTERS = " abc"
TOKENS = {letter.encode(): index for index, letter in enumerate(LETTERS)}


def best(following, width=3, bias=None, most=100):
    """`following` gives the probabilities of what comes after a text; `$` is its end."""
    texts = [""]

    def scores():
        return np.log([[following(text).get(letter, 1e-9) for letter in f"{LETTERS}$"] for text in texts])

    def step(parents, tokens):
        texts[:] = [texts[parent] + LETTERS[token] for parent, token in zip(parents, tokens, strict=True)]
        return scores()

    return "".join(LETTERS[token] for token in search(step, scores(), [0], width, most, bias or Bias())[0].tokens)


def test_a_beam_finds_what_a_greedy_search_misses():
    tree = {"": {"a": 0.6, "b": 0.4}, "a": {"a": 0.4, "b": 0.3, "c": 0.3}, "b": {"c": 1}}
    assert [best(lambda text: tree.get(text, {"$": 1}), width) for width in (1, 3)] == ["aa", "bc"]


@pytest.mark.parametrize(("phrase", "found"), [("bc", " bc"), ("bcc", " a"), ("bb", " a")])
def test_only_a_whole_expected_phrase_keeps_its_bonus(phrase, found):
    tree = {"": {" ": 1}, " ": {"a": 0.8, "b": 0.2}, " b": {"c": 1}}
    assert best(lambda text: tree.get(text, {"$": 1}), bias=Bias({phrase: 3}, TOKENS)) == found


@pytest.mark.parametrize("loop", ["a", "ab", "abc cba", "aab abb acc bcb cab"])
def test_a_loop_is_cut_to_one_round(loop):
    assert best(lambda text: {loop[len(text) % len(loop)]: 1}) == loop


def test_a_few_repeats_are_kept_and_the_length_is_bounded():
    assert best(lambda text: {"a" if len(text) < 8 else "$": 1}) == "a" * 8
    endless = "".join(np.random.default_rng(0).choice([*"abc"], 99))
    assert best(lambda text: {endless[len(text)]: 1}, most=20) == endless[:20]


def test_words_are_compared_without_case_accents_or_punctuation():
    assert words("¿Qué tal, l'Été? 你好 नमस्ते") == ["que", "tal", "lete", "你", "好", "नमस्ते"]
    assert edit_distance(words("a b c d"), words("A x c d e")) == 2
