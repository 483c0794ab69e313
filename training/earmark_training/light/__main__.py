"""`python -m earmark_training.light MANIFEST --out DIR`"""

from pathlib import Path

import numpy as np

from earmark.common.assets import ADAPTERS
from earmark.common.units import RATE
from earmark.language.light import LightCard
from earmark.language.settings import LanguageSettings
from earmark.language.whisper.adapter import Adapter, fingerprint
from earmark.language.whisper.weights import load_weights
from earmark.models.calibration import LogitScale
from earmark.models.card import GRAPH_FILE
from earmark_training.cache import cached
from earmark_training.command import log, prepare, run
from earmark_training.corpus import load_corpus
from earmark_training.language.crops import utterances
from earmark_training.light.distillation import RECIPE, make_targets
from earmark_training.light.fit import calibrate, fit
from earmark_training.light.network import export
from earmark_training.sounds import coloured_noise

_MOST_A_LANGUAGE = 900


def train(
    manifest: Path, *, out: Path, steps: int = 3000, seed: int = 0, threads: int = 2, work: Path | None = None
) -> None:
    """Distil whisper-base into the light language model, on a manifest's `train` rows. Run it again to resume.

    Args:
        manifest: A CSV file of recordings; docs/accuracy.md lists its columns.
        out: The model folder to create.
        steps: Batches to learn from.
        seed: For augmentation and batches.
        threads: Processor threads to use.
        work: Where features and checkpoints are kept. By default, in the user's cache.
    """
    prepare(out, threads)
    corpus, teacher = load_corpus([manifest], work, seed, threads), LanguageSettings()
    weights = load_weights(teacher)
    adapter = next(one for one in map(Adapter.read, ADAPTERS) if one.card.fingerprint == fingerprint(weights))
    spoken = utterances([*corpus.train, *corpus.held_out], seed, _MOST_A_LANGUAGE)
    noises = [source.samples.astype(np.float32) for source in corpus.train if not source.clip.is_speech]
    noises.append(coloured_noise(np.random.default_rng(seed), 5 * RATE))
    targets = cached(corpus.work / "light.pickle", lambda: make_targets(weights, adapter, spoken, noises, seed))

    held_out = {source.clip.speaker for source in corpus.held_out}
    is_held_out = np.array([clip.speaker in held_out for clip in targets.clips])
    model = fit(targets, np.flatnonzero(~is_held_out), steps, corpus.work / f"light-{steps}", seed)
    out.mkdir(parents=True, exist_ok=True)
    (out / GRAPH_FILE).write_bytes(export(model))
    LightCard(
        description=f"A GRU on MFCCs that names languages. {steps} steps on {len(targets.clips)} crops of 4 s.",
        licence="unstated",
        credits=[f"Distilled from {teacher.model} (Radford et al. 2022, OpenAI)"],
        features=RECIPE,
        scale=calibrate(model, targets, np.flatnonzero(is_held_out)) or LogitScale(),
    ).write(out)
    log.info("wrote %s", out)


if __name__ == "__main__":
    run(train)
