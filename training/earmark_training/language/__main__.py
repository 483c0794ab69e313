"""`python -m earmark_training.language MANIFEST --out DIR`"""

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from rich.progress import track

from earmark.card import GRAPH_FILE
from earmark.language.adapter import Adapter, AdapterCard, fingerprint
from earmark.language.weights import load_weights
from earmark.language.whisper import Whisper
from earmark.language.whisper_graph import build
from earmark.settings import LanguageSettings
from earmark.units import RATE, Floats
from earmark_training.command import log, prepare, run
from earmark_training.language import stand_ins
from earmark_training.language.calibrate import calibrate
from earmark_training.language.crops import Utterance, utterances
from earmark_training.language.fit import Lessons, fit
from earmark_training.language.network import Look
from earmark_training.language.survey import survey
from earmark_training.sounds import coloured_noise
from earmark_training.sources import cached, load_corpus

_MOST_A_LANGUAGE = 500
_TEACHER_SECONDS = 5


def train(
    manifest: Path,
    *,
    out: Path,
    model: str = "openai/whisper-base",
    steps: int = 600,
    looks: int = 5000,
    seed: int = 0,
    threads: int = 2,
    work: Path | None = None,
) -> None:
    """Train an adapter for a Whisper model on a manifest's `train` rows. Run it again to resume.

    Args:
        manifest: A CSV file of recordings; docs/training.md lists its columns.
        out: The adapter folder to create.
        model: The Whisper model to adapt, as in the setting `language.model`.
        steps: Batches to learn corrections from. With 0, Whisper stays as it is and is only calibrated.
        looks: Crops to fit the calibration, and the heads for gender and age, on.
        seed: For augmentation and batches.
        threads: Processor threads to use.
        work: Where features and checkpoints are kept. By default, in the user's cache.
    """
    prepare(out, threads)
    corpus = load_corpus(manifest, work, seed, threads)
    weights = load_weights(LanguageSettings(model=model))
    work = corpus.work / f"whisper-{fingerprint(weights)}"
    spoken = utterances(corpus.taught, seed, _MOST_A_LANGUAGE)
    noises = [source.samples.astype(np.float32) for source in corpus.taught if not source.clip.is_speech]
    noises.append(coloured_noise(np.random.default_rng(seed), _TEACHER_SECONDS * RATE))

    card = AdapterCard(
        description=f"Fits {model} to short looks at telephone speech. {steps} steps on {corpus.hours:.1f} hours.",
        licence="unstated",
        credits=[f"Trained from {model} (Radford et al. 2022, OpenAI)"],
        fingerprint=fingerprint(weights),
        stand_ins=cached(work / "stand-ins.pickle", lambda: stand_ins.choose(weights, spoken)),
    )
    adapter = Adapter(card)
    if steps:
        teacher = cached(work / "teacher.pickle", lambda: _teach(_whisper(weights, adapter), spoken))
        look = Look(adapter.applied_to(weights))
        fit(look, Lessons(spoken, teacher, noises), steps, work / f"checkpoints-{steps}", seed)
        adapter = replace(adapter, tensors={name: variable.numpy() for name, variable in look.corrections.items()})

    everyone = utterances([*corpus.taught, *corpus.held_out], seed)
    looked = cached(
        work / f"survey-{steps}-{looks}.pickle",
        lambda: survey(_whisper(weights, adapter), everyone, noises, looks, seed),
    )
    calibrate(adapter, looked, {source.clip.speaker for source in corpus.held_out}).write(out)
    log.info("wrote %s", out)


def _whisper(weights: Mapping[str, Floats], adapter: Adapter) -> Whisper:
    with tempfile.TemporaryDirectory() as folder:
        graph = Path(folder, GRAPH_FILE)
        graph.write_bytes(build(adapter.applied_to(weights)))
        return Whisper(graph, adapter)


def _teach(whisper: Whisper, spoken: Sequence[Utterance]) -> Floats:
    clean = (samples[: _TEACHER_SECONDS * RATE].astype(np.float32) for _, samples in track(spoken, "Teaching"))
    return np.array([whisper.raw(samples)[0] for samples in clean])


if __name__ == "__main__":
    run(train)
