"""`python -m earmark_training.speaker MANIFEST --out DIR`"""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from earmark.models.card import GRAPH_FILE
from earmark.speakers.embedding.model import SpeakerCard
from earmark.speakers.scoring import ScoreCalibration
from earmark_training.command import log, prepare, run
from earmark_training.sources import Source, cached, load_corpus
from earmark_training.speaker.calibrate import calibrate
from earmark_training.speaker.examples import Example, hear
from earmark_training.speaker.export import export
from earmark_training.speaker.projection import fit_projection, pieces
from earmark_training.speaker.resemblyzer import CREDIT
from earmark_training.speaker.summary import Acoustics

_CALIBRATION_HEARINGS = 6


def train(manifest: Path, *, out: Path, hearings: int = 4, seed: int = 0, work: Path | None = None) -> None:
    """Train the speaker model on a manifest's `train` rows. Run it again to resume.

    Args:
        manifest: A CSV file of recordings; docs/training.md lists its columns.
        out: The model folder to create.
        hearings: Augmented copies of each recording; at least 2.
        seed: For augmentation and sampling.
        work: Where features are kept. By default, in the user's cache.
    """
    prepare(out, threads=1)
    rng, corpus = np.random.default_rng(seed), load_corpus([manifest], work, seed, threads=1)
    noises = [source.samples.astype(np.float32) for source in corpus.taught if not source.clip.is_speech]

    noises = noises or [rng.standard_normal(100_000, np.float32)]

    def examples(part: str, sources: Sequence[Source], count: int, one_room: bool = False) -> Iterator[Example]:
        for number in range(count):
            log.info("hearing %s: %d of %d", part, number + 1, count)
            hearing = hear(sources, noises, number, seed, one_room=one_room)
            yield from cached(corpus.work / f"speaker-{part}-{number}.pickle", partial(list, hearing))

    taught = list(examples("taught", corpus.taught, max(2, hearings)))
    acoustics = Acoustics.fit(np.random.default_rng(seed), taught)
    projection = fit_projection(*pieces(taught, acoustics))

    def comparison(part: str, one_room: bool) -> ScoreCalibration:
        held_out = list(examples(part, corpus.held_out, _CALIBRATION_HEARINGS, one_room))
        return calibrate(np.random.default_rng(seed), held_out, acoustics, projection, one_room=one_room)

    card = SpeakerCard(
        description=f"A voice embedding, fitted on {hearings} augmented hearings of {corpus.hours:.1f} hours.",
        licence="Apache-2.0",
        credits=[CREDIT, "Speech labels: model-labelled by Silero VAD (Silero Team, MIT)"],
        comparison=comparison("held-out", one_room=False),
        within_stream=comparison("held-out-in-one-room", one_room=True),
    )
    out.mkdir(parents=True, exist_ok=True)
    (out / GRAPH_FILE).write_bytes(export(acoustics, projection))
    card.write(out)
    log.info("wrote %s", out)


if __name__ == "__main__":
    run(train)
