import numpy as np
import pytest

from earmark import Settings
from earmark.audio.files import read
from earmark.common.units import RATE
from earmark.engine.loaders import SECOND_PASS, prepare
from earmark.speakers.registry import SpeakerRegistry


@pytest.fixture
def settings(tmp_path):
    return Settings(data_dir=tmp_path / "data")


@pytest.fixture
def registry(settings):
    return SpeakerRegistry(settings.speakers, settings.data_folder)


@pytest.fixture(scope="session")
def second_pass():
    """No recording downloads its model."""
    prepare(Settings(), [SECOND_PASS])


@pytest.fixture(scope="session")
def people(corpus):
    """Six sentences of up to five seconds from each of two women and a man, who read audiobooks."""

    def sentences(gender, number):
        clips = [clip for clip in corpus if clip.set == "librispeech" and clip.gender == gender]
        speaker = sorted({clip.speaker for clip in clips})[number]
        own = sorted((clip for clip in clips if clip.speaker == speaker), key=lambda clip: clip.onset - clip.seconds)
        heard = [read(clip.path)[round(clip.onset * RATE) :][: 5 * RATE] for clip in own[:6]]
        return [samples * np.float32(0.05 / samples.std()) for samples in heard]

    return {"ana": sentences("female", 0), "bea": sentences("female", 1), "carl": sentences("male", 1)}
