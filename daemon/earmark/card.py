"""Every model is a folder: `model.onnx` and a `card.json` that says how to use it and where it came from."""

from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, ValidationError

from earmark.errors import ModelError, explain
from earmark.staging import staged

GRAPH_FILE = "model.onnx"
CARD_FILE = "card.json"
FORMAT = 1
"""The newest that this release reads. It reads every older one too."""


class _Stamp(BaseModel):
    format: int = FORMAT


class Card(BaseModel, frozen=True):
    format: Literal[1] = 1
    description: str
    licence: str
    credits: list[str] = []
    measured: dict[str, float] = {}

    @classmethod
    def read(cls, folder: Path) -> Self:
        path = folder / CARD_FILE
        try:
            text = path.read_bytes()
            if (found := _Stamp.model_validate_json(text).format) > FORMAT:
                raise ModelError(f"{folder} has model format {found}, and this release reads {FORMAT}; upgrade Earmark")
            return cls.model_validate_json(text)
        except OSError as error:
            raise ModelError(f"{path}: {error.strerror}") from error
        except ValidationError as error:
            raise ModelError(f"{path}: {explain(error)}") from error

    def text(self) -> str:
        return self.model_dump_json(indent=2) + "\n"

    def write(self, folder: Path) -> None:
        with staged(folder / CARD_FILE) as partial:
            partial.write_text(self.text(), "utf-8")
