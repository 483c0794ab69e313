"""What a call says of itself, in the same named parameters whatever its protocol."""

import json
from dataclasses import dataclass, field

from pydantic import TypeAdapter, ValidationError

from earmark.engine.stream import StreamSpec
from earmark.errors import SettingsError, explain
from earmark.language import codes
from earmark.language.priors import parse_priors
from earmark.routing.settings import DecisionSettings
from earmark.speakers.settings import speaker_count
from earmark.telephony.parser import Parameters

MOST_METADATA_ENTRIES, LONGEST_METADATA_ENTRY = 64, 500
DECISION_PARAMETERS = tuple(key for key in DecisionSettings.model_fields if key != "prompts")
NAMED_PARAMETERS = ("languages", "priors", "paused", "speakers", "transcribe", "end_on_decision", *DECISION_PARAMETERS)

_NOT_METADATA = ("stream", "token")
_BOOLEAN = TypeAdapter(bool)


@dataclass
class CallOptions:
    languages: tuple[str, ...]
    end_on_decision: bool | None = None
    """None unless the call says."""
    paused: bool = False
    speakers: int | None = None
    transcribe: bool | None = None
    priors: dict[str, float] = field(default_factory=dict)
    decision: dict[str, object] = field(default_factory=dict)
    metadata: dict[str, str] = field(default_factory=dict)

    def spec(self, stream: str, rate: int, source: str) -> StreamSpec:
        own = self.languages, self.priors, self.metadata, self.decision, self.paused
        return StreamSpec(stream, rate, source, *own, speakers=self.speakers, transcribe=self.transcribe)

    def update(self, parameters: Parameters) -> list[str]:
        """Take in the parameters that can be used. Returns what is wrong with the others."""
        faults = []
        # Priors are checked against the candidates, so they come last.
        for name, value in sorted(parameters.items(), key=lambda parameter: parameter[0].lower() == "priors"):
            try:
                if value not in ("", None):  # As from a dialplan variable that is not set.
                    self._set(name, value)
            except ValueError as error:
                faults.append(f"{name[:40]}: {str(error)[:200]}")
        return faults

    def update_strictly(self, parameters: Parameters, metadata: Parameters) -> None:
        """For a program, which can be told its fault, and gives its metadata apart. Raises `SettingsError`."""
        if unknown := parameters.keys() - NAMED_PARAMETERS:
            raise SettingsError(f"{min(unknown)}: no such key")
        if parameters.get("languages") == "":  # From a switch that would be a variable that is not set.
            self.languages, self.priors = (), {}
        if faults := self.update(parameters):
            raise SettingsError(faults[0])
        try:
            for name, value in metadata.items():
                self._add_metadata(name, value)
        except ValueError as error:
            raise SettingsError(f"metadata: {error}") from None

    def _set(self, name: str, value: object) -> None:
        key = name.lower().removeprefix("decision.")
        if key == "languages":
            self.languages = codes.parse(value if isinstance(value, list) else str(value))
        elif key == "priors":
            self.priors = parse_priors(value, self.languages)
        elif key == "end_on_decision":
            self.end_on_decision = _boolean(value)
        elif key == "paused":
            self.paused = _boolean(value)
        elif key == "transcribe":
            self.transcribe = _boolean(value)
        elif key == "speakers":
            self.speakers = speaker_count(value)
        elif key == "decision" and isinstance(value, dict):
            self.decision |= {setting: _decision_setting(setting, own) for setting, own in value.items()}
        elif key in DecisionSettings.model_fields:
            self.decision[key] = _decision_setting(key, value)
        elif key not in _NOT_METADATA and isinstance(value, str | int | float):
            self._add_metadata(name, value)

    def _add_metadata(self, name: str, value: object) -> None:
        text = value if isinstance(value, str) else json.dumps(value)
        if len(name) + len(text) > LONGEST_METADATA_ENTRY:
            raise ValueError(f"a name and its value may have {LONGEST_METADATA_ENTRY} characters")
        if name not in self.metadata and len(self.metadata) >= MOST_METADATA_ENTRIES:
            raise ValueError(f"a call may have {MOST_METADATA_ENTRIES} entries of metadata")
        self.metadata[name] = text


def _boolean(value: object) -> bool:
    try:
        return _BOOLEAN.validate_python(value)
    except ValidationError:
        raise ValueError(f"must be true or false, not {value!r}") from None


def _decision_setting(key: str, value: object) -> object:
    if key == "prompts":
        raise ValueError("names files, so only the daemon's settings may give it")
    if isinstance(value, bool) and key != "requests":
        raise ValueError("cannot be true or false")
    try:
        return getattr(DecisionSettings.model_validate({key: value}), key)
    except ValidationError as error:
        raise ValueError(explain(error).removeprefix(f"{key}: ")) from None
