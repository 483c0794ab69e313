"""onnxruntime, set up the one way that Earmark uses it."""

import os

import onnxruntime

from earmark.errors import ModelError


def load_graph(graph: str | os.PathLike[str] | bytes, name: str = "") -> onnxruntime.InferenceSession:
    """A session that runs on its caller's thread: streams give more parallelism than operators do."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 3
    try:
        source = graph if isinstance(graph, bytes) else os.fspath(graph)
        return onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # onnxruntime's errors share no base class
        raise ModelError(f"{name or graph!s} is not a usable ONNX model: {error}") from error
