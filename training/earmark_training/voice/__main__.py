"""`python -m earmark_training.voice MANIFEST --out DIR`"""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import cyclopts

from earmark.features.mfcc import MfccExtractor, Recipe
from earmark.models.card import GRAPH_FILE
from earmark.traits.model import VoiceCard, VoiceModel
from earmark_training.cache import cached, digest
from earmark_training.command import log, prepare, run
from earmark_training.corpus import load_corpus
from earmark_training.voice.batches import Sampler
from earmark_training.voice.calibrate import calibrate
from earmark_training.voice.examples import Example, make_examples, make_music_examples
from earmark_training.voice.export import export
from earmark_training.voice.fit import fit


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
        manifest: A CSV file of recordings; docs/accuracy.md lists its columns.
        out: The model folder to create.
        music: Instrumental recordings, to learn what is not speech.
        steps: Batches to learn from.
        hearings: Augmented copies of each recording.
        seed: For augmentation, batches and initial weights.
        threads: Processor threads to use.
        work: Where features and checkpoints are kept. By default, in the user's cache.
    """
    prepare(out, threads)
    corpus = load_corpus([manifest], work, seed, threads)
    extractor = MfccExtractor(Recipe())

    def augmented_copy(number: int) -> list[Example]:
        log.info("augmenting: %d of %d", number + 1, hearings)
        path = corpus.work / f"augmented-{number}.pickle"
        return cached(path, lambda: list(make_examples(corpus.train, extractor, 1000 * seed + number)))

    pieces = sorted(music or ())
    tunes = cached(
        corpus.work / f"music-{digest(pieces)}.pickle", lambda: list(make_music_examples(pieces, extractor, seed))
    )
    sampler = Sampler([*(example for number in range(hearings) for example in augmented_copy(number)), *tunes])
    network = fit(sampler, steps, corpus.work / f"checkpoints-{hearings}-{steps}-{digest(pieces)}", seed)

    graph = export(network)
    card = VoiceCard(
        description=f"Speech, gender, age and a voice embedding. {steps} steps on {corpus.hours:.1f} hours.",
        licence="unstated",
        credits=["Speech labels: model-labelled by Silero VAD (Silero Team, MIT)"],
        features=extractor.recipe,
    )
    with TemporaryDirectory() as draft:  # In `out`, an interrupted run would leave a model that is not calibrated.
        Path(draft, GRAPH_FILE).write_bytes(graph)
        card.write(Path(draft))
        card = calibrate(VoiceModel(Path(draft)), corpus.held_out, seed)
    out.mkdir(parents=True, exist_ok=True)
    (out / GRAPH_FILE).write_bytes(graph)
    card.write(out)
    log.info("wrote %s", out)


if __name__ == "__main__":
    run(train)
