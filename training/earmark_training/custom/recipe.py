"""All that a phone needs, beside the network, to get from samples to probabilities."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

from earmark.common.units import FRAMES_PER_SECOND
from earmark.custom import features
from earmark.custom.card import CustomCard
from earmark.custom.segmenter import HOPS_AFTER, HOPS_BEFORE
from earmark.features import mfcc, pitch

Shapes: TypeAlias = Mapping[str, Sequence[int | None]]
"""Of each input. None stands for any size."""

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
_MEL = _LEVEL, _POWER, _DECIBELS, f"A row is max(0, 1 + (bands - the highest of all) / {features.WINDOW_RANGE_DB})."
_STEPS = {
    "statistics": (
        _LEVEL,
        *_FRAMES[:3],
        "A frame's shares are (power + silent_power) over their sum, at places evenly from 0 to 1. Its track is its "
        "MFCCs; the mean and the deviation of the places, by the shares; the fraction of places at which the shares' "
        f"running sum is under {features.ROLL_OFF}; the mean of ln(shares + 1e-9); the Euclidean distance of "
        "sqrt(shares) from the frame before's, or 0; the fraction of its pairs of neighbouring samples of which just "
        "one is above 0; its energy.",
        "The energy is 10 log10(the sum of its power + silent_power), raised to at least the highest minus "
        f"{features.WINDOW_RANGE_DB}.",
        "The only row is the tracks' mean; their standard deviation; their mean where the energy is at least its 0.75 "
        "quantile; their mean absolute step from frame to frame; the energy's quantiles 0.1, 0.5, 0.9 and 1.",
    ),
    "pictures": (
        *_MEL,
        "The first picture is those rows as [bands, frames]. The second is 2 max(0, the first - each band's "
        f"{features.BACKGROUND} quantile over the frames).",
    ),
    "wave": (_LEVEL, "A row is one hop's samples."),
    "frames": _FRAMES,
    "moments": (_LEVEL, *_FRAMES, "The only row is the mean of the frames' rows, then their standard deviation."),
    "mel": _MEL,
}
_STATEFUL = (
    "Start each window with a state of zeros. Give each hop's rows as `features`, and carry `next_state` on. "
    "The window's logits are the mean of its hops'."
)
_WINDOWED = "Give the window's rows as `features`, padded with zeros at the end. `mask` is 1 for each real row, else 0."
_WHOLE = "Give the window's features as `features`. The `logits` are the labels', then any distance."
_OTHER = (
    "A window's novelty is novelty.distance * its distance + novelty.evidence * its highest logit + novelty.bias + "
    "novelty.shortness * max(0, ln(novelty.usual_hops / its hops)). Give `other` the highest probability * "
    "exp(the mean novelty), and divide all by their sum."
)


def recipe(card: CustomCard, inputs: Shapes) -> dict[str, object]:
    segmentation, rate, scale = card.segmentation, card.segmentation.rate, card.head.scale
    active = "holds speech" if segmentation.is_for_speech else f"is louder than {segmentation.silence_db:g} dBFS (RMS)"
    bands = {"mel": features.MEL_BANDS, "pictures": features.PICTURE_BANDS}.get(card.features, features.MFCC_BANDS)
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
        "network": _STATEFUL if "state" in inputs else _WINDOWED if "mask" in inputs else _WHOLE,
        "probabilities": "Over s seconds of windows, softmax(their mean logits * limit * s / (s + half_seconds)).",
        **scale.model_dump(),
        **({"other": _OTHER, "novelty": card.novelty.model_dump()} if card.novelty else {}),
        **(spectral if card.features != "wave" else {}),
        **(cepstral if card.features in ("frames", "moments", "statistics") else {}),
    }
