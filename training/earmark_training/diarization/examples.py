"""Spliced conversations as the engine's fast path sees them."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import islice, tee
from typing import NamedTuple

import numpy as np

from earmark.audio.files import read
from earmark.audio.simulation import TELEPHONE_RATE
from earmark.common.units import RATE, Floats
from earmark.datasets.manifest import Clip
from earmark.engine.models import Models
from earmark.engine.offline import hop_outputs
from earmark.evaluation.conversations import parties, peer_voices, spliced_conversation
from earmark.settings import Settings
from earmark.speakers.diarization.clustering import TRAITS


class Example(NamedTuple):
    hops: int
    spoken: np.ndarray
    """The numbers of the hops of speech. The rest has a row for each."""
    speaker: Floats
    voice: Floats
    truth: np.ndarray
    """Who talks, or -1 unless exactly one does."""


def examples(clips: Sequence[Clip], size: int, count: int, seed: int) -> list[Example]:
    """Of so many voices each."""
    samples = lru_cache(2000)(lambda clip: read(clip.path)[round(clip.onset * RATE) :])
    groups = peer_voices(clips, lambda clip: clip.seconds - clip.onset if clip.seconds else len(samples(clip)) / RATE)
    rng, models, found = np.random.default_rng([seed, size]), Models.for_voices(Settings()), []
    chosen = islice(parties(rng, groups, size, lambda _: True), count)
    talks, again = tee(spliced_conversation(rng, voices, samples) for voices in chosen)
    for talk, hops in zip(talks, hop_outputs(models, (talk.samples for talk in again), TELEPHONE_RATE), strict=True):
        spoken, keys = np.flatnonzero([hop.is_speech for hop in hops]), (models.registry.shipped.id, TRAITS)
        speaker, voice = (np.array([hops[number].evidence[key] for number in spoken], np.float16) for key in keys)
        active = talk.activity(len(hops))[spoken]
        found.append(Example(len(hops), spoken, speaker, voice, np.where(active.sum(1) == 1, active.argmax(1), -1)))
    return [example for example in found if (example.truth >= 0).any()]
