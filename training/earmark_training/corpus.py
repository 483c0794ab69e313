"""A manifest's `train` recordings, decoded once and cached on disk so that a run can resume."""

import zlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from earmark.audio.files import read
from earmark.common.units import FRAME_SAMPLES, Floats
from earmark.datasets.manifest import Clip, read_manifest
from earmark.errors import EarmarkError
from earmark_training.cache import cached, digest, work_folder
from earmark_training.silero import Silero


@dataclass
class Source:
    """A decoded recording and the teacher's opinion of each frame."""

    clip: Clip
    samples: Floats
    speech: Floats


class Corpus(NamedTuple):
    train: list[Source]
    held_out: list[Source]
    """Speakers that no model learns from, to calibrate on."""
    work: Path
    """For whatever is derived from these recordings."""

    @property
    def hours(self) -> float:
        return sum(len(source.speech) for source in (*self.train, *self.held_out)) / 360_000


def load_corpus(manifests: Sequence[Path], work: Path | None, seed: int, threads: int) -> Corpus:
    tables, held_out = training_rows(manifests)
    root = work_folder(work)
    keys = {digest((manifest.resolve(), clips, seed)): clips for manifest, clips in tables.items()}
    sources = [
        source
        for key, clips in keys.items()
        for source in cached(root / key / "sources.pickle", partial(_decode, clips, threads))
    ]
    work = root / "-".join(keys)
    return Corpus(
        [source for source in sources if source.clip.speaker not in held_out],
        [source for source in sources if source.clip.speaker in held_out],
        work,
    )


def training_rows(manifests: Sequence[Path]) -> tuple[dict[Path, list[Clip]], set[str]]:
    """Of each manifest, and the speakers that are held out."""
    tables = {m: [clip for clip in read_manifest(m) if clip.split in ("train", "")] for m in manifests}
    speakers = sorted({clip.speaker for clips in tables.values() for clip in clips if clip.is_speech and clip.speaker})
    if len(speakers) < 4:
        raise EarmarkError(f"{', '.join(map(str, manifests))}: the `train` rows must name at least four speakers")
    return tables, held_out_speakers(speakers)


def held_out_speakers(speakers: Sequence[str]) -> set[str]:
    """Chosen by name, so that more data does not change the choice."""
    chosen = {name for name in speakers if zlib.crc32(name.encode()) % 10 == 0}
    return chosen if 2 <= len(chosen) <= len(speakers) // 2 else set(speakers[:2])


def _decode(clips: Sequence[Clip], threads: int) -> list[Source]:
    teacher = Silero()

    def one(clip: Clip) -> Source:
        samples = read(clip.path)
        samples = samples * np.float32(0.5 / (np.abs(samples).max(initial=0) + 1e-6))
        speech = teacher(samples) if clip.is_speech else np.zeros(len(samples) // FRAME_SAMPLES, np.float32)
        return Source(clip, samples.astype(np.float16), speech)

    with ThreadPoolExecutor(threads) as pool:
        return list(tqdm(pool.map(one, clips), "Decoding", len(clips), disable=None))
