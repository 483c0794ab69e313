"""`python -m earmark_training.voice MANIFEST --out DIR`"""

import hashlib
import logging
import zlib
from pathlib import Path
from typing import Annotated

import cyclopts
import platformdirs
import tensorflow as tf

from earmark.card import GRAPH_FILE
from earmark.errors import EarmarkError
from earmark.features.extractor import Extractor, Recipe
from earmark.manifest import Clip, read_manifest
from earmark.voice.model import VoiceCard, VoiceModel
from earmark_training.voice.batches import Sampler
from earmark_training.voice.calibrate import calibrate
from earmark_training.voice.examples import Example, cached, decode, hear, hear_music
from earmark_training.voice.export import export
from earmark_training.voice.fit import fit

log = logging.getLogger("earmark_training")


def train(
    manifest: Path,
    *,
    out: Path,
    music: Annotated[list[Path] | None, cyclopts.Parameter(consume_multiple=True)] = None,
    steps: int = 7000,
    hearings: int = 6,
    seed: int = 0,
    threads: int = 2,
    work: Path | None = None,
) -> None:
    """Train the voice model on a manifest's `train` rows. Run it again to resume.

    Args:
        manifest: A CSV file of recordings; docs/training.md lists its columns.
        out: The model folder to create.
        music: Instrumental recordings, to learn what is not speech.
        steps: Batches to learn from.
        hearings: Augmented copies of each recording.
        seed: For augmentation, batches and initial weights.
        threads: Processor threads to use.
        work: Where features and checkpoints are kept. By default, in the user's cache.
    """
    if (out / GRAPH_FILE).exists():
        raise EarmarkError(f"{out} already holds a model; choose another folder or remove it")
    clips = [clip for clip in read_manifest(manifest) if clip.split in ("train", "")]
    if len({clip.speaker for clip in clips if clip.is_speech and clip.speaker}) < 4:
        raise EarmarkError(f"{manifest}: the `train` rows must name at least four speakers")
    work = (work or platformdirs.user_cache_path("earmark") / "training") / _digest((manifest.resolve(), clips, seed))
    tf.config.threading.set_intra_op_parallelism_threads(threads)
    tf.config.threading.set_inter_op_parallelism_threads(1)

    sources = cached(work / "sources.pickle", lambda: decode(clips, threads))
    held_out = calibration_speakers(clips)
    taught = [source for source in sources if source.clip.speaker not in held_out]
    recipe = Recipe()

    def hearing(number: int) -> list[Example]:
        log.info("augmenting: %d of %d", number + 1, hearings)
        path = work / f"hearing-{number}.pickle"
        return cached(path, lambda: list(hear(taught, Extractor(recipe), 1000 * seed + number)))

    pieces = sorted(music or ())
    tunes = cached(work / f"music-{_digest(pieces)}.pickle", lambda: list(hear_music(pieces, Extractor(recipe), seed)))
    sampler = Sampler([*(example for number in range(hearings) for example in hearing(number)), *tunes])
    network = fit(sampler, steps, work / f"checkpoints-{hearings}-{steps}-{_digest(pieces)}", seed)

    out.mkdir(parents=True, exist_ok=True)
    hours = sum(len(source.speech) for source in sources) / 360_000
    VoiceCard(
        description=f"Speech, gender, age and a voice embedding. {steps} steps on {hours:.1f} hours.",
        licence="unstated",
        credits=["Speech labels: model-labelled by Silero VAD (Silero Team, MIT)"],
        features=recipe,
    ).write(out)
    (out / GRAPH_FILE).write_bytes(export(network))
    calibrate(VoiceModel(out), [s for s in sources if s.clip.speaker in held_out], seed).write(out)
    log.info("wrote %s", out)


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]


def calibration_speakers(clips: list[Clip]) -> set[str]:
    """A tenth of the speakers, chosen by name so that more data does not change the choice."""
    names = sorted({clip.speaker for clip in clips if clip.is_speech and clip.speaker})
    chosen = {name for name in names if zlib.crc32(name.encode()) % 10 == 0}
    return chosen if 2 <= len(chosen) <= len(names) // 2 else set(names[:2])


if __name__ == "__main__":
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("earmark_training").setLevel(logging.INFO)
    try:
        cyclopts.run(train)
    except EarmarkError as error:
        raise SystemExit(str(error)) from error
