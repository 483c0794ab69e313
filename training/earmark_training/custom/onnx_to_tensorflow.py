"""Runs the graphs of the families that are no Keras network as TensorFlow operations, for LiteRT to convert."""

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
import tensorflow as tf
from onnx import helper, numpy_helper


def run(graph: onnx.GraphProto, features: tf.Tensor) -> tf.Tensor:
    values: dict[str, Any] = {one.name: numpy_helper.to_array(one) for one in graph.initializer}
    # LiteRT gathers no 16-bit floats.
    values = {name: one.astype(np.float32) if one.dtype == np.float16 else one for name, one in values.items()}
    values[graph.input[0].name] = features
    for node in graph.node:
        attributes = {one.name: helper.get_attribute_value(one) for one in node.attribute}
        outputs = _OPERATORS[node.op_type](*(values[name] for name in node.input), **attributes)
        values |= zip(node.output, outputs if len(node.output) > 1 else [outputs], strict=True)
    return values[graph.output[0].name]


def _reduction(reduce: Callable[..., tf.Tensor]) -> Callable[..., tf.Tensor]:
    return lambda x, axes=None, keepdims=1: reduce(x, None if axes is None else axes.tolist(), keepdims=bool(keepdims))


def _on_images(operate: Callable[[tf.Tensor], tf.Tensor], images: tf.Tensor, pads: list[int]) -> tf.Tensor:
    """TensorFlow has the channels last. Zeros also suit the pooling, which follows a ReLU."""
    padded = tf.pad(tf.transpose(images, [0, 2, 3, 1]), [[0, 0], pads[::2], pads[1::2], [0, 0]])
    return tf.transpose(operate(padded), [0, 3, 1, 2])


def _convolution(x: tf.Tensor, kernel: np.ndarray, bias: np.ndarray, strides: list[int], pads: list[int]) -> tf.Tensor:
    return _on_images(lambda x: tf.nn.conv2d(x, kernel.transpose(2, 3, 1, 0), strides, "VALID") + bias, x, pads)


def _smallest(x: tf.Tensor, count: np.ndarray, largest: int) -> tuple[tf.Tensor, tf.Tensor]:
    negatives, places = tf.math.top_k(-x, int(count[0]))
    return -negatives, places


_OPERATORS: dict[str, Callable[..., Any]] = {
    "Add": tf.add,
    "Cast": lambda x, to: x,
    "Concat": lambda *parts, axis: tf.concat(parts, axis),
    "Conv": _convolution,
    "Div": tf.divide,
    "Exp": tf.exp,
    "Flatten": lambda x, axis: tf.reshape(x, [1, -1]),
    "Gather": tf.gather,
    "Gemm": lambda a, b, c, transB=0: tf.matmul(a, b, transpose_b=bool(transB)) + c,
    "Identity": lambda x: x,
    "LessOrEqual": tf.less_equal,
    "Log": tf.math.log,
    "MatMul": tf.matmul,
    "Max": tf.maximum,
    "MaxPool": lambda x, kernel_shape, strides, pads: _on_images(
        lambda x: tf.nn.max_pool2d(x, kernel_shape, strides, "VALID"), x, pads
    ),
    "Mul": tf.multiply,
    "Reciprocal": lambda x: 1 / x,
    "ReduceMax": _reduction(tf.reduce_max),
    "ReduceMean": _reduction(tf.reduce_mean),
    "ReduceMin": _reduction(tf.reduce_min),
    "ReduceSum": _reduction(tf.reduce_sum),
    "ReduceSumSquare": _reduction(lambda x, axes, keepdims: tf.reduce_sum(x * x, axes, keepdims)),
    "Relu": tf.nn.relu,
    "Sqrt": tf.sqrt,
    "Squeeze": lambda x, axes: tf.squeeze(x, axes.tolist()),
    "Sub": tf.subtract,
    "TopK": _smallest,
    "Transpose": tf.transpose,
    "Unsqueeze": lambda x, axes: tf.expand_dims(x, int(axes[0])),
    "Where": tf.where,
}
