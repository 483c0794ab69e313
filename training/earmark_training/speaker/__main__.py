"""`python -m earmark_training.speaker MANIFEST --out DIR`"""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from earmark.models.card import GRAPH_FILE
from earmark.speakers.embedding.model import SpeakerCard
from earmark.speakers.scoring import ScoreCalibration
from earmark_training.cache import cached
from earmark_training.command import log, prepare, run
from earmark_training.corpus import Source, load_corpus
from earmark_training.speaker.calibrate import calibrate
from earmark_training.speaker.examples import Example, make_examples
from earmark_training.speaker.export import export
from earmark_training.speaker.features import BackgroundModel
from earmark_training.speaker.projection import fit_projection, pieces
from earmark_training.speaker.resemblyzer import CREDIT

_CALIBRATION_COPIES = 6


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

    def examples(split: str, sources: Sequence[Source], count: int, one_room: bool = False) -> Iterator[Example]:
        for number in range(count):
            log.info("augmenting %s: %d of %d", split, number + 1, count)
            augmented = make_examples(sources, noises, number, seed, one_room=one_room)
            yield from cached(corpus.work / f"speaker-{split}-{number}.pickle", partial(list, augmented))

    train_examples = list(examples("train", corpus.train, max(2, hearings)))
    background = BackgroundModel.fit(np.random.default_rng(seed), train_examples)
    projection = fit_projection(*pieces(train_examples, background))

    def comparison(split: str, one_room: bool) -> ScoreCalibration:
        held_out = list(examples(split, corpus.held_out, _CALIBRATION_COPIES, one_room))
        return calibrate(np.random.default_rng(seed), held_out, background, projection, one_room=one_room)

    card = SpeakerCard(
        description=f"A voice embedding, fitted on {hearings} augmented hearings of {corpus.hours:.1f} hours.",
        licence="Apache-2.0",
        credits=[CREDIT, "Speech labels: model-labelled by Silero VAD (Silero Team, MIT)"],
        comparison=comparison("held-out", one_room=False),
        within_stream=comparison("held-out-in-one-room", one_room=True),
    )
    out.mkdir(parents=True, exist_ok=True)
    (out / GRAPH_FILE).write_bytes(export(background, projection))
    card.write(out)
    log.info("wrote %s", out)


if __name__ == "__main__":
    run(train)
