"""`earmark train`"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from earmark.common.text import listed
from earmark.common.units import HOPS_PER_SECOND, RATE
from earmark.custom.card import BUILT_IN_LABELS, CustomCard
from earmark.custom.model import CustomModel, WindowNetwork
from earmark.errors import EarmarkError, ModelError
from earmark.models.card import CARD_FILE, GRAPH_FILE
from earmark.reports.text import csv_line
from earmark.settings import Settings
from earmark_training.augment import EFFECTS, Effect
from earmark_training.custom import report
from earmark_training.custom.catalogue import announce
from earmark_training.custom.contest import Contender
from earmark_training.custom.examples import Hearing
from earmark_training.custom.families.choice import QUICK, Family, families
from earmark_training.custom.folder import KERAS_FILE, MODEL_FILES, REPORT_FILE, SPLIT_FILE, Destination
from earmark_training.custom.listening import Wishes, describe
from earmark_training.custom.splits import caveats
from earmark_training.custom.study import Selection, Study, prepare
from earmark_training.custom.trial import live_answers
from earmark_training.custom.workshop import Workshop, say

_ENOUGH_SECONDS, _MOST_COPIES = 3000, 4
"""Augmented copies bring a small collection up to about this much, which keeps `auto` to minutes."""
_MANY_HOURS = 5
_LEAST_WINDOW_HOPS = 10
"""Shorter windows cost as much."""


@dataclass(frozen=True)
class Plan:
    """What is None follows from the recordings."""

    name: str
    models: Sequence[str] = ("auto",)
    wishes: Wishes = Wishes()  # noqa: RUF009 (a tuple)
    effects: Sequence[str] | None = None
    copies: int | None = None
    steps: int = 800
    seed: int = 0
    resnet: Path | None = None


def train(
    selection: Selection, plan: Plan, out: Path, settings: Settings, workshop: Workshop, *, overwrite: bool
) -> None:
    destination = Destination(out, MODEL_FILES, overwrite=overwrite)
    chosen, effects = _families(plan, settings, workshop.threads), _effects(plan.effects)
    study = prepare(selection, plan.name, _wishes(plan), plan.seed, workshop)
    hearing = _hearing(study, effects, plan)
    notes = caveats(study.takes)
    _introduce(study, plan, notes)

    contenders = []
    for family in chosen:
        try:
            contender = Contender(family, study, hearing, plan.steps, workshop)
        except ModelError as error:
            if family.name in plan.models:
                raise
            notes.append(f"`{family.name}` was left out: {error}")
            say(notes[-1])
            continue
        outcome = contender.outcome()
        contender.rest()
        contenders.append(contender)
        accuracy, loss = outcome.validation.accuracy, outcome.validation_loss
        say(f"  {family.name:8} validation accuracy {accuracy:6.1%}, loss {loss:.3f}")

    contenders.sort(key=lambda contender: contender.outcome().validation_loss)
    family, outcomes = contenders[0].family, [contender.outcome() for contender in contenders]
    say(f"Keeping {family.name}, and fitting it to the validation part too.")
    fitted = contenders[0].final()
    card = CustomCard(
        description=f"{family.description}. Taught with {len(study.rows('train', 'validation'))} recordings.",
        licence="unstated",
        credits=[family.pretrained.credit] if family.pretrained else [],
        name=plan.name,
        labels=tuple(study.labels),
        family=family.name,
        features=family.features,
        segmentation=study.segmentation,
        head=outcomes[0].head,
    )
    answers = live_answers(CustomModel(card, WindowNetwork(fitted.graph)), study, workshop)
    measured = {
        "test_accuracy": answers.accuracy,
        "test_macro_f1": answers.macro_f1,
        "test_recordings": len(answers.truth),
    }
    card = card.model_copy(update={"measured": {name: round(value, 4) for name, value in measured.items()}})
    findings = report.Findings(card, study, hearing, outcomes, answers, notes)
    destination.write(
        ({KERAS_FILE: fitted.keras} if fitted.keras else {})
        | {
            GRAPH_FILE: fitted.graph,
            REPORT_FILE: findings.page().encode(errors="replace"),
            SPLIT_FILE: _split_table(study).encode(errors="replace"),
            CARD_FILE: card.text().encode(),
        }
    )
    say(findings.summary)
    say(f"Wrote {out / REPORT_FILE}. Try the model with: earmark classify --model {out} FILE")


def _families(plan: Plan, settings: Settings, threads: int) -> list[Family]:
    known = families(settings.language, plan.resnet, threads)
    meanings = {name: (name,) for name in known} | {"auto": QUICK, "all": tuple(known)}
    if strangers := [name for name in plan.models if name not in meanings]:
        raise EarmarkError(f"--model: there is no {listed(strangers)}; choose from auto, {', '.join(known)}")
    return [family for name, family in known.items() if any(name in meanings[word] for word in plan.models)]


def _effects(words: Sequence[str] | None) -> tuple[Effect, ...] | None:
    if words is not None and (strangers := set(words) - {*EFFECTS, "none"}):
        raise EarmarkError(f"--augment: there is no {listed(strangers)}; choose from {', '.join(EFFECTS)}, or none")
    return None if words is None else tuple(effect for effect in EFFECTS if effect in words)


def _wishes(plan: Plan) -> Wishes:
    kind, rate, _ = plan.wishes
    if plan.name in BUILT_IN_LABELS:
        if kind == "sound":
            raise EarmarkError(f"a model named `{plan.name}` replaces the built-in result, so it must be for speech")
        kind = "speech"
    if kind == "speech" and rate not in (None, RATE):
        raise EarmarkError(f"a model for speech listens at {RATE} Hz; --rate is for any sound")
    return plan.wishes._replace(kind=kind)


def _hearing(study: Study, effects: tuple[Effect, ...] | None, plan: Plan) -> Hearing:
    segmentation = study.segmentation
    if effects is None:
        effects = tuple(effect for effect in EFFECTS if effect != "telephone" or segmentation.is_for_speech)
    windows = [window for row in study.rows("train", "validation") for window in study.takes[row].windows(segmentation)]
    seconds = sum(max(len(window), _LEAST_WINDOW_HOPS) for window in windows) / HOPS_PER_SECOND
    copies = min(max(1, round(_ENOUGH_SECONDS / seconds) - 1), _MOST_COPIES) if plan.copies is None else plan.copies
    return Hearing(segmentation, effects if copies else (), copies if effects else 0, plan.seed)


def _introduce(study: Study, plan: Plan, notes: Sequence[str]) -> None:
    announce(study.unusable)
    sizes = (len(study.rows(part)) for part in ("train", "validation", "test"))
    say(f"{len(study.labels)} classes: {listed(study.labels, 12)}.")
    say("Recordings: {} to train on, {} to validate on and {} to test on.".format(*sizes))
    say(f"The model will hear {describe(study.segmentation)}. --kind, --rate and --window change that.")
    if plan.name in BUILT_IN_LABELS:
        say(f"Where it is loaded, it will replace the built-in {plan.name} result.")
    if (hours := sum(take.seconds for take in study.takes) / 3600) > _MANY_HOURS:
        say(f"{hours:.0f} hours of recordings will take long, and much memory. --most uses fewer of each class.")
    for note in notes:
        say(note)


def _split_table(study: Study) -> str:
    rows = [
        (str(take.path), take.label, take.group, take.part, take.first_hop / HOPS_PER_SECOND, round(take.seconds, 2))
        for take in study.takes
    ]
    return "".join(csv_line(*row) for row in [("path", "label", "group", "split", "start", "seconds"), *rows])
