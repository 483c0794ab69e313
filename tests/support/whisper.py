"""A very small Whisper with random weights."""

import numpy as np
from safetensors.numpy import save_file

POSITIONS = 1500
_WIDTH = 128


def random_weights(seed=0, vocabulary=51865, bands=80):
    rng, weights = np.random.default_rng(seed), {}

    def add(name, *shape, bias=True):
        scale = np.prod(shape[1:]) ** -0.5 if shape[1:] else 0.1
        weights[f"{name}.weight"] = (len(shape) == 1) + rng.standard_normal(shape, np.float32) * np.float32(scale)
        if bias:
            weights[f"{name}.bias"] = rng.standard_normal(shape[0], np.float32) / 10

    add("encoder.conv1", _WIDTH, bands, 3)
    add("encoder.conv2", _WIDTH, _WIDTH, 3)
    add("decoder.embed_tokens", vocabulary, _WIDTH, bias=False)
    for part, count, attentions in (("encoder", 3, ["self_attn"]), ("decoder", 1, ["self_attn", "encoder_attn"])):
        add(f"{part}.embed_positions", POSITIONS, _WIDTH, bias=False)
        add(f"{part}.layer_norm", _WIDTH)
        for layer in (f"{part}.layers.{index}" for index in range(count)):
            add(f"{layer}.final_layer_norm", _WIDTH)
            add(f"{layer}.fc1", 2 * _WIDTH, _WIDTH)
            add(f"{layer}.fc2", _WIDTH, 2 * _WIDTH)
            for attention in attentions:
                add(f"{layer}.{attention}_layer_norm", _WIDTH)
                for name in ("q", "k", "v", "out"):
                    add(f"{layer}.{attention}.{name}_proj", _WIDTH, _WIDTH, bias=name != "k")
    return weights


def save(weights, folder):
    folder.mkdir(exist_ok=True)
    save_file({f"model.{name}": array for name, array in weights.items()}, folder / "model.safetensors")
    return folder
