"""`earmark evaluate`"""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

from earmark.cli.options import Config
from earmark.common.atomic import staged
from earmark.errors import EarmarkError, naming_file


def evaluate(
    manifest: Path,
    /,
    *,
    out: Path = Path("evaluation"),
    config: Config = None,
    languages: str | None = None,
    only: str = "",
    split: str | None = None,
    most: Annotated[int | None, Parameter(validator=validators.Number(gte=1))] = None,
) -> None:
    """Measure accuracy on labelled recordings. Writes evaluation.json and evaluation.html.

    Args:
        manifest: A CSV file with a `path` column and any of `language`, `speaker`, `gender` and `age`.
        out: The folder for the two files.
        languages: Candidate languages, such as en,es,fr. By default, the manifest's own.
        only: The measurements to make, such as language,gender, or calls. By default, all that the labels allow.
        split: Use the rows with this in their `split` column. By default `dev` if there is one, or else all.
        most: Use at most this many clips of each class, for a quicker and rougher answer.
    """
    from rich.console import Console

    from earmark.common.text import printable
    from earmark.datasets.manifest import read_manifest
    from earmark.evaluation import run
    from earmark.evaluation.trials import Trials
    from earmark.reports.pages import render
    from earmark.settings import Settings

    names = run.measurement_names(only)
    rows = read_manifest(manifest)
    examples = [clip for clip in rows if clip.split == "example" != (split or "").lower()]
    trials = Trials(run.clips_to_measure(manifest, split), Settings.load(config, languages=languages), most, examples)
    with naming_file(f"cannot write to {out}"):
        out.mkdir(parents=True, exist_ok=True)
        console = Console(markup=False, highlight=False, soft_wrap=True)
        for evaluation, name in run.measure(manifest.name, rows, trials, names):
            console.print(run.summary(evaluation, name))
            # After each measurement, so that an interruption loses only the one under way.
            if evaluation.findings:
                with staged(out / "evaluation.json") as figures, staged(out / "evaluation.html") as page:
                    figures.write_text(evaluation.model_dump_json(indent=2) + "\n", "utf-8")
                    page.write_text(render("earmark.evaluation", "report.html", evaluation=evaluation), "utf-8")
    for line in run.omitted(evaluation.unused):
        console.print(printable(f"In no measurement, {line}"))
    if not evaluation.findings:
        raise EarmarkError(f"{manifest}: its labels allow none of these measurements")
    console.print(f"Wrote {out / 'evaluation.html'} and {out / 'evaluation.json'}")
