"""All that a phone needs, beside the network, to get from samples to probabilities."""

from collections.abc import Mapping

from earmark.common.units import FRAMES_PER_SECOND
from earmark.custom import features
from earmark.custom.card import CustomCard
from earmark.custom.segmenter import HOPS_AFTER, HOPS_BEFORE
from earmark.features import mfcc, pitch

_LEVEL = "Divide the window's samples by their standard deviation plus 1e-9."
_POWER = (
    "Put frame_samples - step_samples zeros before the window, and cut a frame of frame_samples every step_samples. "
    "Multiply each by a periodic Hann window that sums to 1. The power is the squared magnitude of its real FFT."
)
_DECIBELS = "The bands are 10 log10(power @ mel_filters + silent_power)."
_FRAMES = (
    _POWER,
    _DECIBELS,
    f"Raise bands to at least the frame's highest minus {features.FRAME_RANGE_DB}. The MFCCs are bands @ dct.",
    "The delta of frame t is (2 m[t] + m[t-1] - m[t-3] - 2 m[t-4]) / 10, with frames of silence before the window.",
    f"For every {mfcc.PITCH_FRAMES} steps, run YIN on their last {pitch.WINDOW_SAMPLES} samples, as "
    "earmark.features.pitch does, taking the rate to be 16000. Their frames get the periodicity p, and "
    f"p^2 log2(hertz / {mfcc.MIDDLE_PITCH_HZ}).",
    "A frame's row is its MFCCs, their deltas, those two, and 10 log10(the sum of its power + silent_power).",
)
_STEPS = {
    "wave": (_LEVEL, "A row is one hop's samples."),
    "frames": _FRAMES,
    "moments": (_LEVEL, *_FRAMES, "The only row is the mean of the frames' rows, then their standard deviation."),
    "mel": (
        _LEVEL,
        _POWER,
        _DECIBELS,
        f"A row is max(0, 1 + (bands - the highest of all) / {features.WINDOW_RANGE_DB}).",
    ),
}
_STATEFUL = (
    "Start each window with a state of zeros. Give each hop's rows as `features`, and carry `next_state` on. "
    "The window's logits are the mean of its hops'."
)
_WINDOWED = "Give the window's rows as `features`, padded with zeros at the end. `mask` is 1 for each real row, else 0."


def recipe(card: CustomCard, inputs: Mapping[str, list[int]]) -> dict[str, object]:
    segmentation, rate, scale = card.segmentation, card.segmentation.rate, card.head.scale
    active = "holds speech" if segmentation.is_for_speech else f"is louder than {segmentation.silence_db:g} dBFS (RMS)"
    bands = features.MEL_BANDS if card.features == "mel" else features.MFCC_BANDS
    spectral = {
        "frame_samples": features.frame_samples(rate),
        "step_samples": rate // FRAMES_PER_SECOND,
        "silent_power": features.SILENT_POWER,
        "mel_filters": features.mel_filters(rate, bands).tolist(),
    }
    cepstral = {"dct": mfcc.dct(bands, features.MFCCS).tolist()}
    return {
        "name": card.name,
        "labels": card.labels,
        "rate": rate,
        "hop_samples": segmentation.hop_samples,
        "inputs": inputs,
        "windows": (
            f"Samples are mono, in -1..1. Keep each hop that {active}, with {HOPS_BEFORE} before and {HOPS_AFTER} "
            f"after. A window ends when it has {segmentation.window} hops, or after {segmentation.pause} inactive ones."
        ),
        "features": _STEPS[card.features],
        "network": _STATEFUL if "state" in inputs else _WINDOWED,
        "probabilities": "Over s seconds of windows, softmax(their mean logits * limit * s / (s + half_seconds)).",
        **scale.model_dump(),
        **(spectral if card.features != "wave" else {}),
        **(cepstral if card.features in ("frames", "moments") else {}),
    }
