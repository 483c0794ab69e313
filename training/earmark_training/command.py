"""What the training commands share."""

import logging
from collections.abc import Callable
from pathlib import Path

import cyclopts

from earmark.errors import EarmarkError
from earmark.models.card import CARD_FILE
from earmark_training.fitting import use_threads

log = logging.getLogger("earmark_training")


def prepare(out: Path, threads: int) -> None:
    if (out / CARD_FILE).exists():
        raise EarmarkError(f"{out} already holds a model; choose another folder or remove it")
    use_threads(threads)


def run(command: Callable[..., None]) -> None:
    logging.basicConfig(format="%(asctime)s %(message)s")
    log.setLevel(logging.INFO)
    try:
        cyclopts.run(command)
    except (EarmarkError, OSError) as error:
        raise SystemExit(str(error)) from error
