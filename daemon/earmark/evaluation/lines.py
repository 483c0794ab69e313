"""The ways that speech can reach the engine."""

import shutil
import subprocess
import zlib
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from earmark.audio.simulation import TELEPHONE_RATE, through_telephone
from earmark.common.units import RATE, Floats

_PACKET_SAMPLES = TELEPHONE_RATE // 50


class Audio(NamedTuple):
    samples: Floats
    rate: int


Line: TypeAlias = Callable[[Floats], Audio]
"""Takes samples at the engine's rate."""


def wideband(samples: Floats) -> Audio:
    return Audio(samples, RATE)


def telephone(samples: Floats) -> Audio:
    return Audio(through_telephone(samples), TELEPHONE_RATE)


def very_quiet(samples: Floats) -> Audio:
    """At 50 dB below full scale, where μ-law has only a few levels left."""
    return telephone(samples * np.float32(10 ** (-50 / 20) / (samples.std() + 1e-9)))


def has_gsm() -> bool:
    """PyAV only decodes GSM, so it takes an `ffmpeg` program that was built with libgsm."""
    return bool(shutil.which("ffmpeg")) and b" libgsm " in _ffmpeg(b"", "-encoders")


def gsm(samples: Floats) -> Audio:
    raw = f"-ar {TELEPHONE_RATE} -ac 1 -f f32le"
    encoded = _ffmpeg(through_telephone(samples).tobytes(), f"{raw} -i - -f gsm -")
    return Audio(np.frombuffer(_ffmpeg(encoded, f"-f gsm -i - {raw} -"), np.float32), TELEPHONE_RATE)


def losing_packets(samples: Floats) -> Audio:
    """One packet in twenty becomes silence."""
    narrow = through_telephone(samples)
    kept = _rng(samples).random(len(narrow) // _PACKET_SAMPLES + 1) >= 0.05
    return Audio(narrow * kept.repeat(_PACKET_SAMPLES)[: len(narrow)], TELEPHONE_RATE)


def in_babble(voices: Sequence[Floats]) -> Line:
    """With these voices all talking, 10 dB below the speaker."""

    def line(samples: Floats) -> Audio:
        rng, span = _rng(samples), np.arange(len(samples))
        babble = np.sum([v.take(rng.integers(len(v)) + span, mode="wrap") / (v.std() + 1e-9) for v in voices], axis=0)
        return telephone(samples + babble * np.float32(10 ** (-10 / 20) * samples.std() / (babble.std() + 1e-9)))

    return line


def _ffmpeg(data: bytes, arguments: str) -> bytes:
    return subprocess.run(["ffmpeg", *arguments.split()], input=data, capture_output=True, check=True).stdout


def _rng(samples: Floats) -> np.random.Generator:
    return np.random.default_rng(zlib.crc32(samples.tobytes()))
