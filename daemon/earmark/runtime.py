"""onnxruntime, set up the one way that Earmark uses it."""

import os

import onnxruntime

from earmark.errors import ModelError


def load_graph(path: str | os.PathLike[str]) -> onnxruntime.InferenceSession:
    """A session that runs on its caller's thread: streams give more parallelism than operators do."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 3
    try:
        return onnxruntime.InferenceSession(os.fspath(path), options, providers=["CPUExecutionProvider"])
    except Exception as error:  # onnxruntime's errors share no base class
        raise ModelError(f"{path} is not a usable ONNX model: {error}") from error
