"""An evaluation as text, and as one page with no script and no outside file."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from earmark.evaluation.findings import Evaluation


def summary(evaluation: Evaluation, name: str) -> str:
    if name in evaluation.skipped:
        return f"Skipped {name}: {evaluation.skipped[name]}"
    finding = evaluation.findings[name]
    rows = (f"  {label:<38}{figure!s:<24}n = {figure.count}" for label, figure in finding.figures.items())
    return "\n".join([finding.title, *rows])


def page(evaluation: Evaluation) -> str:
    environment = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("report.html").render(evaluation=evaluation)
