"""Writes a command's files into a folder, without harming what is there."""

import tempfile
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from earmark.errors import EarmarkError
from earmark.models.card import CARD_FILE, GRAPH_FILE

REPORT_FILE, SPLIT_FILE, KERAS_FILE = "report.html", "split.csv", "network.keras"
TFLITE_FILE, RECIPE_FILE = "model.tflite", "recipe.json"
PREDICTIONS_FILE, FAMILIES_FOLDER = "predictions.csv", "families"
_OF_ANY_MODEL = CARD_FILE, GRAPH_FILE, KERAS_FILE, TFLITE_FILE, RECIPE_FILE


def model_files(families: Iterable[str]) -> list[str]:
    """All that a model's folder may hold of ours."""
    losers = [f"{FAMILIES_FOLDER}/{family}/{name}" for family in families for name in _OF_ANY_MODEL]
    return [*_OF_ANY_MODEL, REPORT_FILE, SPLIT_FILE, PREDICTIONS_FILE, *losers]


class Destination:
    def __init__(self, folder: Path, names: Collection[str], *, overwrite: bool) -> None:
        """Refuses before the work, and not after it. `names` are all the files that belong together."""
        self._folder, self._names, self._overwrite = folder, names, overwrite
        self._check_vacant()
        try:
            tempfile.TemporaryFile(
                dir=next(one for one in (folder, *folder.absolute().parents) if one.exists())
            ).close()
        except OSError as error:
            raise EarmarkError(f"cannot write to {folder}: {error.strerror}") from error

    def write(self, files: Mapping[str, bytes]) -> None:
        """In order, so the file that marks the folder as finished goes last. The old ones stay until all are safe."""
        self._check_vacant()
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(prefix=".", dir=self._folder) as staging:
                for number, content in enumerate(files.values()):
                    Path(staging, str(number)).write_bytes(content)
                for name in self._names:
                    (self._folder / name).unlink(missing_ok=True)
                for inner in {(self._folder / name).parent for name in self._names} - {self._folder}:
                    with suppress(OSError):  # It is not there, or holds the user's own files.
                        inner.rmdir()
                for number, name in enumerate(files):
                    (self._folder / name).parent.mkdir(parents=True, exist_ok=True)
                    Path(staging, str(number)).rename(self._folder / name)
        except OSError as error:
            raise EarmarkError(f"cannot write to {self._folder}: {error.strerror}") from error

    def _check_vacant(self) -> None:
        if not self._overwrite and (taken := [name for name in self._names if (self._folder / name).exists()]):
            what = "a model" if CARD_FILE in taken else taken[0]
            raise EarmarkError(f"{self._folder} already holds {what}; choose another folder, or add --overwrite")
