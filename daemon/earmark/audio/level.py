"""How loud some samples are."""

from earmark.common.units import Floats

_SILENT_POWER = 1e-10
"""−100 dBFS, below 16-bit audio's last step. It keeps a logarithm finite."""
_AUDIBLE_POWER = 10 ** (-50 / 10)
"""Above a line's idle noise, and far below a prompt."""


def mean_power(samples: Floats) -> float:
    return float(samples @ samples) / len(samples) + _SILENT_POWER


def is_audible(samples: Floats) -> bool:
    return float(samples @ samples) > _AUDIBLE_POWER * len(samples)
