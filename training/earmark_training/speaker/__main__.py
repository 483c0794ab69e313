"""`python -m earmark_training.speaker MANIFEST --out DIR`"""

from functools import partial
from pathlib import Path

import numpy as np

from earmark.engine.models import Models
from earmark.evaluation.speaker_calibration import calibrated
from earmark.models.card import GRAPH_FILE
from earmark.settings import Settings
from earmark.speakers.embedding.model import ModelFiles, SpeakerCard
from earmark.speakers.embedding.streaming import StreamingModel
from earmark.speakers.scoring import ScoreCalibration
from earmark_training.cache import cached
from earmark_training.command import log, prepare, run
from earmark_training.corpus import load_corpus
from earmark_training.speaker.examples import Example, make_examples
from earmark_training.speaker.export import export
from earmark_training.speaker.features import BackgroundModel
from earmark_training.speaker.projection import fit_projection, pieces
from earmark_training.speaker.resemblyzer import CREDIT


def train(manifest: Path, *, out: Path, hearings: int = 4, seed: int = 0, work: Path | None = None) -> None:
    """Train the speaker model on a manifest's `train` rows. Run it again to resume.

    Args:
        manifest: A CSV file of recordings; docs/accuracy.md lists its columns.
        out: The model folder to create.
        hearings: Augmented copies of each recording; at least 2.
        seed: For augmentation and sampling.
        work: Where features are kept. By default, in the user's cache.
    """
    prepare(out, threads=1)
    rng, corpus = np.random.default_rng(seed), load_corpus([manifest], work, seed, threads=1)
    noises = [source.samples.astype(np.float32) for source in corpus.train if not source.clip.is_speech]

    noises = noises or [rng.standard_normal(100_000, np.float32)]

    examples: list[Example] = []
    for number in range(count := max(2, hearings)):
        log.info("augmenting: %d of %d", number + 1, count)
        augmented = make_examples(corpus.train, noises, number, seed)
        examples += cached(corpus.work / f"speaker-train-{number}.pickle", partial(list, augmented))
    background = BackgroundModel.fit(np.random.default_rng(seed), examples)
    graph = export(background, fit_projection(*pieces(examples, background)))

    log.info("calibrating")
    models, neutral = Models.for_voices(Settings()), ScoreCalibration(slope=1, threshold=(0, 0, 0, 0))
    card = SpeakerCard(
        description=f"A voice embedding, fitted on {hearings} augmented hearings of {corpus.hours:.1f} hours.",
        licence="Apache-2.0",
        credits=[CREDIT, "Speech labels: model-labelled by Silero VAD (Silero Team, MIT)"],
        comparison=neutral,
        within_stream=neutral,
    )
    models.registry.model = StreamingModel(ModelFiles.of(str(out), card, graph))
    card = calibrated(models, [source.clip for source in corpus.held_out], seed)
    out.mkdir(parents=True, exist_ok=True)
    (out / GRAPH_FILE).write_bytes(graph)
    card.write(out)
    log.info("wrote %s", out)


if __name__ == "__main__":
    run(train)
