"""Works through recordings, with the report on standard output and everything else on standard error."""

import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from tqdm import tqdm

from earmark.api.classifier import Classifier
from earmark.audio.files import Recording
from earmark.audio.folders import recordings_in
from earmark.common.text import printable
from earmark.engine.offline import SplitChannels
from earmark.errors import AudioError, EarmarkError
from earmark.events import Status
from earmark.reports.report import Report

_STANDARD_INPUT = Path("-")
_BAR = "{desc} {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"


class Batch:
    def __init__(
        self, classifier: Classifier, report: Report, speakers: int | None, *, split_channels: SplitChannels
    ) -> None:
        self._classifier, self._report = classifier, report
        self._speakers, self._split_channels = speakers, split_channels
        self._all_read = True

    def run(self, paths: Iterable[Path]) -> bool:
        """Goes on past a bad file. Returns whether there was none."""
        files = list(self._files(paths))
        with tqdm(total=len(files), bar_format=_BAR, disable=None, leave=False, miniters=0, smoothing=0) as bar:
            for done, file in enumerate(files):
                bar.set_description_str(f"file {done + 1} of {len(files)}")
                try:
                    for share in self._classify(file):
                        bar.update(done + share - bar.n)
                except AudioError as error:
                    self._fail(file, str(error))
        _write(self._report.finish())
        return self._all_read

    def _files(self, paths: Iterable[Path]) -> Iterator[Path]:
        for path in paths:
            if path == _STANDARD_INPUT or not path.is_dir():
                yield path
            elif found := list(recordings_in(path, self._cannot_list, self._skip)):
                yield from found
            else:
                self._fail(path, f"{path}: holds no recordings")

    def _classify(self, file: Path) -> Iterator[float]:
        """Yields the share of the file that is done."""
        with Recording(sys.stdin.buffer if file == _STANDARD_INPUT else file, str(file)) as recording:
            for party, event in self._classifier.recording_events(
                recording, speakers=self._speakers, split_channels=self._split_channels
            ):
                _write(self._report.add(party, event))
                if isinstance(event, Status):
                    _warn(f"{party}: {event.message}")
                yield min(event.time / recording.seconds, 1) if recording.seconds else 0

    def _cannot_list(self, error: OSError) -> None:
        self._fail(error.filename, f"{error.filename}: {error.strerror}")

    def _skip(self, path: Path, reason: str) -> None:
        """Notes beside the recordings are no failure."""
        self._tell(f"passed over {path}: {reason}")

    def _fail(self, path: Path | str, message: str) -> None:
        self._all_read = False
        self._tell(message, str(path))

    def _tell(self, message: str, failed: str | None = None) -> None:
        self._report.note_failure(message, failed)
        _warn(message)


def _write(text: str) -> None:
    """Reports are UTF-8 whatever the locale, and keep their own line endings."""
    if not (rest := text.encode()):
        return
    with tqdm.external_write_mode():
        try:
            while rest:  # With PYTHONUNBUFFERED, a disk that fills up takes only a part.
                rest = rest[sys.stdout.buffer.write(rest) :]
            sys.stdout.buffer.flush()
        except BrokenPipeError:
            raise
        except OSError as error:
            raise EarmarkError(f"cannot write to standard output: {error.strerror}") from error


def _warn(message: str) -> None:
    tqdm.write(f"earmark: {printable(message)}", sys.stderr)
