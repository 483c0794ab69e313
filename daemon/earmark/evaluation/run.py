"""From a manifest to an evaluation."""

import os
from collections.abc import Iterator, Sequence
from importlib.metadata import version
from pathlib import Path

from earmark.errors import EarmarkError
from earmark.evaluation.findings import Evaluation
from earmark.evaluation.measurements import CALLS, MEASUREMENTS
from earmark.evaluation.trials import NotMeasurableError, Trials
from earmark.manifest import Clip, read_manifest


def measurement_names(text: str) -> list[str]:
    words = text.lower().replace(",", " ").split()
    names = [name for word in words for name in (CALLS if word == "calls" else [word])]
    if unknown := [name for name in names if name not in MEASUREMENTS]:
        raise EarmarkError(f"no measurement is called {unknown[0]!r}; there are calls, {', '.join(MEASUREMENTS)}")
    return list(dict.fromkeys(names or MEASUREMENTS))


def clips_to_measure(manifest: Path, split: str | None) -> list[Clip]:
    clips = read_manifest(manifest)
    if split is None and any(clip.split == "dev" for clip in clips):
        split = "dev"
    clips = [clip for clip in clips if split is None or clip.split == split.lower()]
    if not clips:
        raise EarmarkError(f"{manifest} has no rows" + (f" whose `split` is {split!r}" if split else ""))
    if missing := [clip.path for clip in clips if not os.path.isfile(clip.path)]:  # noqa: PTH113 (never raises)
        raise EarmarkError(f"{manifest}: {len(missing)} of {len(clips)} files do not exist, such as {missing[0]}")
    return clips


def measure(title: str, trials: Trials, names: Sequence[str]) -> Iterator[tuple[Evaluation, str]]:
    """The evaluation so far, and the name of the measurement that was last added to it."""
    evaluation = Evaluation(
        manifest=title,
        version=version("earmark"),
        language_model=trials.settings.language.model,
        candidates=trials.candidates,
        findings={},
        skipped={},
    )
    for name in names:
        try:
            evaluation.findings[name] = MEASUREMENTS[name](trials)
        except NotMeasurableError as reason:
            evaluation.skipped[name] = str(reason)
        yield evaluation, name
