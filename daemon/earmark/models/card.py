"""Every model is a folder: `model.onnx` and a `card.json` that says how to use it and where it came from."""

from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, ValidationError

from earmark.common.atomic import staged
from earmark.errors import ModelError, explain, naming_file

GRAPH_FILE = "model.onnx"
CARD_FILE = "card.json"
FORMAT = 1
"""The newest that this release reads. It reads every older one too."""


class _Stamp(BaseModel):
    format: int = FORMAT


class Stored(BaseModel, frozen=True, validate_by_name=True, serialize_by_alias=True):
    """Part of a card. An alias is a field's key in format 1."""


class Card(Stored, frozen=True):
    format: Literal[1] = 1
    description: str
    licence: str
    credits: list[str] = []
    measured: dict[str, float] = {}

    @classmethod
    def read(cls, folder: Path) -> Self:
        path = folder / CARD_FILE
        with naming_file(path, ModelError):
            text = path.read_bytes()
        try:
            if (found := _Stamp.model_validate_json(text).format) > FORMAT:
                raise ModelError(f"{folder} has model format {found}, and this release reads {FORMAT}; upgrade Earmark")
            return cls.model_validate_json(text)
        except ValidationError as error:
            raise ModelError(f"{path}: {explain(error)}") from error

    def text(self) -> str:
        return self.model_dump_json(indent=2) + "\n"

    def write(self, folder: Path) -> None:
        with staged(folder / CARD_FILE) as partial:
            partial.write_text(self.text(), "utf-8")
