"""onnxruntime, set up the one way that Earmark uses it."""

import os

import onnxruntime

from earmark.errors import ModelError

CPU = "CPUExecutionProvider"


def load_graph(
    graph: str | os.PathLike[str] | bytes, name: str = "", provider: str = CPU
) -> onnxruntime.InferenceSession:
    """A session that runs on its caller's thread: streams give more parallelism than operators do."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 3
    try:
        source = graph if isinstance(graph, bytes) else os.fspath(graph)
        return onnxruntime.InferenceSession(source, options, providers=[*dict.fromkeys([provider, CPU])])
    except Exception as error:  # onnxruntime's errors share no base class
        raise ModelError(f"{name or graph!s} is not a usable ONNX model: {error}") from error


def check_provider(provider: str) -> None:
    """onnxruntime would fall back to the CPU with only a warning."""
    if provider not in (available := onnxruntime.get_available_providers()):
        raise ModelError(f"language.provider: this onnxruntime has no {provider}, only {', '.join(available)}")
