"""Ways to run the training commands, and recordings for them."""

from pathlib import Path

import numpy as np

from earmark.cli import app
from earmark_training.custom.recordings import Analysis, Recording


def earmark(*arguments):
    """In this process, which spares importing the training libraries again."""
    app([*map(str, arguments)], result_action="return_value", exit_on_error=False)


def recording(label, group="", name="", split="train", hops=10):
    """With no file behind it."""
    analysis = Analysis(hops / 10, np.zeros(hops), np.ones(hops, bool), 0, np.zeros(1))
    return Recording(Path(name), label, group, split, (name, 0, 0), 0, hops, analysis=analysis)
