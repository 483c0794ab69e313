import numpy as np
import pytest

from earmark.vad.speech_buffer import SpeechBuffer
from earmark.words.phrases import PhraseCutter


def cut(pattern, changes=()):
    """Each hop is one sample, its number, and `#` is speech. A change is known five hops of speech late."""
    buffer, cutter, phrases = SpeechBuffer(), PhraseCutter(), []
    for number, sign in enumerate(pattern):
        hop = buffer.add(np.array([number]), float(sign == "#"), sign == "#")
        if hop.is_speech and hop.spoken - 5 in changes:
            phrases.append(cutter.cut_at(hop.spoken - 5))
        phrases.append(cutter.add(hop))
    return [*filter(None, [*phrases, cutter.flush()])]


def test_a_phrase_ends_at_a_pause_or_a_turn_and_a_click_is_none():
    phrases = cut(".....##########..######......#............############", changes=[23])
    assert [(phrase.start, phrase.end) for phrase in phrases] == [(0.5, 2.3), (4.2, 4.8), (4.8, 5.4)]
    assert phrases[0].samples.tolist() == [*range(2, 26)]


def test_dictated_digits_stay_together_until_a_longer_pause():
    phrases = cut("####......" * 4 + "......" + "####")
    assert [(phrase.start, phrase.end) for phrase in phrases] == [(0, 3.4), (4.6, 5)]


@pytest.mark.parametrize("seed", range(20))
def test_all_speech_is_in_exactly_one_short_phrase(seed):
    rng = np.random.default_rng(seed)
    pattern = "".join("#" * rng.choice([10, 30, 95]) + "." * rng.choice([1, 1, 2, 4, 9]) for _ in range(20))
    phrases = cut(pattern)
    heard = [number for phrase in phrases for number in phrase.samples.tolist() if pattern[number] == "#"]
    assert heard == [number for number, sign in enumerate(pattern) if sign == "#"]
    assert max(len(phrase.samples) for phrase in phrases) <= 120
