"""What a call says of itself, in the same named parameters whatever its protocol."""

import json
import re
from copy import deepcopy
from dataclasses import dataclass, field
from difflib import get_close_matches
from itertools import islice
from typing import Self

from pydantic import TypeAdapter, ValidationError

from earmark.common.calls import Leg
from earmark.common.numbers import is_same_number
from earmark.common.text import printable, without_controls
from earmark.engine.settings import EngineSettings
from earmark.engine.stream import StreamSpec
from earmark.errors import SettingsError, explain
from earmark.language import codes
from earmark.language.priors import parse_priors
from earmark.routing.settings import DecisionSettings, RoutingSettings
from earmark.speakers.settings import speaker_count
from earmark.telephony.parser import Parameters

MOST_METADATA_ENTRIES, LONGEST_METADATA_ENTRY = 64, 500
DECISION_PARAMETERS = tuple(key for key in DecisionSettings.model_fields if key != "prompts")
_TUNING_PARAMETERS = (
    "languages",
    "priors",
    "results",
    "paused",
    "speakers",
    "transcribe",
    "end_on_decision",
    *DECISION_PARAMETERS,
)
NAMED_PARAMETERS = ("line", "called", "caller", "label", "attendant", *_TUNING_PARAMETERS)

_NOT_METADATA = ("stream", "token")
_BY_LETTERS = {name.replace("_", ""): name for name in _TUNING_PARAMETERS}
"""The others are too like the usual names of metadata."""
_ORDER = {"called": -2, "line": -1, "priors": 1}
"""A line brings candidates, and priors are checked against those."""
_ALIKE, _SURELY_ALIKE = 0.8, 0.85
"""Shares of two names' letters that match."""
_MOST_NAMES_COMPARED = 100
_BOOLEAN = TypeAdapter(bool)


@dataclass
class CallOptions:
    languages: tuple[str, ...]
    end_on_decision: bool | None = None
    """None unless the call says."""
    paused: bool = False
    speakers: int | None = None
    transcribe: bool | None = None
    results: tuple[str, ...] | None = None
    priors: dict[str, float] = field(default_factory=dict)
    decision: dict[str, object] = field(default_factory=dict)
    metadata: dict[str, str] = field(default_factory=dict)
    misspelt: dict[str, str] = field(default_factory=dict)
    """Names that were taken for metadata, each with the parameter that it looks like."""
    line: str | None = None
    unknown_line: str | None = None
    label: str | None = None
    attendant: bool = True
    remembered: str | None = None
    settings: EngineSettings = field(default=EngineSettings(), compare=False, repr=False)
    region: str | None = None
    given: set[str] = field(default_factory=set, compare=False)
    """The parameters that the call has named so far."""

    @classmethod
    def under(cls, settings: EngineSettings, region: str | None) -> Self:
        return cls(settings.languages, settings=settings, region=region)

    def copy(self) -> Self:
        return deepcopy(self, {id(self.settings): self.settings})

    @property
    def warnings(self) -> list[str]:
        """A misspelling is no fault, since the name may be real metadata, and a fault can refuse a call."""
        return [f"{name} is not a call parameter; did you mean {meant}?" for name, meant in self.misspelt.items()]

    @property
    def statuses(self) -> list[tuple[str, str]]:
        """The codes and messages that the call is to be told."""
        unknown = "unknown-line", f"no line is named {self.unknown_line!r}, so the call has the top level's settings"
        return [("bad-parameter", warning) for warning in self.warnings] + [unknown] * bool(self.unknown_line)

    def spec(self, stream: str, rate: int, source: str, *, is_live: bool | None = None) -> StreamSpec:
        call, leg = Leg.split(stream)
        return StreamSpec(
            *(stream, rate, source, self.languages, self.priors, self.metadata, self.decision, self.paused),
            speakers=self.speakers,
            transcribe=self.transcribe,
            results=self.results,
            call=call,
            leg=leg,
            is_live=is_live,
            line=self.line,
            label=self.label,
            remembered=self.remembered,
            ends_at_decision=bool(self.end_on_decision),
        )

    def update(self, parameters: Parameters) -> list[str]:
        """Take in the parameters that can be used. Returns what is wrong with the others."""
        faults = []
        for name, value in sorted(parameters.items(), key=lambda parameter: _ORDER.get(_key(parameter[0]), 0)):
            try:
                if value not in ("", None):  # As from a dialplan variable that is not set.
                    self._set(name, value)
                    self.given.add(_key(name))
            except ValueError as error:
                faults.append(printable(f"{name[:40]}: {str(error)[:200]}"))
        for name, value in islice(parameters.items(), _MOST_NAMES_COMPARED):
            if value not in ("", None) and (meant := _meant(_key(name), value)):
                self.misspelt[printable(name[:40])] = meant
        return faults

    def update_strictly(self, parameters: Parameters, metadata: Parameters) -> None:
        """For a program, which can be told its fault, and gives its metadata apart. Raises `SettingsError`."""
        if unknown := parameters.keys() - NAMED_PARAMETERS:
            raise SettingsError(f"{min(unknown)}: no such key")
        if parameters.get("languages") == "":  # From a switch that would be a variable that is not set.
            self.languages, self.priors = (), {}
            self.given.add("languages")
        if faults := self.update(parameters):
            raise SettingsError(faults[0])
        try:
            for name, value in metadata.items():
                self._add_metadata(name, value)
        except ValueError as error:
            raise SettingsError(f"metadata: {error}") from None

    def _set(self, name: str, value: object) -> None:
        key = _key(name)
        if key == "line":
            self._choose_line(self.settings.line_named(str(value)))
            self.unknown_line = None if self.line else printable(str(value)[:40])
            if self.unknown_line:
                self._add_metadata(name, value)
        elif key in ("called", "caller"):
            self._add_metadata(key, value)
            if key == "called" and "line" not in self.given:
                self._choose_line(self._line_of(self.metadata[key]))
        elif key in ("attendant", "end_on_decision", "paused", "transcribe"):
            setattr(self, key, _boolean(value))
        elif key == "label":
            self.label = codes.one_label(str(value))
        elif key == "languages":
            self.languages = codes.parse(value if isinstance(value, list) else str(value))
        elif key == "priors":
            self.priors = parse_priors(value, self.languages)
        elif key == "results":
            self.results = _results(value)
        elif key == "speakers":
            self.speakers = speaker_count(value)
        elif key == "decision" and isinstance(value, dict):
            self.decision |= {setting: _decision_setting(setting, own) for setting, own in value.items()}
        elif key in DecisionSettings.model_fields:
            self.decision[key] = _decision_setting(key, value)
        elif key not in _NOT_METADATA and isinstance(value, str | int | float):
            self._add_metadata(name, value)

    def _line_of(self, called: str) -> str | None:
        numbers = ((name, number) for name, line in self.settings.lines.items() for number in line.numbers)
        return next((name for name, number in numbers if is_same_number(number, called, self.region)), None)

    def _choose_line(self, line: str | None) -> None:
        if line != self.line and "languages" not in self.given:
            self.languages = self.settings.on_line(line).languages
        self.line = line

    def _add_metadata(self, name: str, value: object) -> None:
        text = value if isinstance(value, str) else json.dumps(value)
        if len(name) + len(text) > LONGEST_METADATA_ENTRY:
            raise ValueError(f"a name and its value may have {LONGEST_METADATA_ENTRY} characters")
        name, text = printable(name), without_controls(text)
        if name not in self.metadata and len(self.metadata) >= MOST_METADATA_ENTRIES:
            raise ValueError(f"a call may have {MOST_METADATA_ENTRIES} entries of metadata")
        self.metadata[name] = text


def _key(name: str) -> str:
    return name.lower().removeprefix("decision.")


def _meant(key: str, value: object) -> str | None:
    """The parameter that this is likely a slip for. `speaker=2` is one, and `speaker=Ana` or `speaker_id=2` is not."""
    letters = re.sub("[^a-z]", "", key[:40])
    near = get_close_matches(letters, _BY_LETTERS, 1, _ALIKE)
    if not near or key in NAMED_PARAMETERS or letters.endswith("id"):
        return None
    own, name = near[0], _BY_LETTERS[near[0]]
    is_other_word = letters != own and (own.startswith(letters) or letters.startswith(own))
    is_typo = not is_other_word and get_close_matches(letters, near, 1, _SURELY_ALIKE)
    return name if is_typo or not CallOptions(()).update({name: value}) else None


def _boolean(value: object) -> bool:
    try:
        return _BOOLEAN.validate_python(value)
    except ValidationError:
        raise ValueError(f"must be true or false, not {value!r}") from None


def _results(value: object) -> tuple[str, ...]:
    try:
        return RoutingSettings.model_validate({"results": value}).results
    except ValidationError as error:
        raise ValueError(explain(error).removeprefix("results: ")) from None


def _decision_setting(key: str, value: object) -> object:
    if key == "prompts":
        raise ValueError("names files, so only the daemon's settings may give it")
    if isinstance(value, bool) and key != "requests":
        raise ValueError("cannot be true or false")
    try:
        return getattr(DecisionSettings.model_validate({key: value}), key)
    except ValidationError as error:
        raise ValueError(explain(error).removeprefix(f"{key}: ")) from None
