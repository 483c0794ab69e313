"""The programs that Earmark is compared with, each on one thread. `scripts/setup bench` installs them."""

from collections.abc import Sequence

import platformdirs
import torch
from ctranslate2.converters import TransformersConverter
from faster_whisper import WhisperModel
from resemblyzer import VoiceEncoder, preprocess_wav

from earmark.common.units import Floats
from earmark.language.candidates import are_close
from earmark.language.settings import DEFAULT_MODEL
from earmark.language.whisper.weights import PINNED_REVISIONS

torch.set_num_threads(1)


class FasterWhisper:
    def __init__(self, callers: int = 1, model: str = DEFAULT_MODEL) -> None:
        folder = platformdirs.user_cache_path("earmark") / f"faster-{model.rpartition('/')[2]}"
        if not (folder / "model.bin").exists():
            files = ["tokenizer.json", "preprocessor_config.json"]
            converter = TransformersConverter(model, copy_files=files, revision=PINNED_REVISIONS.get(model))
            converter.convert(str(folder), quantization="int8", force=True)
        self._model = WhisperModel(str(folder), "cpu", compute_type="int8", cpu_threads=1, num_workers=callers)

    def __call__(self, samples: Floats, candidates: Sequence[str] = ()) -> str:
        """With candidates, it too gets the evidence for close languages, as Hindi's for Urdu."""
        odds = {"jv" if code == "jw" else code: p for code, p in self._model.detect_language(samples)[2]}
        if candidates:
            odds = {one: sum(p for code, p in odds.items() if are_close(code, one)) for one in candidates}
        return max(odds, key=odds.__getitem__)

    def transcribe(self, samples: Floats, language: str, beam: int) -> str:
        segments, _ = self._model.transcribe(samples, language, beam_size=beam, without_timestamps=True)
        return "".join(segment.text for segment in segments)


class Resemblyzer:
    def __init__(self) -> None:
        self._encoder = VoiceEncoder("cpu", verbose=False)

    def __call__(self, samples: Floats) -> Floats:
        return self._encoder.embed_utterance(preprocess_wav(samples))
