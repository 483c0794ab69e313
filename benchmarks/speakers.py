"""Earmark against Resemblyzer on the same clips in one run, and what a large gallery costs.

Run it as `OPENBLAS_NUM_THREADS=1 python benchmarks/speakers.py MANIFEST`.
"""

import time
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import cyclopts
import numpy as np
from peers import Resemblyzer

from earmark.audio.resample import resample
from earmark.common.units import HOP_SAMPLES, RATE, Floats
from earmark.evaluation import lines
from earmark.evaluation.measurements import speakers
from earmark.evaluation.run import clips_to_measure
from earmark.evaluation.trials import Trials
from earmark.evaluation.voices import diarize, empty_registry
from earmark.settings import Settings
from earmark.speakers.embedding.model import Phrase
from earmark.speakers.gallery import Gallery
from earmark.speakers.registry import SpeakerRegistry
from earmark.speakers.store import Voiceprint

_STREAMS, _SECONDS = 50, 8
_ROUNDS = 3


def compare(manifest: Path, /, *, config: Path | None = None, only_cost: bool = False) -> None:
    """Print Markdown tables.

    Args:
        manifest: The corpus's manifest.
        config: A settings file, such as one that names another speaker model.
        only_cost: Leave out the error rates.
    """
    trials, encoder = Trials(clips_to_measure(manifest, None), Settings.load(config)), Resemblyzer()

    def peer(audios: Sequence[lines.Audio]) -> Floats:
        return np.array([encoder(resample(*audio, RATE)) for audio in audios])

    if not only_cost:
        ours, theirs = speakers.verification(trials).figures, speakers.equal_error_rates(trials, peer)
        print("| equal error rate | Earmark | Resemblyzer | ratio |\n|---|---|---|---|")
        for line, figure in ours.items():
            print(f"| {line} | {figure} | {theirs[line]} | {figure.value / theirs[line].value:.2f} |", flush=True)

    clips = trials.choose(lambda clip: clip.is_speech, seconds=_SECONDS, most=_STREAMS)
    audios = [trials.audio(clip, lines.wideband, _SECONDS) for clip in clips]
    print("\n| CPU for a second of audio | one stream | batched |\n|---|---|---|")
    print(f"| Resemblyzer | {_cost(peer, audios[:2]):.1f} ms | |")
    with empty_registry(trials) as registry:
        for title, count in (("The speaker model", None), ("Updates, 10 enrolled", 10), ("Updates, 10,000", 10_000)):
            registry.gallery = _crowd(registry, count or 0)
            work = partial(diarize, trials, registry) if count else partial(_embed, registry)
            print(f"| {title} | {_cost(work, audios[:1]):.1f} ms | {_cost(work, audios):.1f} ms |", flush=True)


def _embed(registry: SpeakerRegistry, audios: Sequence[lines.Audio]) -> None:
    registry.model.embed({Phrase(): list(audio.samples.reshape(-1, HOP_SAMPLES)) for audio in audios})


def _crowd(registry: SpeakerRegistry, count: int) -> Gallery:
    evidence = np.random.default_rng(0).standard_normal((count, len(np.zeros(registry.model.size, np.float32))))
    evidence[:, :2] = 12, 0
    prints = [Voiceprint(str(number), registry.model.id, row, datetime.now(UTC)) for number, row in enumerate(evidence)]
    return Gallery.of(prints, [registry.model], 0.5)


def _cost(work: Callable[[Sequence[lines.Audio]], object], audios: Sequence[lines.Audio]) -> float:
    """Milliseconds for a second of audio, in the best round."""
    times = []
    for _ in range(_ROUNDS):
        start = time.process_time()
        work(audios)
        times.append(time.process_time() - start)
    return 1000 * min(times) / len(audios) / _SECONDS


if __name__ == "__main__":
    cyclopts.run(compare)
