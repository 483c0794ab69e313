"""Makes one recording sound as if it had been made elsewhere."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from earmark.audio.resample import resample
from earmark.audio.telephone import TELEPHONE_RATE, through_telephone
from earmark.units import RATE, Floats
from earmark_training.sounds import coloured_noise, in_room


def excerpt(rng: Generator, samples: Floats, length: int) -> Floats:
    """From a random place, wrapping round."""
    return samples.take(rng.integers(len(samples)) + np.arange(length), mode="wrap")


def _at_level(samples: Floats, decibels: float) -> Floats:
    return samples * np.float32(10 ** (decibels / 20) / (samples.std() + 1e-9))


def augment(
    rng: Generator, samples: Floats, noises: Sequence[Floats], telephone_share: float = 0.5, harshness: float = 1
) -> Floats:
    """A random room, background, level and line. The length and timing stay as they are.

    `harshness` scales how often there is a room or a background.
    """
    if rng.random() < 0.3 * harshness:
        samples = in_room(rng, samples)
    samples = _at_level(samples, 0)
    if rng.random() < 0.45 * harshness:
        noise = excerpt(rng, noises[int(rng.integers(len(noises)))], len(samples))
        samples = samples + _at_level(noise, -rng.uniform(5, 30))
    if rng.random() < 0.3 * harshness:
        samples = samples + _at_level(coloured_noise(rng, len(samples)), -rng.uniform(10, 45))
    samples = _at_level(samples, rng.uniform(-42, -14)).clip(-1, 1)
    if rng.random() < telephone_share:
        band = rng.uniform(100, 350), rng.uniform(3200, 3900)
        line = through_telephone(samples, band, order=int(rng.integers(3, 12)))
        samples = resample(line, TELEPHONE_RATE, RATE)
    return samples * np.float32(10 ** (-rng.uniform(0, 30) / 20) if rng.random() < 0.15 else 1)
