"""Training for Earmark's models. Needs the `train` extra; the daemon never imports it."""

import os

import earmark  # noqa: F401 (turns telemetry off before onnxruntime is imported)

# TensorFlow reads these as it is imported. oneDNN is off by default on AMD processors, and faster there too.
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
