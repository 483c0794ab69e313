"""An evaluation as text, and as one page with no script and no outside file."""

from collections.abc import Sequence
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from earmark.evaluation.findings import Evaluation, Omissions
from earmark.wording import printable

_FEW = 3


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


def page(evaluation: Evaluation) -> str:
    environment = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("report.html").render(evaluation=evaluation)
