import json
import logging

import numpy as np
import pytest

from earmark import Classifier, Settings
from earmark.common.units import RATE
from earmark.engine.loaders import can_listen, load_transcriber
from earmark.errors import ModelError
from earmark.language.codes import CODES
from tests.support.sounds import synthetic_english
from tests.support.whisper import random_weights, save


def like_large_v3(folder):
    save(random_weights(vocabulary=51866, bands=128), folder)
    names = ["endoftext", "startoftranscript", *CODES, "jw", "translate", "transcribe", "nospeech", "notimestamps"]
    added = [{"content": f"<|{name}|>", "id": number} for number, name in enumerate(names, 26)]
    letters = {chr(ord("a") + number): number for number in range(26)}
    (folder / "tokenizer.json").write_text(json.dumps({"model": {"vocab": letters}, "added_tokens": added}))
    return folder


def test_a_model_with_128_bands_is_padded_and_knows_cantonese(tmp_path):
    settings = Settings(cache_dir=tmp_path, transcript={"model": str(like_large_v3(tmp_path / "v3"))})
    speech = load_transcriber(settings).hear(synthetic_english(1))
    assert len(speech._tree._memory["log_weights"]) == 1500
    assert speech.languages[CODES.index("yue")] != speech.languages[CODES.index("zh")]
    assert speech.read({"yue": 0}, 2)[0].text.isalpha()


def test_a_pruned_decoder_is_known_not_to_translate(tmp_path, caplog):
    transcript = {"model": str(like_large_v3(tmp_path / "turbo")), "translate": True}
    assert not load_transcriber(Settings(cache_dir=tmp_path, transcript=transcript)).can_translate
    assert "turbo cannot translate" in caplog.text


def test_a_damaged_cache_is_made_again(tmp_path):
    settings = Settings(cache_dir=tmp_path, transcript={"model": str(like_large_v3(tmp_path / "v3"))})
    before, reports = load_transcriber(settings).hear(np.ones(RATE, np.float32)).languages, []
    (decoder,) = tmp_path.glob("words-*/decoder.onnx")
    decoder.write_bytes(decoder.read_bytes()[::-1])
    assert load_transcriber(settings, reports.append).hear(np.ones(RATE, np.float32)).languages == pytest.approx(before)
    assert "is damaged" in reports[0]


def test_a_folder_without_a_tokenizer_still_tells_languages(tmp_path, caplog):
    folder = str(save(random_weights(), tmp_path / "own"))
    classifier = Classifier(Settings(cache_dir=tmp_path, data_dir=tmp_path, language={"model": folder}))
    with caplog.at_level(logging.WARNING):
        *_, end = classifier.file_events(synthetic_english(1.5), rate=RATE, languages="en,es")
    assert end.results["language"]
    assert "requests and phrases are not heard" in caplog.text
    with pytest.raises(ModelError, match=r"tokenizer\.json does not exist"):
        classifier.classify(synthetic_english(), rate=RATE, transcribe=True)


def test_the_light_model_needs_no_download_unless_words_are_asked_for():
    wishes = {}, {"transcript": {"enabled": True}}, {"routes": [{"name": "a", "said": "operator"}]}
    assert [can_listen(Settings(language={"model": "light"}, **own)) for own in wishes] == [False, True, True]
