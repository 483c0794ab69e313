"""`python -m earmark_training.second_pass MANIFEST --unseen MANIFEST --out DIR`"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import NamedTuple, TypeVar

from earmark.common.assets import ADAPTERS
from earmark.datasets.manifest import Clip
from earmark.evaluation.conversations import Voice
from earmark.language.settings import BEST_MODEL, LanguageSettings
from earmark.language.whisper.adapter import AdapterCard
from earmark.settings import Settings
from earmark.speakers.diarization.model import DiarizationModel
from earmark.speakers.second_pass.model import SecondPassCard
from earmark.speakers.second_pass.whisper import Layers, load_early_whisper
from earmark_training.cache import cached, digest, work_folder
from earmark_training.command import log, prepare, run
from earmark_training.corpus import training_rows
from earmark_training.diarization.examples import conversations as splice
from earmark_training.second_pass.examples import HEARINGS, Heard, hear_conversations, hear_windows
from earmark_training.second_pass.fit import fit_counting, fit_projections

T = TypeVar("T")

_LAYERS = 3, 4


class _Kind(NamedTuple):
    voices: int
    share: float
    """Of the number of conversations that the projections are fitted on."""
    is_one_gender: bool = False
    hearing: str = "plain"
    seed: int = 0

    def fits(self, voices: Sequence[Voice]) -> bool:
        return not self.is_one_gender or len({voice[0].gender for voice in voices} - {None}) < 2


_TO_COUNT = (
    *(_Kind(voices, share) for voices, share in ((1, 0.5), (2, 0.25), (3, 0.1), (4, 0.0625))),
    _Kind(2, 0.4, is_one_gender=True, seed=1),
    _Kind(1, 0.2, hearing="acted", seed=1),
)
"""Their shares are the count's prior."""
_BEGINNINGS = {1: range(15, 60, 4), 2: range(40, 120, 7)}
"""Many recordings are short, so beginnings count too: their hops, by the most voices in the conversation."""


def train(
    manifest: Path,
    *,
    out: Path,
    unseen: Path | None = None,
    conversations: int = 400,
    seed: int = 0,
    work: Path | None = None,
) -> None:
    """Fit the second pass over a recording's voices on a manifest's `train` rows. Run it again to resume.

    Args:
        manifest: A CSV file of recordings; docs/accuracy.md lists its columns.
        out: The model folder to create: `second-pass`, in the diarization model's folder.
        unseen: A manifest whose `train` speakers no model has learnt from. They join the held-out ones, for the count.
        conversations: How many to splice for the projections.
        seed: For the splicing and the augmentation.
        work: Where features are kept. By default, in the user's cache.
    """
    prepare(out, threads=1)
    settings, (tables, held_out) = Settings.load(), training_rows([manifest])
    speech, noises = _speech(tables[manifest]), [clip for clip in tables[manifest] if not clip.is_speech]
    seen, others = ([clip for clip in speech if (clip.speaker in held_out) == is_so] for is_so in (False, True))
    others += _speech(training_rows([unseen])[0][unseen]) if unseen else []

    adapter = next(AdapterCard.read(folder) for folder in ADAPTERS if folder.name == Path(BEST_MODEL).name)
    layers = Layers(numbers=_LAYERS, fingerprint=adapter.fingerprint, stand_ins=adapter.stand_ins)
    small = LanguageSettings(model=settings.speakers.second_pass)
    whisper = load_early_whisper(small, layers, settings.cache_folder, log.info)

    def kept(name: str, inputs: object, make: Callable[[], T]) -> T:
        log.info("hearing %s", name)
        return cached(work_folder(work) / f"{name}-{digest((inputs, layers, seed))}", make)

    def talks(clips: Sequence[Clip], kind: _Kind) -> list[Heard]:
        count = round(kind.share * conversations)
        spliced = splice(clips, kind.voices, count, seed + kind.seed, kind.fits, HEARINGS[kind.hearing].change)
        return kept("conversations", (clips, kind, count), partial(hear_conversations, whisper, spliced))

    windows = [
        window
        for name in HEARINGS
        for window in kept("windows", (seen, noises, name), partial(hear_windows, whisper, seen, noises, name, seed))
    ]
    first_pass = DiarizationModel.read(settings.speakers.diarization)
    card = SecondPassCard(
        description=f"A recording's voices, fitted on {len(windows)} windows and on spliced conversations.",
        licence="Apache-2.0",
        credits=[f"Projects the early layers of {BEST_MODEL} (Radford et al. 2022, OpenAI)", *first_pass.card.credits],
        layers=layers,
        same_voice={"whisper cosine": 1, "reliability": -1},
    )
    model = fit_projections(card, first_pass, windows, talks(seen, _Kind(3, 1)))

    whole = [one for kind in _TO_COUNT for one in talks(others, kind)]
    short = [
        one.beginning(hops)
        for most, lengths in _BEGINNINGS.items()
        for one, hops in zip((one for one in whole if one.example.truth.max() < most), cycle(lengths))
    ]
    out.mkdir(parents=True, exist_ok=True)
    fit_counting(model, first_pass, whole + short).write(out)
    log.info("wrote %s", out)


def _speech(clips: Sequence[Clip]) -> list[Clip]:
    return [clip for clip in clips if clip.is_speech and clip.speaker]


if __name__ == "__main__":
    run(train)
