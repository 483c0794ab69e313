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
from earmark_training.custom.dataset import Dataset, Selection, prepare
from earmark_training.custom.discovery import announce
from earmark_training.custom.evaluation import predict_with_engine
from earmark_training.custom.examples import Preprocessing
from earmark_training.custom.families.registry import QUICK, Family, families
from earmark_training.custom.model_selection import Candidate
from earmark_training.custom.output import KERAS_FILE, MODEL_FILES, REPORT_FILE, SPLIT_FILE, Destination
from earmark_training.custom.segmentation import Overrides, describe
from earmark_training.custom.splits import caveats
from earmark_training.custom.workspace import Workspace, echo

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
    overrides: Overrides = Overrides()  # noqa: RUF009 (a tuple)
    effects: Sequence[str] | None = None
    copies: int | None = None
    steps: int = 800
    seed: int = 0
    resnet: Path | None = None


def train(
    selection: Selection, plan: Plan, out: Path, settings: Settings, workspace: Workspace, *, overwrite: bool
) -> None:
    destination = Destination(out, MODEL_FILES, overwrite=overwrite)
    chosen, effects = _families(plan, settings, workspace.threads), _effects(plan.effects)
    dataset = prepare(selection, plan.name, _overrides(plan), plan.seed, workspace)
    preprocessing = _preprocessing(dataset, effects, plan)
    notes = caveats(dataset.recordings)
    _describe_dataset(dataset, plan, notes)

    candidates = []
    for family in chosen:
        try:
            candidate = Candidate(family, dataset, preprocessing, plan.steps, workspace)
        except ModelError as error:
            if family.name in plan.models:
                raise
            notes.append(f"`{family.name}` was left out: {error}")
            echo(notes[-1])
            continue
        outcome = candidate.outcome()
        candidate.release_features()
        candidates.append(candidate)
        accuracy, loss = outcome.validation.accuracy, outcome.validation_loss
        echo(f"  {family.name:8} validation accuracy {accuracy:6.1%}, loss {loss:.3f}")

    candidates.sort(key=lambda candidate: candidate.outcome().validation_loss)
    family, outcomes = candidates[0].family, [candidate.outcome() for candidate in candidates]
    echo(f"Keeping {family.name}, and fitting it to the validation part too.")
    fitted = candidates[0].final()
    card = CustomCard(
        description=f"{family.description}. Trained on {len(dataset.rows('train', 'validation'))} recordings.",
        licence="unstated",
        credits=[family.pretrained.credit] if family.pretrained else [],
        name=plan.name,
        labels=tuple(dataset.labels),
        family=family.name,
        features=family.features,
        segmentation=dataset.segmentation,
        head=outcomes[0].head,
    )
    predictions = predict_with_engine(CustomModel(card, WindowNetwork(fitted.graph)), dataset, workspace)
    measured = {
        "test_accuracy": predictions.accuracy,
        "test_macro_f1": predictions.macro_f1,
        "test_recordings": len(predictions.truth),
    }
    card = card.model_copy(update={"measured": {name: round(value, 4) for name, value in measured.items()}})
    findings = report.Findings(card, dataset, preprocessing, outcomes, predictions, notes)
    destination.write(
        ({KERAS_FILE: fitted.keras} if fitted.keras else {})
        | {
            GRAPH_FILE: fitted.graph,
            REPORT_FILE: findings.page().encode(errors="replace"),
            SPLIT_FILE: _split_table(dataset).encode(errors="replace"),
            CARD_FILE: card.text().encode(),
        }
    )
    echo(findings.summary)
    echo(f"Wrote {out / REPORT_FILE}. Try the model with: earmark classify --model {out} FILE")


def _families(plan: Plan, settings: Settings, threads: int) -> list[Family]:
    known = families(settings.language, plan.resnet, threads)
    meanings = {name: (name,) for name in known} | {"auto": QUICK, "all": tuple(known)}
    if unknown := [name for name in plan.models if name not in meanings]:
        raise EarmarkError(f"--model: there is no {listed(unknown)}; choose from auto, {', '.join(known)}")
    return [family for name, family in known.items() if any(name in meanings[word] for word in plan.models)]


def _effects(words: Sequence[str] | None) -> tuple[Effect, ...] | None:
    if words is not None and (unknown := set(words) - {*EFFECTS, "none"}):
        raise EarmarkError(f"--augment: there is no {listed(unknown)}; choose from {', '.join(EFFECTS)}, or none")
    return None if words is None else tuple(effect for effect in EFFECTS if effect in words)


def _overrides(plan: Plan) -> Overrides:
    kind, rate, _ = plan.overrides
    if plan.name in BUILT_IN_LABELS:
        if kind == "sound":
            raise EarmarkError(f"a model named `{plan.name}` replaces the built-in result, so it must be for speech")
        kind = "speech"
    if kind == "speech" and rate not in (None, RATE):
        raise EarmarkError(f"a model for speech listens at {RATE} Hz; --rate is for any sound")
    return plan.overrides._replace(kind=kind)


def _preprocessing(dataset: Dataset, effects: tuple[Effect, ...] | None, plan: Plan) -> Preprocessing:
    segmentation = dataset.segmentation
    if effects is None:
        effects = tuple(effect for effect in EFFECTS if effect != "telephone" or segmentation.is_for_speech)
    windows = [
        window
        for row in dataset.rows("train", "validation")
        for window in dataset.recordings[row].windows(segmentation)
    ]
    seconds = sum(max(len(window), _LEAST_WINDOW_HOPS) for window in windows) / HOPS_PER_SECOND
    copies = min(max(1, round(_ENOUGH_SECONDS / seconds) - 1), _MOST_COPIES) if plan.copies is None else plan.copies
    return Preprocessing(segmentation, effects if copies else (), copies if effects else 0, plan.seed)


def _describe_dataset(dataset: Dataset, plan: Plan, notes: Sequence[str]) -> None:
    announce(dataset.unusable)
    sizes = (len(dataset.rows(split)) for split in ("train", "validation", "test"))
    echo(f"{len(dataset.labels)} classes: {listed(dataset.labels, 12)}.")
    echo("Recordings: {} to train on, {} to validate on and {} to test on.".format(*sizes))
    echo(f"The model will hear {describe(dataset.segmentation)}. --kind, --rate and --window change that.")
    if plan.name in BUILT_IN_LABELS:
        echo(f"Where it is loaded, it will replace the built-in {plan.name} result.")
    if (hours := sum(recording.seconds for recording in dataset.recordings) / 3600) > _MANY_HOURS:
        echo(f"{hours:.0f} hours of recordings will take long, and much memory. --most uses fewer of each class.")
    for note in notes:
        echo(note)


def _split_table(dataset: Dataset) -> str:
    rows = [
        (
            str(recording.path),
            recording.label,
            recording.group,
            recording.split,
            recording.first_hop / HOPS_PER_SECOND,
            round(recording.seconds, 2),
        )
        for recording in dataset.recordings
    ]
    return "".join(csv_line(*row) for row in [("path", "label", "group", "split", "start", "seconds"), *rows])
