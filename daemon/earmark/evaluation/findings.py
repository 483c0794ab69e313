"""What an evaluation found: the contents of its JSON file and of its report."""

from typing import TypeAlias

from pydantic import BaseModel


class Figure(BaseModel, frozen=True):
    """A value with its 95% interval, and how many cases are behind it."""

    value: float
    low: float
    high: float
    count: int
    unit: str = "%"
    """`%` marks a share of 1."""

    def __str__(self) -> str:
        if self.unit == "%":
            return f"{100 * self.value:.1f}% ({100 * self.low:.1f}–{100 * self.high:.1f})"
        return f"{self.value:.3g}{self.unit}" + f" ({self.low:.3g}–{self.high:.3g})" * (self.low < self.high)


class Mistake(BaseModel, frozen=True):
    file: str
    truth: str
    said: str


Omissions: TypeAlias = dict[str, list[str]]
"""Files, by the reason that they were left out."""


class ClassScores(BaseModel, frozen=True):
    count: int
    precision: float
    recall: float
    f1: float


class Band(BaseModel, frozen=True):
    """Answers given with about the same confidence."""

    confidence: float
    accuracy: float
    share: float


class Details(BaseModel, frozen=True):
    """A closer look at one set of answers."""

    title: str
    confusion: dict[str, dict[str, int]]
    """By truth, then by answer."""
    classes: dict[str, ClassScores]
    calibration: list[Band]
    groups: dict[str, Figure]
    """Accuracy by gender and by corpus."""


class Finding(BaseModel, frozen=True):
    title: str
    method: str
    figures: dict[str, Figure]
    by_seconds: dict[float, Figure] = {}
    details: Details | None = None
    mistakes: list[Mistake] = []
    left_out: Omissions = {}


class Evaluation(BaseModel, frozen=True):
    manifest: str
    version: str
    language_model: str
    candidates: tuple[str, ...]
    findings: dict[str, Finding]
    skipped: dict[str, str]
    """The measurements that these recordings do not allow, and why."""
    unused: Omissions = {}
    """The rows that are in no measurement."""
