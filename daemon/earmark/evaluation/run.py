"""From a manifest to an evaluation, and its summary as text."""

import os
from collections.abc import Iterator, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path

from earmark.common.text import printable
from earmark.datasets.manifest import Clip, read_manifest
from earmark.errors import EarmarkError
from earmark.evaluation.findings import Evaluation, Omissions
from earmark.evaluation.measurements import CALLS, MEASUREMENTS
from earmark.evaluation.trials import NotMeasurableError, Trials
from earmark.language.codes import CODES

_FEW = 3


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
    if missing := [str(clip.path) for clip in clips if not os.path.isfile(clip.path)]:  # noqa: PTH113 (never raises)
        raise EarmarkError(f"{manifest}: {len(missing)} of {len(clips)} files do not exist: {first_few(missing)}")
    return clips


def measure(title: str, rows: Sequence[Clip], trials: Trials, names: Sequence[str]) -> Iterator[tuple[Evaluation, str]]:
    """The evaluation so far, and the name of the measurement that was last added to it."""
    evaluation = Evaluation(
        manifest=title,
        version=version("earmark"),
        language_model=trials.settings.language.model,
        candidates=trials.candidates,
        findings={},
        skipped={},
    )
    unused = {clip: _why_unused(clip, trials) for clip in trials.clips}
    unused |= {clip: f"of the split {clip.split!r}" for clip in rows if clip not in unused}
    for name in names:
        trials.used, trials.passed_over = set(), {}
        try:
            finding = MEASUREMENTS[name](trials)
        except NotMeasurableError as reason:
            evaluation.skipped[name] = str(reason)
        else:
            left_out = {clip: why for clip, why in trials.passed_over.items() if clip not in trials.used}
            evaluation.findings[name] = finding.model_copy(update={"left_out": _by_reason(left_out)})
        unused = {clip: trials.passed_over.get(clip, why) for clip, why in unused.items() if clip not in trials.used}
        evaluation = evaluation.model_copy(update={"unused": _by_reason(unused)})
        yield evaluation, name


def _why_unused(clip: Clip, trials: Trials) -> str:
    if clip.language and not set(clip.language.split("+")) <= set(CODES):
        return "in a language that Earmark does not know"
    if clip.language and clip.language not in trials.candidates:
        return "in a language that is no candidate"
    return "without the labels that these measurements need"


def _by_reason(reasons: Mapping[Clip, str]) -> Omissions:
    files: Omissions = {}
    for clip, why in reasons.items():
        files.setdefault(why, []).append(str(clip.path))
    return files


def summary(evaluation: Evaluation, name: str) -> str:
    if name in evaluation.skipped:
        return f"Skipped {name}: {evaluation.skipped[name]}"
    finding = evaluation.findings[name]
    rows = (f"  {label:<38}{figure!s:<24}n = {figure.count}" for label, figure in finding.figures.items())
    lines = [finding.title, *rows, *(f"  left out, {line}" for line in omitted(finding.left_out))]
    if wrong := [f"{Path(one.file).name} ({one.truth} as {one.said})" for one in finding.mistakes]:
        lines.append(f"  not right: {first_few(wrong)}")
    return "\n".join(map(printable, lines))


def omitted(omissions: Omissions) -> list[str]:
    return [f"{len(files)} {why}: {first_few([Path(file).name for file in files])}" for why, files in omissions.items()]


def first_few(names: Sequence[str]) -> str:
    return ", ".join(names[:_FEW]) + f" and {len(names) - _FEW} more" * (len(names) > _FEW)
