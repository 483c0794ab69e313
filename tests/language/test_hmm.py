import numpy as np
import pytest

from earmark.language.candidates import Candidates
from earmark.language.hmm import HmmParameters, LanguageFilter
from tests.support.scores import sounds_like


def test_overlapping_windows_count_their_evidence_once():
    states, model, scores = (
        LanguageFilter(Candidates(["en", "es"])),
        HmmParameters(run_seconds=1e9),
        sounds_like("es", 1),
    )
    growing = [states.observe(0, end, scores, model) for end in (10, 20, 30)]
    assert growing[0] == pytest.approx(growing[2])
    english, spanish, _ = states.observe(30, 60, scores, model)
    assert np.log(spanish / english) == pytest.approx(2)
