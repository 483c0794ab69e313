"""The light model, which needs no Whisper."""

from earmark import Classifier, Settings
from earmark.evaluation.measurements import MEASUREMENTS
from earmark.evaluation.trials import Trials
from tests.support.sounds import synthetic_english


def test_it_answers_without_a_download_or_a_cache(tmp_path):
    settings = Settings(language={"model": "Light"}, cache_dir=tmp_path / "cache", data_dir=tmp_path)
    *_, end = Classifier(settings).stream_events([synthetic_english(3)], rate=16000, languages="en,ko")
    assert end.results["language"].probs.keys() == {"en", "ko", "other"}
    assert not (tmp_path / "cache").exists()


def test_it_is_well_above_chance(corpus, tmp_path):
    trials = Trials(corpus, Settings(language={"model": "light"}, data_dir=tmp_path), most=15)
    assert MEASUREMENTS["language"](trials).figures["at 3 s"].value >= 0.25
