"""What a user's model says about itself. Whatever a card of format 1 means today, it means in every release."""

import re
from collections.abc import Collection
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import AfterValidator, BaseModel, Field, model_validator

from earmark.common.units import HOPS_PER_SECOND, RATE, Floats
from earmark.custom.features import FeatureKind
from earmark.events import AGES, GENDERS, OTHER
from earmark.language.codes import CODES
from earmark.language.hmm import HmmParameters
from earmark.models.calibration import Calibration
from earmark.models.card import Card

BUILT_IN_LABELS: dict[str, tuple[str, ...]] = {"language": CODES, "gender": GENDERS, "age": AGES}
"""A model with one of these names replaces that result, and must keep to its labels."""


def checked_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w.-]{0,39}", name):
        raise ValueError(f"a model's name is up to 40 letters, digits, dots, dashes and underscores, not {name!r}")
    if name == "speaker":
        raise ValueError("`speaker` is the result for enrolled voices; choose another name, such as `voice`")
    return name


def check_labels(name: str, labels: Collection[str]) -> None:
    allowed = BUILT_IN_LABELS.get(name, labels)
    if strangers := [label for label in labels if label not in allowed]:
        choice = "those that `earmark languages` lists" if name == "language" else ", ".join(allowed)
        raise ValueError(
            f"a model named `{name}` replaces the built-in result, so its labels must be among {choice}; "
            f"{strangers[0]!r} is not. Leave it out with --classes, or choose another name"
        )


class Segmentation(BaseModel, frozen=True, extra="forbid"):
    """Which audio a model is given, and in what pieces. Lengths are in hops."""

    silence_db: float | None = None
    """A model for any sound gets the hops that are louder than this. With None, it gets the speech."""
    rate: int = Field(RATE, ge=RATE, le=384_000, multiple_of=8000)
    window: int = Field(30, ge=1, le=100)
    pause: int = Field(10, ge=2)
    """A quiet this long ends a window early."""
    memory: int = Field(60, ge=1)
    """The live result pools the windows that ended this recently."""

    @property
    def is_for_speech(self) -> bool:
        return self.silence_db is None

    @property
    def hop_samples(self) -> int:
        return self.rate // HOPS_PER_SECOND


class Novelty(BaseModel, frozen=True, extra="forbid"):
    """How unlike the training data a window is: the log-odds of `other` against the likeliest class."""

    distance: float = 0
    """The weight of the distance, which the graph gives after the logits. With 0 it gives none."""
    evidence: float
    """The weight of the highest logit."""
    bias: float
    usual_hops: int = Field(1, ge=1)
    shortness: float = 0
    """The weight of the log of how many times shorter than usual the window is; beginnings look strange."""

    def of(self, outputs: Floats, classes: int, hops: int | Floats) -> Floats:
        """From the graph's outputs for one window, or for each of several."""
        far = self.distance * outputs[..., classes] if self.distance else 0
        short = self.shortness * np.log(np.maximum(self.usual_hops / hops, 1))
        return far + short + self.evidence * outputs[..., :classes].max(axis=-1) + self.bias


class CustomCard(Card, frozen=True):
    kind: Literal["custom"] = "custom"
    name: Annotated[str, AfterValidator(checked_name)]
    labels: tuple[str, ...] = Field(min_length=2)
    family: str
    features: FeatureKind
    segmentation: Segmentation = Field(alias="listening")
    head: Calibration = Calibration()
    novelty: Novelty | None = Field(None, exclude_if=lambda novelty: novelty is None)
    """Without it, the answer is always one of the labels."""
    kept_languages: tuple[str, ...] = Field((), exclude_if=lambda codes: not codes)
    """The graph gives a calibrated log-likelihood for each of these after its logits."""
    hmm: HmmParameters | None = Field(None, exclude_if=lambda hmm: hmm is None)
    """With those: how the model that it adapts has its windows joined."""

    @property
    def answers(self) -> tuple[str, ...]:
        return self.kept_languages or (*self.labels, *[OTHER] * bool(self.novelty))

    @model_validator(mode="before")
    @classmethod
    def _is_this_kind(cls, fields: object) -> object:
        if isinstance(fields, dict) and fields.get("kind", "custom") != "custom":
            raise ValueError("this model was not made by `earmark train`")
        return fields

    @model_validator(mode="after")
    def _can_replace(self) -> Self:
        check_labels(self.name, self.answers)
        if self.name in BUILT_IN_LABELS and (not self.segmentation.is_for_speech or self.segmentation.rate != RATE):
            raise ValueError(f"a model named `{self.name}` must be one for speech")
        return self
