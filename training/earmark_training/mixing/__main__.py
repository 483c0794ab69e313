"""`python -m earmark_training.mixing MANIFEST --out DIR`"""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from earmark.audio.files import read
from earmark.audio.resample import resample
from earmark.audio.simulation import TELEPHONE_RATE, through_telephone
from earmark.common.units import HOPS_PER_SECOND, RATE, Floats
from earmark.datasets.manifest import Clip
from earmark.errors import EarmarkError
from earmark.language.settings import BEST_MODEL, DEFAULT_MODEL, LanguageSettings
from earmark.policy.schedule import LONGEST_HOPS
from earmark.settings import Settings
from earmark.words.loading import load_recogniser
from earmark.words.mixing import (
    HOST_LANGUAGES,
    MixingCard,
    MixingModel,
    Readings,
    log_likelihood,
    read_twice,
    word_ratios,
)
from earmark_training.cache import cached, digest, work_folder
from earmark_training.command import log, prepare, run
from earmark_training.corpus import training_rows
from earmark_training.mixing.spelling import fit_spelling, names

_SLIPS, _SHARES = [n / 100 for n in range(1, 21)], [n / 400 for n in range(1, 41)]
"""The likeliest are chosen. Neither may be 0, or one letter or one word would settle everything."""


class _Fit(NamedTuple):
    log_likelihood: float
    share: float


def train(manifest: Path, *, out: Path, credit: tuple[str, ...] = (), work: Path | None = None) -> None:
    """Fit the model that finds English words in Urdu and Hindi on a manifest's `train` rows. It needs no mixed speech.

    Args:
        manifest: A CSV file of recordings; docs/accuracy.md lists its columns.
        out: The model folder to create.
        credit: Whose recordings these are, for the model's card.
        work: Where Whisper's readings are kept. By default, in the user's cache.
    """
    prepare(out, threads=1)
    cache = Settings.load().cache_folder
    if not (clips := [clip for clip in training_rows([manifest])[0][manifest] if clip.language in HOST_LANGUAGES]):
        raise EarmarkError(f"{manifest}: no `train` row is in Urdu or Hindi")
    first, second = (
        cached(work_folder(work) / f"readings-{digest((clips, name))}", partial(_read, clips, name, cache))
        for name in (DEFAULT_MODEL, BEST_MODEL)
    )
    odds = fit_spelling(pairs := [*names()], [readings.urdu for readings in second])
    slips = _fit_slip(first, odds), _fit_slip(second, odds)
    alone, together = (_fit_share([*zip(*own, strict=True)], odds, slips) for own in ([first], [first, second]))
    card = MixingCard(
        description=f"Finds English words in Urdu and Hindi. Fitted on {len(pairs)} names and {len(clips)} sentences.",
        licence="Apache-2.0",
        credits=[
            "Names in English and Urdu: Unicode CLDR (Unicode, Inc., Unicode License v3)",
            f"Readings: model-labelled by {DEFAULT_MODEL} and {BEST_MODEL} (Radford et al. 2022, OpenAI)",
            *credit,
        ],
        slips=slips,
        usual_shares=(alone.share, together.share),
    )
    out.mkdir(parents=True, exist_ok=True)
    MixingModel(card, odds).write(out)
    log.info("wrote %s", out)


def _fit_slip(plain: Sequence[Readings], odds: Floats) -> float:
    alone = [[readings] for readings in plain]
    return max(_SLIPS, key=lambda slip: _fit_share(alone, odds, [slip]).log_likelihood)


def _fit_share(plain: Sequence[Sequence[Readings]], odds: Floats, slips: Sequence[float]) -> _Fit:
    ratios = np.concatenate([word_ratios(readings, odds, slips) for readings in plain])
    return max(_Fit(log_likelihood(ratios, share), share) for share in _SHARES)


def _read(clips: Sequence[Clip], model: str, cache: Path) -> list[Readings]:
    """Each one's opening, by telephone."""
    log.info("reading with %s", model)
    recogniser, readings = load_recogniser(LanguageSettings(model=model), cache, log.info), []
    for clip in clips:
        opening = read(clip.path)[round(clip.onset * RATE) :][: LONGEST_HOPS * RATE // HOPS_PER_SECOND]
        speech = recogniser.hear(resample(through_telephone(opening), TELEPHONE_RATE, RATE))
        readings.append(read_twice(speech, recogniser.vocabulary.tokens))
    return readings


if __name__ == "__main__":
    run(train)
