"""How likely each candidate is before anything is heard, as users write it."""

import re
from collections.abc import Sequence

from earmark.events import OTHER
from earmark.language import codes
from earmark.language.codes import parse_labels

_ROUNDING = 0.02


def parse_priors(value: object, candidates: Sequence[str]) -> dict[str, float]:
    """From `es:0.7,en:0.2` or a mapping. Raises ValueError."""
    try:
        items = filter(str.strip, re.split(r"[,;]|(?<=[\d.])\s", str(value)))  # A name may have several words.
        pairs = value.items() if isinstance(value, dict) else (item.split(":") for item in items)
        shares = {str(word): float(share) for word, share in pairs}
    except (ValueError, TypeError, OverflowError):
        raise ValueError(f"must look like es:0.7,en:0.2, not {value!r}") from None
    priors = {label: share for word, share in shares.items() for label in parse_labels(word)}
    if not all(share >= 0 for share in priors.values()) or sum(priors.values()) > 1 + _ROUNDING:
        raise ValueError("must be shares from 0 to 1 that add up to at most 1")
    if strangers := priors.keys() - ({*candidates, OTHER} if candidates else codes.NAMES):
        raise ValueError(f"{min(strangers)} is not one of the candidate languages")
    return priors
