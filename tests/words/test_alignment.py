from itertools import pairwise

import numpy as np
import pytest

from earmark.words.alignment import align


@pytest.mark.parametrize("seed", range(20))
def test_the_few_heads_that_follow_the_speech_give_each_token_its_frames(seed):
    rng = np.random.default_rng(seed)
    edges = np.r_[0, rng.integers(2, 20, rng.integers(2, 30)).cumsum()]
    attention = rng.dirichlet(np.ones(edges[-1]), (40, len(edges) - 1))
    for token, (start, end) in enumerate(pairwise(edges)):
        attention[::5, token] = 0
        attention[::5, token, start:end] = rng.dirichlet(np.full(end - start, 5))
    alignment = align(attention)
    assert alignment.edges.tolist() == edges[:-1].tolist()
    assert ((edges[:-2] <= alignment.peaks) & (alignment.peaks < edges[1:-1])).all()


@pytest.mark.parametrize("seed", range(20))
def test_times_never_go_back_even_with_more_tokens_than_frames(seed):
    rng = np.random.default_rng(seed)
    tokens, frames = rng.integers(2, 40), rng.integers(1, 30)
    edges, peaks = align(rng.random((3, tokens, frames)))
    assert (len(edges), len(peaks), edges[0]) == (tokens, tokens - 1, 0)
    assert min(np.diff(edges).min(), np.diff(peaks).min(initial=0), frames - 1 - edges[-1]) >= 0
