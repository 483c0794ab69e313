"""The small graph against Whisper as it was published: 30 s of input, and every projection done in full."""

import librosa
import numpy as np
import pytest
from scipy.special import erf

from earmark.language.codes import TOKEN_CODES
from earmark.language.whisper.adapter import Adapter, fingerprint
from earmark.language.whisper.graph import LANGUAGE_TOKENS, START_TOKEN, build
from earmark.language.whisper.model import Whisper, spectrogram
from earmark.models.calibration import softmax
from tests.support.sounds import synthetic_english
from tests.support.whisper import POSITIONS, random_weights


def published_whisper(weights, mel):
    def dense(x, name):
        return x @ weights[f"{name}.weight"].T + weights.get(f"{name}.bias", 0)

    def norm(x, name):
        scaled = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5)
        return scaled * weights[f"{name}.weight"] + weights[f"{name}.bias"]

    def gelu(x):
        return x * (1 + erf(x / 2**0.5)) / 2

    def attend(x, name, memory=None):
        asking = norm(x, f"{name}_layer_norm")
        inputs = {"q": asking} | dict.fromkeys("kv", asking if memory is None else memory)
        q, k, v = (dense(y, f"{name}.{n}_proj").reshape(len(y), -1, 64).swapaxes(0, 1) for n, y in inputs.items())
        return x + dense((softmax(q @ k.swapaxes(1, 2) / 8) @ v).swapaxes(0, 1).reshape(x.shape), f"{name}.out_proj")

    def think(x, layer):
        return x + dense(gelu(dense(norm(x, f"{layer}.final_layer_norm"), f"{layer}.fc1")), f"{layer}.fc2")

    x = np.pad(mel, ((0, 2 * POSITIONS + 2 - len(mel)), (0, 0)), "edge")
    for name, stride in (("encoder.conv1", 1), ("encoder.conv2", 2)):
        windows = np.lib.stride_tricks.sliding_window_view(np.pad(x, ((1, 1), (0, 0))), 3, axis=0)[::stride]
        x = gelu(np.tensordot(windows, weights[f"{name}.weight"], ((1, 2), (1, 2))) + weights[f"{name}.bias"])
    x = x[:POSITIONS] + weights["encoder.embed_positions.weight"]
    for layer in ("encoder.layers.0", "encoder.layers.1", "encoder.layers.2"):
        x = think(attend(x, f"{layer}.self_attn"), layer)
    memory, vocabulary = norm(x, "encoder.layer_norm"), weights["decoder.embed_tokens.weight"]
    x, layer = vocabulary[[START_TOKEN]] + weights["decoder.embed_positions.weight"][0], "decoder.layers.0"
    x = think(attend(attend(x, f"{layer}.self_attn"), f"{layer}.encoder_attn", memory), layer)
    return norm(x, "decoder.layer_norm")[0] @ vocabulary[LANGUAGE_TOKENS].T


@pytest.mark.parametrize(("quantise", "tolerance"), [(False, 1e-3), (True, 0.25)])
def test_weighted_stand_ins_equal_the_silence_that_they_replace(tmp_path, quantise, tolerance):
    weights, samples = random_weights(), synthetic_english(1.03)
    mel = spectrogram(samples)
    heard = (len(mel) - 3) // 2
    # With only two kinds of silent position, two stand-ins are exact.
    weights["encoder.embed_positions.weight"][heard:1400] = weights["encoder.embed_positions.weight"][500]
    weights["encoder.embed_positions.weight"][1400:] = weights["encoder.embed_positions.weight"][1450]
    card = Adapter.plain(fingerprint(weights)).card
    adapter = Adapter(card.model_copy(update={"stand_ins": {500: 1400 - heard, 1450: 100}}))
    (tmp_path / "graph").write_bytes(build(adapter.applied_to(weights), quantise=quantise))

    expected = published_whisper(weights, mel)
    assert expected.std() > 0.8
    assert Whisper(tmp_path / "graph", adapter).raw(samples)[0] == pytest.approx(expected, abs=tolerance)


@pytest.mark.parametrize(("seconds", "tolerance"), [(1, 1e-3), (1.02, 0.1)])
def test_a_coarse_window_loses_nothing_where_neighbouring_tokens_are_the_same(tmp_path, seconds, tolerance):
    weights = random_weights()
    weights["encoder.conv2.weight"][:] = 0
    weights["encoder.embed_positions.weight"][1::2] = weights["encoder.embed_positions.weight"][::2]
    adapter = Adapter(Adapter.plain(0).card.model_copy(update={"stand_ins": {500: 40}}))
    (tmp_path / "graph").write_bytes(build(adapter.applied_to(weights), quantise=False))
    whisper = Whisper(tmp_path / "graph", adapter)
    # An odd token at the end is dropped.
    expected = whisper.raw(synthetic_english(1))[0]
    assert whisper.raw(synthetic_english(seconds), is_coarse=True)[0] == pytest.approx(expected, abs=tolerance)


def test_the_spectrogram_is_whispers():
    samples = synthetic_english(1)
    power = librosa.feature.melspectrogram(
        y=samples * 0.05 / samples.std(), sr=16000, n_fft=400, hop_length=160, n_mels=80, pad_mode="constant"
    )
    levels = np.log10(np.maximum(power.T[:100], 1e-10))
    assert spectrogram(samples)[:100] == pytest.approx((np.maximum(levels, levels.max() - 8) + 4) / 4, abs=2e-3)


def test_there_is_a_code_for_each_language_token():
    assert (len(TOKEN_CODES), TOKEN_CODES[0], TOKEN_CODES[31], TOKEN_CODES[-1]) == (99, "en", "ur", "su")
