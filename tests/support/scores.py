"""Made-up scores, for the code that comes after the language model."""

import numpy as np

from earmark.language.codes import CODES


def sounds_like(language, strength=14.0):
    return strength * (np.array(CODES) == language)
