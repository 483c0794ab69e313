"""`earmark classify`"""

import json as json_module
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from earmark.cli.options import Config, Languages
from earmark.errors import AudioError, EarmarkError

_SUFFIXES = (
    "3gp aac aif aifc aiff al alaw amr au avi caf flac g722 gsm m4a m4b mka mkv mov mp2 mp3 mp4 mpg oga ogg "
    "ogv opus sph spx ul w64 wav wave weba webm wma wmv"
)


def classify(
    path: list[Path],
    /,
    *,
    config: Config = None,
    languages: Languages = None,
    json: bool = False,
    events: bool = False,
) -> int:
    """Classify recordings, with no daemon.

    Args:
        path: Files, or folders to search for them.
        json: Print each file's `end` event as one line of JSON.
        events: Print every event as one line of JSON.
    """
    from earmark.classifier import Classifier
    from earmark.cli.describe import describe_results, printable
    from earmark.events import End
    from earmark.settings import Settings

    if json and events:
        raise EarmarkError("choose --json or --events, not both")
    files = list(_recordings(path))
    classifier = Classifier(Settings.load(config, languages=languages))
    failed = False
    for file in files:
        try:
            for event in classifier.file_events(file):
                if events or (json and isinstance(event, End)):
                    print(json_module.dumps(event.model_dump(mode="json") | {"file": str(file)}), flush=True)
                elif isinstance(event, End):
                    print(printable(f"{file}: {describe_results(event.results)}"), flush=True)
        except AudioError as error:
            print(printable(f"earmark: {error}"), file=sys.stderr)
            failed = True
    return int(failed)


def _recordings(paths: Iterable[Path]) -> Iterator[Path]:
    suffixes = {f".{suffix}" for suffix in _SUFFIXES.split()}
    for path in paths:
        if not path.is_dir():
            yield path
        elif found := [f for f in path.rglob("[!.]*") if f.suffix.lower() in suffixes and f.is_file()]:
            yield from sorted(found)
        else:
            raise AudioError(f"{path}: holds no recordings")
