"""Spliced conversations as the engine's fast path sees them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import islice, tee
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from earmark.audio.files import read
from earmark.audio.simulation import TELEPHONE_RATE
from earmark.common.units import RATE, Floats
from earmark.datasets.manifest import Clip
from earmark.engine.models import Models
from earmark.engine.offline import hop_outputs
from earmark.evaluation.conversations import Conversation, Voice, parties, peer_voices, spliced_conversation
from earmark.settings import Settings
from earmark.speakers.diarization.clustering import TRAITS
from earmark.speakers.diarization.model import model_outputs


class Example(NamedTuple):
    hops: int
    spoken: np.ndarray
    """The numbers of the hops of speech. The rest has a row for each."""
    speaker: Floats
    voice: Floats
    truth: np.ndarray
    """Who talks, or -1 unless exactly one does."""

    @property
    def outputs(self) -> Floats:
        return model_outputs(self.speaker.astype(float), self.voice)


def examples(clips: Sequence[Clip], size: int, count: int, seed: int) -> list[Example]:
    """Of so many voices each."""
    return [example for example, _ in with_outputs(conversations(clips, size, count, seed))]


def conversations(
    clips: Sequence[Clip],
    size: int,
    count: int,
    seed: int,
    fit: Callable[[Sequence[Voice]], bool] = lambda _: True,
    change: Callable[[Generator, Floats], Floats] = lambda _, samples: samples,
) -> Iterator[Conversation]:
    """Between peers who `fit`. Each recording goes through the `change`."""
    samples = lru_cache(2000)(lambda clip: read(clip.path)[round(clip.onset * RATE) :])
    groups = peer_voices(clips, lambda clip: clip.seconds - clip.onset if clip.seconds else len(samples(clip)) / RATE)
    rng = np.random.default_rng([seed, size])
    for voices in islice(parties(rng, groups, size, fit), count):
        yield spliced_conversation(rng, voices, lambda clip: change(rng, samples(clip)))


def with_outputs(talks: Iterable[Conversation]) -> Iterator[tuple[Example, Floats]]:
    """Each one as an example, and its speech, with a row for each hop."""
    models, (talks, again) = Models.for_voices(Settings()), tee(talks)
    for talk, hops in zip(talks, hop_outputs(models, (talk.samples for talk in again), TELEPHONE_RATE), strict=True):
        spoken, keys = np.flatnonzero([hop.is_speech for hop in hops]), (models.registry.shipped.id, TRAITS)
        speaker, voice = (np.array([hops[number].evidence[key] for number in spoken], np.float16) for key in keys)
        active = talk.activity(len(hops))[spoken]
        if ((truth := np.where(active.sum(1) == 1, active.argmax(1), -1)) >= 0).any():
            yield Example(len(hops), spoken, speaker, voice, truth), np.array([hops[n].clean.samples for n in spoken])
