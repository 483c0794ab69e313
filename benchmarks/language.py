"""Earmark against faster-whisper and Silero VAD, on the same clips in one run.

Needs the `bench` extra. Run it as `python benchmarks/language.py MANIFEST`.
"""

import time
from collections.abc import Callable, Sequence
from pathlib import Path

import cyclopts
import platformdirs
from ctranslate2.converters import TransformersConverter
from faster_whisper import WhisperModel

from earmark.audio.resample import resample
from earmark.evaluation import lines
from earmark.evaluation.answers import Answer, accuracy
from earmark.evaluation.measurements import language, speech
from earmark.evaluation.run import clips_to_measure
from earmark.evaluation.trials import Trials
from earmark.language.cache import load_whisper
from earmark.language.candidates import are_close
from earmark.language.weights import PINNED_REVISIONS
from earmark.manifest import Clip
from earmark.settings import Settings
from earmark.units import FRAME_SAMPLES, HOP_SAMPLES, RATE, Floats
from earmark_training.silero import Silero

_PEER_MODEL = "openai/whisper-base"
_TIMED_CLIPS = 10


def compare(manifest: Path, /, *, most: int | None = None, most_open: int | None = None) -> None:
    """Print a Markdown table. faster-whisper takes about a second for each clip and length.

    Args:
        manifest: The corpus's manifest.
        most: Use at most this many clips of each candidate language.
        most_open: The same, for the measurement without candidates.
    """
    clips, settings = clips_to_measure(manifest, None), Settings()
    trials, open_trials, peer = Trials(clips, settings, most), Trials(clips, settings, most_open), _peer(settings)

    def row(title: str, some: Sequence[Clip], line: lines.Line, seconds: float, candidates: Sequence[str]) -> None:
        ends = trials.ends(some, line, seconds, candidates)
        pairs = zip(some, ends, strict=True)
        ours = [Answer.of(c, c.language, end.results["language"], candidates or None) for c, end in pairs]
        said = trials.each(
            lambda clip: _detect(peer, _at_engine_rate(trials.audio(clip, line, seconds)), candidates), some
        )
        theirs = [Answer(clip, clip.language, code, 1) for clip, code in zip(some, said, strict=True)]
        print(f"| {title}, {len(some)} clips | {accuracy(ours)} | {accuracy(theirs)} |", flush=True)

    print("| measurement | Earmark | peer |\n|---|---|---|")
    chosen = language.candidate_clips(trials)
    for seconds in language.SECONDS:
        row(f"{len(trials.candidates)} languages at {seconds} s", chosen, lines.telephone, seconds, trials.candidates)
    row("all languages", language.known_language_clips(open_trials), lines.wideband, language.OPEN_SECONDS, ())

    timed = [_at_engine_rate(trials.audio(clip, lines.telephone, 3)) for clip in chosen[:_TIMED_CLIPS]]
    ours, theirs = _cpu(load_whisper(settings).look, timed), _cpu(peer.detect_language, timed)
    print(f"| CPU for a 3 s look | {1000 * ours:.0f} ms (1/{theirs / ours:.0f}) | {1000 * theirs:.0f} ms |")

    everything, silero = Trials(clips, settings), Silero()

    def by_silero(audio: lines.Audio) -> Floats:
        frames, size = silero(_at_engine_rate(audio)), HOP_SAMPLES // FRAME_SAMPLES
        return frames[: len(frames) // size * size].reshape(-1, size).mean(axis=1)

    our_f1, their_f1 = speech.detection(everything).figures["F1"], speech.score(everything, by_silero)
    print(f"| speech detection F1 (peer: Silero) | {our_f1} | {their_f1} |")


def _peer(settings: Settings) -> WhisperModel:
    folder = platformdirs.user_cache_path("earmark") / "faster-whisper-base"
    if not (folder / "model.bin").exists():
        converter = TransformersConverter(
            _PEER_MODEL, copy_files=["tokenizer.json"], revision=PINNED_REVISIONS[_PEER_MODEL]
        )
        converter.convert(str(folder), quantization="int8", force=True)
    return WhisperModel(str(folder), "cpu", compute_type="int8", cpu_threads=1, num_workers=settings.language.workers)


def _detect(peer: WhisperModel, samples: Floats, candidates: Sequence[str]) -> str:
    """With candidates, the peer too gets the evidence for close languages, as Hindi's for Urdu."""
    probabilities = {"jv" if code == "jw" else code: p for code, p in peer.detect_language(samples)[2]}
    if candidates:
        probabilities = {c: sum(p for code, p in probabilities.items() if are_close(code, c)) for c in candidates}
    return max(probabilities, key=probabilities.__getitem__)


def _cpu(look: Callable[[Floats], object], clips: Sequence[Floats]) -> float:
    start = time.process_time()
    for samples in clips:
        look(samples)
    return (time.process_time() - start) / len(clips)


def _at_engine_rate(audio: lines.Audio) -> Floats:
    return resample(audio.samples, audio.rate, RATE)


if __name__ == "__main__":
    cyclopts.run(compare)
