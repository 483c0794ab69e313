"""The second pass, ready to run."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from earmark.language.settings import LanguageSettings
from earmark.language.whisper.weights import has_weights
from earmark.speakers.diarization.clustering import Block
from earmark.speakers.diarization.model import DiarizationModel
from earmark.speakers.second_pass.counting import Talk, voices
from earmark.speakers.second_pass.model import SecondPassCard, SecondPassModel
from earmark.speakers.second_pass.whisper import EarlyWhisper, graph_folder, load_early_whisper, windows
from earmark.speakers.settings import SpeakerSettings
from earmark.vad.speech_buffer import KeptHop


class SecondPass(NamedTuple):
    model: SecondPassModel
    whisper: EarlyWhisper

    def review(
        self, speech: Sequence[KeptHop], blocks: Sequence[Block], shipped: str, speakers: int | None
    ) -> np.ndarray:
        """Each block's voice, numbered from 0."""
        if speakers == 1:
            return np.zeros(len(blocks), int)
        hops = speech[blocks[0].start - speech[0].spoken :]
        heard = (np.array([hops[at].samples for at in own]) for own in windows(np.array([hop.number for hop in hops])))
        embeddings = np.vstack([self.model.embed(self.whisper.statistics(samples)) for samples in heard])
        return voices(self.model, Talk.of(self.model, blocks, shipped, embeddings), speakers)


def read_second_pass(settings: SpeakerSettings, cache: Path, report: Callable[[str], None]) -> SecondPass:
    """`report` is told what is taking the time."""
    model = SecondPassModel.read(settings.second_pass_folder, DiarizationModel.read(settings.diarization))
    whisper = LanguageSettings(model=settings.second_pass)
    return SecondPass(model, load_early_whisper(whisper, model.card.layers, cache, report))


def needs_download(settings: SpeakerSettings, cache: Path) -> bool:
    whisper, layers = (
        LanguageSettings(model=settings.second_pass),
        SecondPassCard.read(settings.second_pass_folder).layers,
    )
    return not (graph_folder(whisper, layers, cache).is_dir() or has_weights(whisper))
