"""Earmark's transcripts against faster-whisper's, with the same model and beam, on the same clips in one run.

Run it as `python benchmarks/words.py MANIFEST`.
"""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import cyclopts
from peers import FasterWhisper

from earmark.audio.files import read
from earmark.audio.resample import resample
from earmark.common.units import RATE
from earmark.datasets.manifest import Clip
from earmark.evaluation import lines
from earmark.evaluation.findings import Figure
from earmark.evaluation.measurements.transcripts import error_rates, transcript
from earmark.evaluation.run import clips_to_measure
from earmark.evaluation.trials import Trials
from earmark.settings import Settings


def compare(
    manifest: Path, /, *, model: str = "best", most: int | None = None, beam: int = 5, wideband: bool = False
) -> None:
    """Print a Markdown table. The peer is told the language, and Earmark has it as the only candidate.

    Args:
        manifest: A CSV file with `path`, `language` and `text`.
        model: The Whisper of both, as in the setting `transcript.model`.
        most: Use at most this many clips of each language.
        beam: The width of both searches.
        wideband: Leave out the telephone line.
    """
    settings = Settings.model_validate({"transcript": {"beam": beam, "model": model}, "decision": {"requests": False}})
    trials, peer = (
        Trials(clips_to_measure(manifest, None), settings, most),
        FasterWhisper(model=settings.transcript.model),
    )
    clips, line = (
        trials.choose(lambda clip: clip.text and clip.language),
        lines.wideband if wideband else lines.telephone,
    )

    def by_peer(clip: Clip) -> str:
        audio = line(read(clip.path))
        return peer.transcribe(resample(audio.samples, audio.rate, RATE), clip.language, beam)

    def without_text(clip: Clip) -> str:
        audio = line(read(clip.path))
        trials.classifier.classify(audio.samples, rate=audio.rate, languages=clip.language)
        return ""

    def measure(transcribe: Callable[[Clip], str]) -> tuple[dict[str, Figure], float]:
        transcribe(clips[0])  # Loads the models.
        began, texts = time.process_time(), [*map(transcribe, clips)]
        return error_rates("word error", clips, texts), (time.process_time() - began) / len(clips)

    (ours, our_seconds), (theirs, their_seconds) = measure(partial(transcript, trials, line)), measure(by_peer)
    print(f"| {len(clips)} clips | Earmark | faster-whisper | ratio |\n|---|---|---|---|")
    for name, figure in ours.items():
        print(f"| {name} | {figure} | {theirs[name]} | {figure.value / max(theirs[name].value, 1e-9):.2f} |")
    extra = our_seconds - measure(without_text)[1]
    for name, seconds in (("CPU a clip", our_seconds), ("of which for the text", extra)):
        print(f"| {name} | {seconds:.2f} s | {their_seconds:.2f} s | {seconds / their_seconds:.2f} |")


if __name__ == "__main__":
    cyclopts.run(compare)
