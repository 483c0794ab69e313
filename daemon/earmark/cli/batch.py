"""Works through recordings, with the report on standard output and everything else on standard error."""

import stat
import sys
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, nullcontext, suppress
from pathlib import Path
from typing import TypeAlias

from tqdm import tqdm

from earmark.api.classifier import Classifier
from earmark.audio.files import Recording
from earmark.audio.folders import recordings_in
from earmark.common.cores import usable_cores
from earmark.common.read_ahead import read_ahead
from earmark.common.text import printable
from earmark.engine.offline import Party, SplitChannels
from earmark.errors import AudioError, EarmarkError
from earmark.events import Event, Status
from earmark.reports.report import Report

_STANDARD_INPUT = Path("-")
_BAR = "{desc} {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"
_MOST_THREADS = 6
"""More would only wait for the interpreter's lock."""

_Progress: TypeAlias = tuple[Party, Event, float]
"""With the share of its file that is done."""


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
        bar = tqdm(total=len(files), bar_format=_BAR, disable=None, leave=False, miniters=0, smoothing=0)
        with bar, self._analysed(files) as analyses:
            for done, (file, events) in enumerate(zip(files, analyses, strict=True)):
                bar.set_description_str(f"file {done + 1} of {len(files)}")
                try:
                    for party, event, share in events:
                        self._add(party, event)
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

    def _analysed(self, files: Sequence[Path]) -> AbstractContextManager[Iterable[Iterable[_Progress]]]:
        """Several at a time, unless one is a pipe, whose thread could not be stopped while it waits."""
        analyses = map(self._events, files)
        if len(files) == 1 or any(file == _STANDARD_INPUT or _is_special(file) for file in files):
            return nullcontext(analyses)
        return closing(read_ahead(analyses, min(usable_cores(), _MOST_THREADS)))

    def _events(self, file: Path) -> Generator[_Progress, None, None]:
        with Recording(sys.stdin.buffer if file == _STANDARD_INPUT else file, str(file)) as recording:
            for party, event in self._classifier.recording_events(
                recording,
                speakers=self._speakers,
                split_channels=self._split_channels,
                every_update=self._report.reads_updates,
                with_decisions=self._report.reads_decisions,
            ):
                yield party, event, min(event.time / recording.seconds, 1) if recording.seconds else 0

    def _add(self, party: Party, event: Event) -> None:
        _write(self._report.add(party, event))
        if isinstance(event, Status):
            _warn(f"{party}: {event.message}")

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


def _is_special(file: Path) -> bool:
    with suppress(OSError):  # Opening it will say why.
        return not stat.S_ISREG(file.stat().st_mode)
    return False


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
