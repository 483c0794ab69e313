"""Finds a few positions that can stand in for all of Whisper's trailing silence.

Whisper parks its spare attention on a few dozen fixed positions of the padding. Evenly spread stand-ins find
those only by luck, so the positions are clustered by what the encoder makes of them.
"""

from collections.abc import Mapping, Sequence
from itertools import product

import numpy as np
import tensorflow as tf
from sklearn.cluster import KMeans
from sklearn.metrics import pairwise_distances_argmin

from earmark.common.units import RATE, Floats
from earmark.language.whisper.adapter import Adapter, fingerprint
from earmark.language.whisper.model import spectrogram
from earmark_training.command import log
from earmark_training.language.crops import Utterance
from earmark_training.language.network import TrainableWhisper

FIRST_POSITION, POSITIONS = 420, 1500
"""A window's own tokens never reach the first."""
_CROPS, _CROP_SAMPLES = 12, 3 * RATE // 2
_COUNTS, _SEEDS = (8, 12, 16), range(3)
_COST_A_TOKEN = 0.002
"""In nats of divergence."""


def choose(weights: Mapping[str, Floats], spoken: Sequence[Utterance]) -> dict[int, float]:
    """The stand-ins whose posteriors on a few short crops are nearest to the padded model's."""
    plain = Adapter.plain(fingerprint(weights))
    crops = [np.resize(samples, _CROP_SAMPLES).astype(np.float32) for _, samples in spoken[:_CROPS]]
    mel = tf.constant(np.array([spectrogram(crop) for crop in crops]))

    def network(stand_ins: dict[int, float]) -> TrainableWhisper:
        return TrainableWhisper(Adapter(plain.card.model_copy(update={"stand_ins": stand_ins})).applied_to(weights))

    positions = np.arange(FIRST_POSITION, POSITIONS)
    span = (POSITIONS - mel.shape[1] / 2) / len(positions)
    padded = network(dict.fromkeys(positions.tolist(), span))
    encoded = [padded.encode(one[None]) for one in mel]
    wanted = tf.concat([tf.nn.log_softmax(padded.decode(*one)) for one in encoded], axis=0)
    silence = np.mean([hidden[0, -len(positions) :] for hidden, _ in encoded], axis=0)

    def medoids(count: int, seed: int) -> dict[int, float]:
        clusters = KMeans(count, random_state=seed).fit(silence)
        nearest = positions[pairwise_distances_argmin(clusters.cluster_centers_, silence)]
        return dict(zip(nearest.tolist(), (span * np.bincount(clusters.labels_)).round(1).tolist(), strict=True))

    def cost(stand_ins: dict[int, float]) -> float:
        predicted = tf.nn.log_softmax(network(stand_ins)(mel))
        divergence = float(tf.reduce_sum(tf.exp(wanted) * (wanted - predicted))) / len(crops)
        log.info("%d stand-ins: divergence %.3f", len(stand_ins), divergence)
        return divergence + _COST_A_TOKEN * len(stand_ins)

    return min((medoids(count, seed) for count, seed in product(_COUNTS, _SEEDS)), key=cost)
