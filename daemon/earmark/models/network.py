"""The one way that Earmark runs a model."""

from pathlib import Path

import numpy as np
import onnxruntime
from numpy.typing import ArrayLike

from earmark.common.units import Floats
from earmark.errors import ModelError

CPU = "CPUExecutionProvider"


class Network:
    """An ONNX graph. It runs on its caller's thread, since streams give more parallelism than operators do.

    Several threads may run it at once.
    """

    def __init__(self, graph: Path | bytes, name: str = "", provider: str = CPU) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 3
        try:
            self._session = onnxruntime.InferenceSession(graph, options, providers=[*dict.fromkeys([provider, CPU])])
        except Exception as error:  # onnxruntime's errors share no base class
            raise ModelError(f"{name or graph!s} is not a usable ONNX model: {error}") from error
        self.inputs: dict[str, list[int]] = {node.name: node.shape for node in self._session.get_inputs()}
        self.outputs: dict[str, list[int]] = {node.name: node.shape for node in self._session.get_outputs()}

    def run(self, *outputs: str, **inputs: ArrayLike) -> list[Floats]:
        """The outputs of those names, or all."""
        return self._session.run(outputs or None, inputs)

    def first_state(self) -> Floats:
        """One stream's row of `state`, for a recurrent graph, which gives the `next_state`."""
        return np.zeros(self.outputs["next_state"][-1], np.float32)


def check_provider(provider: str) -> None:
    """onnxruntime would fall back to the CPU with only a warning."""
    if provider not in (available := onnxruntime.get_available_providers()):
        raise ModelError(f"language.provider: this onnxruntime has no {provider}, only {', '.join(available)}")
