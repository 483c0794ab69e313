"""An ImageNet ResNet-18 as a frozen encoder of mel spectrograms."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file

from earmark.common.units import Floats
from earmark.custom.features import PICTURE_BANDS
from earmark.errors import ModelError
from earmark.models.downloads import WEIGHTS_FILE, download_weights
from earmark.models.graph_builder import Graph, Value

REPOSITORY, REVISION = "timm/resnet18.a1_in1k", "491b427b45c94c7fb0e78b5474cc919aff584bbf"
CREDIT = f"ResNet-18: He et al. 2015; the weights {REPOSITORY}, Wightman et al. 2021, Apache-2.0, trained on ImageNet"

_PIXEL_MEAN, _PIXEL_DEVIATION = 0.449, 0.226
_STAGES = 3
"""The fourth knows objects and nothing more of sounds, and holds three quarters of the weights."""
EMPHASIS = 1, 2, 6
"""Of each stage's features. Cross-validation on birds chose it."""


def encoder(folder: Path | None) -> bytes:
    """From the weights in a folder, or else from huggingface.co."""
    path = folder / WEIGHTS_FILE if folder else download_weights(REPOSITORY, REVISION, "with --resnet")
    try:
        return build(load_file(path))
    except (OSError, SafetensorError, KeyError) as error:
        raise ModelError(f"{path} is not the weights of a ResNet-18 in timm's layout ({error})") from error


def build(weights: Mapping[str, Floats]) -> bytes:
    """Unlike a thing in a photograph, a sound moved upwards is another sound. So only time is pooled away."""
    graph = Graph()
    op = graph.op

    def convolve(inputs: Value, name: str, norm: str, stride: int = 1, *, is_grey: bool = False) -> Value:
        kernel = weights[f"{name}.weight"].sum(axis=1, keepdims=True) if is_grey else weights[f"{name}.weight"]
        gain = weights[f"{norm}.weight"] / np.sqrt(weights[f"{norm}.running_var"] + 1e-5)
        bias = weights[f"{norm}.bias"] - gain * weights[f"{norm}.running_mean"]
        pads = [kernel.shape[2] // 2] * 4
        return op("Conv", inputs, kernel * gain[:, None, None, None], bias, strides=[stride] * 2, pads=pads)

    def block(inputs: Value, name: str) -> Value:
        shrinks = f"{name}.downsample.0.weight" in weights
        hidden = op("Relu", convolve(inputs, f"{name}.conv1", f"{name}.bn1", 1 + shrinks))
        shortcut = convolve(inputs, f"{name}.downsample.0", f"{name}.downsample.1", 2) if shrinks else inputs
        return op("Relu", op("Add", convolve(hidden, f"{name}.conv2", f"{name}.bn2"), shortcut))

    pictures = op("Unsqueeze", graph.input("features", [2, PICTURE_BANDS, "frames"]), [1])
    pixels = op("Div", op("Sub", pictures, _PIXEL_MEAN), _PIXEL_DEVIATION)
    hidden = op("Relu", convolve(pixels, "conv1", "bn1", 2, is_grey=True))
    hidden = op("MaxPool", hidden, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    pooled = []
    for stage in range(1, _STAGES + 1):
        hidden = block(block(hidden, f"layer{stage}.0"), f"layer{stage}.1")
        pooled += [op("Flatten", op(kind, hidden, [3]), axis=0) for kind in ("ReduceMean", "ReduceMax")]
    graph.output("embedding", op("Concat", *pooled, axis=1), [1, "size"])
    return graph.serialise()
