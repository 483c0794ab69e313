"""Resemblyzer's weights, read from its package without PyTorch."""

import pickle
from collections import OrderedDict
from importlib.metadata import PackageNotFoundError, distribution
from pathlib import Path
from typing import Any

import numpy as np

from earmark.common.units import Floats
from earmark.errors import EarmarkError

CREDIT = "Starts from the LSTM of Resemblyzer 0.1.4 (Corentin Jemine, Resemble AI; Apache-2.0)"
_HEADERS = 3


class _Checkpoint(pickle.Unpickler):
    """PyTorch's first file format: pickles that describe the tensors, then each tensor's length and values."""

    def find_class(self, module: str, name: str) -> Any:
        return OrderedDict if name == "OrderedDict" else lambda *arguments: arguments[:3]

    def persistent_load(self, storage: tuple[Any, ...]) -> str:
        return storage[2]


def pretrained_weights() -> dict[str, Floats]:
    try:
        path = Path(str(distribution("resemblyzer").locate_file("resemblyzer/pretrained.pt")))
    except PackageNotFoundError:
        raise EarmarkError("the starting weights are missing: pip install --no-deps resemblyzer==0.1.4") from None
    with path.open("rb") as file:
        checkpoint, keys = [_Checkpoint(file).load() for _ in range(_HEADERS + 2)][_HEADERS:]
        values = {key: np.frombuffer(file.read(4 * int.from_bytes(file.read(8), "little")), "<f4") for key in keys}
    return {
        name: values[key][offset : offset + np.prod(shape)].reshape(shape)
        for name, (key, offset, shape) in checkpoint["model_state"].items()
    }
