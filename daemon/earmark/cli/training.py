"""`earmark train`, `explore` and `export`"""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Group, Parameter, validators

from earmark.cli.options import Config
from earmark.common.cores import usable_cores
from earmark.common.extras import missing_extra
from earmark.errors import EarmarkError

if TYPE_CHECKING:
    from earmark.settings import Settings
    from earmark_training.custom.workspace import Workspace

_DATA, _MODEL, _WORK = (Group.create_ordered(title) for title in ("Recordings", "Model", "Work"))
_POSITIVE = validators.Number(gte=1)
_TRAIN_EXTRA = {"keras", "matplotlib", "scipy", "sklearn", "tensorflow"}

_Pattern = Annotated[
    str | None, Parameter(group=_DATA, help="Take labels from file names, such as `{label}_{speaker}_{take}.wav`.")
]
_Label = Annotated[str, Parameter(group=_DATA, help="The column or pattern field that holds the label.")]
_Group = Annotated[
    str | None,
    Parameter(group=_DATA, help="The one that must not cross a split. By default group, speaker or client_id."),
]
_Classes = Annotated[str, Parameter(group=_DATA, show_default=False, help="Use only these labels, such as cat,dog.")]
_Most = Annotated[
    int | None, Parameter(group=_DATA, validator=_POSITIVE, help="Use at most this many recordings of each class.")
]
_Seed = Annotated[
    int, Parameter(group=_WORK, validator=validators.Number(gte=0, lt=2**32), help="For every random choice.")
]
_Threads = Annotated[int | None, Parameter(group=_WORK, validator=_POSITIVE, help="By default, one for each core.")]
_Overwrite = Annotated[bool, Parameter(group=_WORK, show_default=False, help="Replace what an earlier run wrote.")]
_Rate = Annotated[int | None, Parameter(group=_MODEL, validator=validators.Number(gte=16000, lte=384000, modulo=8000))]


def train(
    data: Path,
    /,
    *,
    name: str,
    out: Path,
    test: Annotated[Path | None, Parameter(group=_DATA)] = None,
    pattern: _Pattern = None,
    label: _Label = "label",
    group: _Group = None,
    classes: _Classes = "",
    most: _Most = None,
    model: Annotated[str, Parameter(group=_MODEL)] = "auto",
    compare: Annotated[bool, Parameter(group=_MODEL, show_default=False)] = False,
    closed: Annotated[bool, Parameter(group=_MODEL, show_default=False)] = False,
    folds: Annotated[int | None, Parameter(group=_MODEL, validator=validators.Number(gte=1, lte=10))] = None,
    kind: Annotated[Literal["speech", "sound"] | None, Parameter(group=_MODEL)] = None,
    rate: _Rate = None,
    window: Annotated[float | None, Parameter(group=_MODEL, validator=validators.Number(gte=0.3, lte=5))] = None,
    augment: Annotated[str | None, Parameter(group=_MODEL)] = None,
    copies: Annotated[int | None, Parameter(group=_MODEL, validator=validators.Number(gte=0))] = None,
    steps: Annotated[int, Parameter(group=_MODEL, validator=_POSITIVE)] = 800,
    resnet: Annotated[Path | None, Parameter(group=_MODEL)] = None,
    audio: Annotated[bool, Parameter(group=_WORK, show_default=False)] = False,
    seed: _Seed = 0,
    threads: _Threads = None,
    overwrite: _Overwrite = False,
    config: Config = None,
) -> None:
    """Train a model of your own classes, and report on it. If it is interrupted, run it again to resume.

    Args:
        data: A folder with a folder for each class, or a CSV or TSV file with `path`, `label` and perhaps `speaker`.
        name: Of its result in events. `language`, `gender` and `age` replace the built-in ones.
        out: The model folder to write.
        test: Other recordings, laid out like DATA, to test on. By default a fifth of DATA is held out.
        model: Any of knn, svm, forest, resnet, whisper, adapted, mlp, gru, lstm, cnn, crnn and wave, with commas
            between. The best in validation wins. `auto` is svm, resnet, whisper and, for languages, adapted.
        compare: Try every model.
        closed: Always answer one of the classes, and never `other`.
        folds: Of the cross-validation; 1 for a single validation part. By default 4, or 1 from 250 recordings on.
        audio: Put a player beside each mistake in the report, which then holds those recordings.
        kind: Whether it hears speech only, or any sound. By default, what the recordings are.
        rate: The sample rate of a model for any sound. By default, what the recordings need.
        window: The seconds that it judges at a time. By default 3, or less for words.
        augment: Any of gain, shift, noise, pitch, speed, room and telephone, or none. By default, all that suit.
        copies: Augmented copies of each window. By default 1 to 4: the fewer recordings, the more.
        steps: The most batches that a Keras network learns from.
        resnet: A folder with the model.safetensors of timm/resnet18.a1_in1k, in place of the download.
    """
    from earmark.custom.card import checked_name
    from earmark.settings import Settings

    try:
        checked_name(name)
    except ValueError as error:
        raise EarmarkError(f"--name: {error}") from None
    settings = Settings.load(config)
    with _training("Run the same command again to resume."):
        from earmark_training.custom import train as trainer
        from earmark_training.custom.dataset import Selection
        from earmark_training.custom.discovery import Layout
        from earmark_training.custom.segmentation import Overrides

        selection = Selection(data, Layout(pattern, label, group), test, _words(classes), most, closed)
        models = [*_words(model.lower()), *["all"] * compare] or ["auto"]
        effects = None if augment is None else _words(augment.lower())
        plan = trainer.Plan(
            name, models, Overrides(kind, rate, window), effects, copies, steps, seed, resnet, folds, audio
        )
        trainer.train(selection, plan, out, settings, _workspace(settings, threads), overwrite=overwrite)


def explore(
    data: Path,
    /,
    *,
    out: Path = Path("exploration.html"),
    pattern: _Pattern = None,
    label: _Label = "label",
    group: _Group = None,
    classes: _Classes = "",
    most: _Most = None,
    seed: _Seed = 0,
    threads: _Threads = None,
    overwrite: _Overwrite = False,
    config: Config = None,
) -> None:
    """Chart recordings, labelled or not: their balance, examples, principal components and clusters.

    Args:
        data: A folder, or a CSV or TSV file, as for `earmark train`.
        out: The page to write, or a folder for it. A CSV file of embeddings and coordinates goes beside it.
    """
    from earmark.settings import Settings

    settings = Settings.load(config)
    with _training("Run the same command again to resume."):
        from earmark_training.custom import explore as explorer
        from earmark_training.custom.dataset import Selection
        from earmark_training.custom.discovery import Layout

        selection = Selection(data, Layout(pattern, label, group), None, _words(classes), most)
        page = out / "exploration.html" if out.is_dir() or not out.suffix else out
        explorer.explore(selection, page, _workspace(settings, threads), seed, overwrite=overwrite)


def export(
    model: Path,
    /,
    *,
    family: str | None = None,
    format: Literal["tflite"] = "tflite",
    out: Path | None = None,
    overwrite: _Overwrite = False,
) -> None:
    """Write one of your models for phones, with the recipe for its features.

    Args:
        model: A folder that `earmark train` made.
        family: One of those that it compared, but for whisper and adapted. By default, the winner.
        format: LiteRT's, formerly TensorFlow Lite.
        out: The folder for model.tflite and recipe.json. By default, the model's.
    """
    with _training("Nothing was written."):
        from earmark_training.custom.workspace import quietly

        with quietly():
            from earmark_training.custom import tflite

        tflite.export(model, out, family, overwrite=overwrite)


@contextmanager
def _training(after_interrupt: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] not in _TRAIN_EXTRA:
            raise
        raise missing_extra("train", error) from error
    except OSError as error:
        raise EarmarkError(f"{error.filename or 'training'}: {error.strerror or error}") from error
    except KeyboardInterrupt:
        print(f"earmark: interrupted. {after_interrupt}", file=sys.stderr)
        raise SystemExit(130) from None


def _workspace(settings: "Settings", threads: int | None) -> "Workspace":
    from earmark_training.custom.workspace import Workspace

    return Workspace(settings.cache_folder / "training", threads or usable_cores())


def _words(text: str) -> list[str]:
    return [word.strip() for word in text.split(",") if word.strip()]


COMMANDS: tuple[Callable[..., None], ...] = (train, explore, export)
