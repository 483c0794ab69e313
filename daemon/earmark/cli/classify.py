"""`earmark classify`"""

from pathlib import Path
from typing import Annotated

from cyclopts import Group, Parameter, validators

from earmark.cli.options import Config, Languages
from earmark.errors import EarmarkError

_Format = Annotated[bool, Parameter(group=Group("Reports", validator=validators.MutuallyExclusive()))]


def classify(
    path: list[Path],
    /,
    *,
    config: Config = None,
    languages: Languages = None,
    model: list[Path] | None = None,
    speakers: int | None = None,
    split_channels: Annotated[bool | None, Parameter(negative="--mix-channels")] = None,
    transcribe: bool = False,
    json: _Format = False,
    events: _Format = False,
    csv: _Format = False,
    table: _Format = False,
    rttm: _Format = False,
    html: _Format = False,
    srt: _Format = False,
    vtt: _Format = False,
) -> int:
    """Classify recordings, with no daemon. Prints the main results, or one of the reports.

    Args:
        path: Files, folders to search for them, or `-` for standard input.
        model: The folder of a model that `earmark train` made. May be repeated.
        speakers: How many people talk in each recording, or in each split channel. By default, that is found out.
        split_channels: Treat each channel as a party of its own, or mix them. By default, a call with a party on each
            channel is split, except with `--json`, `--events` or `--speakers`.
        transcribe: Write down what is said.
        json: Each file's `end` event as one line of JSON.
        events: Every event as one line of JSON.
        csv: A row for each segment.
        table: CSV with a row for each recording.
        rttm: Who spoke when, for diarisation tools.
        html: One self-contained page.
        srt: One recording's subtitles, as SubRip.
        vtt: The same as WebVTT, with the speakers.
    """
    from earmark.api.classifier import Classifier
    from earmark.cli.batch import Batch
    from earmark.reports.formats import REPORTS
    from earmark.reports.text import TableReport
    from earmark.settings import Settings

    flags = {
        "json": json,
        "events": events,
        "csv": csv,
        "table": table,
        "rttm": rttm,
        "html": html,
        "srt": srt,
        "vtt": vtt,
    }
    report = next((kind for name, kind in REPORTS.items() if flags[name]), TableReport)
    if report.is_subtitles and (len(path) > 1 or path[0].is_dir()):
        raise EarmarkError("subtitles are for one recording; name a single file")
    settings = Settings.load(config, languages=languages, models=model)
    if transcribe or report.is_subtitles:
        settings = settings.model_copy(update={"transcript": settings.transcript.model_copy(update={"enabled": True})})
    split = report.split_channels if split_channels is None else split_channels
    batch = Batch(Classifier(settings), report(), speakers, split_channels=split)
    return 0 if batch.run(path) else 1
