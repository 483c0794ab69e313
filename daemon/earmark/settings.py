"""Settings: flags, then `EARMARK_*` variables, then config.toml. docs/settings.md describes each."""

import difflib
import ipaddress
import json
import logging
import os
import re
import unicodedata
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeAlias
from xml.etree import ElementTree

import platformdirs
import pydantic_settings
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Field,
    HttpUrl,
    IPvAnyNetwork,
    SecretStr,
    ValidationError,
    field_validator,
)
from pydantic_settings import (
    BaseSettings,
    EnvSettingsSource,
    NoDecode,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
)

from earmark.assets import VAD_MODEL, VOICE_MODEL
from earmark.errors import SettingsError, explain
from earmark.events import AGES, EVENT_TYPES, GENDERS, OTHER, REASONS
from earmark.language import codes
from earmark.settings_file import anchored, find_config, read_tables, users_config

log = logging.getLogger(__name__)

_PREFIX = "EARMARK_"
_HOST = r"([\w.-]+|\[[0-9A-Fa-f:.]+\])(:\d+)?"
_SHORTEST_TOKEN = 16
_LONGEST_WAIT_SECONDS = 10**9
_MISSPELT_ABOVE = 0.88
"""How like a setting's variable another must be. A deployment may have `EARMARK_` variables of its own."""


def _comma_separated(value: object) -> object:
    return [item.strip() for item in value.split(",") if item.strip()] if isinstance(value, str) else value


def _names(value: object) -> object:
    """A name may hold a comma, and is compared in the form that the store of voices gives it."""
    names = [value] if isinstance(value, str) else value
    if isinstance(names, list | tuple):
        return [unicodedata.normalize("NFC", name).strip() if isinstance(name, str) else name for name in names]
    return names


def _host_names(hosts: tuple[str, ...]) -> tuple[str, ...]:
    for host in hosts:
        if not re.fullmatch(_HOST, host):
            raise ValueError(f"must be host names such as earmark.example.com, not {host!r}")
    return hosts


def _origins(origins: tuple[str, ...]) -> tuple[str, ...]:
    for origin in origins:
        if not re.fullmatch(rf"[\w+.-]+://{_HOST}/?", origin):
            raise ValueError(f"must be origins such as https://desk.example.com, not {origin!r}")
    return origins


def _tokens(tokens: tuple[SecretStr, ...]) -> tuple[SecretStr, ...]:
    if not all(re.fullmatch(rf"[!-~]{{{_SHORTEST_TOKEN},}}", token.get_secret_value()) for token in tokens):
        raise ValueError(
            f"a token has at least {_SHORTEST_TOKEN} ASCII characters and no space: `openssl rand -hex 24`"
        )
    return tokens


def _curve_keys(keys: tuple[str, ...]) -> tuple[str, ...]:
    for number, key in enumerate(keys, 1):
        if not re.fullmatch(r"[\w.:+=^!/*?&<>()\[\]{}@%$#-]{40}", key):
            raise ValueError(f"key {number} must be 40 Z85 characters, as `earmark keys` makes them")
    return keys


def _folder(path: Path) -> Path:
    try:
        return path.expanduser()
    except RuntimeError:
        raise ValueError(f"{path.parts[0]} is nobody's home folder; did you mean ~/?") from None


def _language_codes(value: object) -> object:
    return codes.parse(value) if isinstance(value, str | list | tuple) else value


def language_labels(text: str) -> tuple[str, ...]:
    """Like `codes.parse`, for the answers that a stream can give: `other` is one."""
    named, others = re.subn(rf"(?i)\b{OTHER}\b", "", text)
    return codes.parse(named) + (OTHER,) * bool(others)


def _one_of(labels: tuple[str, ...]) -> AfterValidator:
    def check(words: tuple[str, ...]) -> tuple[str, ...]:
        if unknown := [word for word in words if word.lower() not in labels]:
            raise ValueError(f"no such value {unknown[0]!r}; choose from {', '.join(labels)}")
        return tuple(word.lower() for word in words)

    return AfterValidator(check)


def _route_name(name: str) -> str:
    if not name or re.search(r"[\x00-\x1f\x7f-\x9f]", name) or name != name.strip():
        raise ValueError(f"must be one line of text with no space around it, not {name!r}")
    return name


def _tables(value: object) -> object:
    if isinstance(value, dict):
        raise ValueError("each rule begins with [[routes]], in double brackets")
    return value


def _xml(text: str) -> str:
    try:
        ElementTree.fromstring(text)
    except ElementTree.ParseError as error:
        raise ValueError(f"not valid XML: {error}") from None
    return text


def _json(text: str) -> str:
    try:
        json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"not valid JSON: {error}") from None
    return text


_ANY_CASE = BeforeValidator(lambda word: word.lower() if isinstance(word, str) else word)

Words = Annotated[tuple[str, ...], NoDecode, BeforeValidator(_comma_separated)]
Languages = Annotated[tuple[str, ...], NoDecode, BeforeValidator(_language_codes)]
Port = Annotated[int, Field(ge=0, le=65535)]
Folder = Annotated[Path, AfterValidator(_folder)]
Paths = Annotated[tuple[Folder, ...], NoDecode, BeforeValidator(_comma_separated)]
Seconds = Annotated[float, Field(gt=0, le=_LONGEST_WAIT_SECONDS)]
Labels = Annotated[Words, Field(min_length=1)]
Names = Annotated[tuple[str, ...], BeforeValidator(_names), Field(min_length=1)]
Tokens = Annotated[tuple[SecretStr, ...], NoDecode, BeforeValidator(_comma_separated), AfterValidator(_tokens)]
RouteName = Annotated[str, AfterValidator(_route_name)]


class Section(BaseModel, frozen=True, extra="forbid"):
    """A table of config.toml."""


def _model_name(name: str) -> str:
    return {"best": "openai/whisper-small", "light": "light"}.get(name.lower(), name)


class LanguageSettings(Section, frozen=True):
    model: Annotated[str, AfterValidator(_model_name)] = Field("openai/whisper-base", min_length=1)
    second_opinion: Annotated[str, AfterValidator(_model_name), Field(min_length=1)] | None = None
    revision: str | None = None
    adapter: Folder | None = None
    workers: int = Field(default_factory=lambda: os.cpu_count() or 1, ge=1)
    refresh_seconds: float = Field(5, ge=0.5, allow_inf_nan=False)
    provider: str = "CPUExecutionProvider"


class SpeakerSettings(Section, frozen=True):
    model: str | None = Field(None, min_length=1)
    prior: float = Field(0.5, gt=0, lt=1)
    threshold: float = Field(0.4, gt=0, lt=1)


class DecisionSettings(Section, frozen=True):
    confidence: float = Field(0.99, gt=0.5, le=1)
    pause_seconds: Seconds = 2
    undecided_seconds: Seconds = 6
    no_speech_seconds: Seconds = 10
    deadline_seconds: Seconds = 30
    deadline_confidence: float = Field(0.85, ge=0, le=1)
    default_route: RouteName = "default"
    prompts: Paths = ()


class Route(Section, frozen=True):
    """A rule. It fits a decision if all the conditions that it gives hold."""

    name: RouteName
    language: Annotated[Labels, AfterValidator(lambda words: language_labels(",".join(words)))] | None = None
    min_confidence: float = Field(0, ge=0, le=1)
    mixed: bool | None = None
    reason: Annotated[Labels, _one_of(REASONS)] | None = None
    speaker: Names | None = None
    gender: Annotated[Labels, _one_of(GENDERS)] | None = None
    age: Annotated[Labels, _one_of(AGES)] | None = None
    models: dict[str, Names] = {}
    min_probability: float = Field(0.5, ge=0, lt=1)

    @property
    def wanted_labels(self) -> dict[str, tuple[str, ...]]:
        """By the name of their result."""
        built_in = {"speaker": self.speaker, "gender": self.gender, "age": self.age}
        return {name: labels for name, labels in built_in.items() if labels} | self.models


class CallSettings(Section, frozen=True):
    end_on_decision: bool = False
    idle_seconds: float = Field(30, ge=1, allow_inf_nan=False)
    host: str = "127.0.0.1"
    allowed_peers: Annotated[tuple[IPvAnyNetwork, ...], NoDecode, BeforeValidator(_comma_separated)] = ()
    audiosocket_port: Port | None = None
    rtp_ports: Annotated[tuple[Port, Port] | None, NoDecode, BeforeValidator(_comma_separated)] = None

    @field_validator("rtp_ports")
    @classmethod
    def _is_a_range(cls, ports: tuple[int, int] | None) -> tuple[int, int] | None:
        if ports and not 1024 <= ports[0] <= ports[1]:
            raise ValueError("must be the lowest and the highest port, from 1024 up")
        return ports


class TwilioSettings(Section, frozen=True):
    auth_token: SecretStr | None = None
    twiml: Annotated[str, AfterValidator(_xml)] = "<Response><Enqueue>{route}</Enqueue></Response>"


class JambonzSettings(Section, frozen=True):
    verbs: Annotated[str, AfterValidator(_json)] = '[{"verb": "enqueue", "name": "{route}"}]'


class WebhookSettings(Section, frozen=True):
    urls: Annotated[tuple[HttpUrl, ...], NoDecode, BeforeValidator(_comma_separated)] = ()
    secret: SecretStr | None = None
    types: Annotated[Labels, _one_of(tuple(kind for kind in EVENT_TYPES if kind != "update"))] = ("decision",)


class ZeroMQSettings(Section, frozen=True):
    enabled: bool = True
    host: str = "127.0.0.1"
    port: Port | None = None
    secret_key: SecretStr | None = None
    client_keys: Annotated[Words, AfterValidator(_curve_keys)] = ()


Right: TypeAlias = Literal["events", "audio", "voices"]
"""What a token opens."""


class TokenSettings(Section, frozen=True):
    events: Tokens = ()
    audio: Tokens = ()
    voices: Tokens = ()


class TlsSettings(Section, frozen=True):
    certificate: Folder | None = None
    key: Folder | None = None


class LimitSettings(Section, frozen=True):
    subscribers: int = Field(500, ge=1)
    message_mebibytes: int = Field(16, ge=1)
    idle_seconds: float = Field(60, ge=1, allow_inf_nan=False)


class LogSettings(Section, frozen=True):
    format: Annotated[Literal["auto", "json", "text"], _ANY_CASE] = "auto"
    level: Annotated[Literal["info", "warning", "error"], _ANY_CASE] = "info"


class ClusterSettings(Section, frozen=True):
    nats: Annotated[tuple[SecretStr, ...], NoDecode, BeforeValidator(_comma_separated)] = ()
    name: str = Field("earmark", pattern=r"^[A-Za-z0-9_-]{1,32}$")
    copies: int = Field(1, ge=1, le=5)
    ca_file: Folder | None = None


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix=_PREFIX, env_nested_delimiter="__", env_ignore_empty=True, extra="forbid", frozen=True
    )

    sources: Words = ("mic",)
    languages: Languages = ()
    max_streams: int = Field(200, ge=1)
    drain_seconds: float = Field(15, ge=0, allow_inf_nan=False)
    models: Paths = ()
    vad_model: Folder = VAD_MODEL
    voice_model: Folder = VOICE_MODEL
    cache_dir: Folder | None = None
    data_dir: Folder | None = None

    host: str = "127.0.0.1"
    port: Port = 8765
    token: SecretStr | None = None
    public_hosts: Annotated[Words, AfterValidator(_host_names)] = ()
    allowed_origins: Annotated[Words, AfterValidator(_origins)] = ()

    tokens: TokenSettings = TokenSettings()
    tls: TlsSettings = TlsSettings()
    limits: LimitSettings = LimitSettings()
    log: LogSettings = LogSettings()
    language: LanguageSettings = LanguageSettings()
    speakers: SpeakerSettings = SpeakerSettings()
    decision: DecisionSettings = DecisionSettings()
    routes: Annotated[tuple[Route, ...], BeforeValidator(_tables)] = ()
    calls: CallSettings = CallSettings()
    twilio: TwilioSettings = TwilioSettings()
    jambonz: JambonzSettings = JambonzSettings()
    webhook: WebhookSettings = WebhookSettings()
    zeromq: ZeroMQSettings = ZeroMQSettings()
    cluster: ClusterSettings = ClusterSettings()

    @property
    def has_tokens(self) -> bool:
        return bool(self.token or self.tokens.events or self.tokens.audio or self.tokens.voices)

    @property
    def has_secrets(self) -> bool:
        others = (self.twilio.auth_token, self.webhook.secret, self.zeromq.secret_key, *self.cluster.nats)
        return self.has_tokens or any(others)

    @property
    def data_folder(self) -> Path:
        return self.data_dir or platformdirs.user_data_path("earmark")

    @property
    def scheme(self) -> str:
        return "https" if self.tls.certificate else "http"

    @property
    def local_url(self) -> str:
        """Where a program on this machine reaches the daemon."""
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.host, self.host)
        return f"{self.scheme}://{f'[{host}]' if ':' in host else host}:{self.port}"

    def tokens_for(self, right: Right) -> list[str]:
        return [token.get_secret_value() for token in (self.token, *getattr(self.tokens, right)) if token]

    def token_for(self, right: Right) -> str | None:
        """What a command on this machine presents to the daemon."""
        return next(iter(self.tokens_for(right)), None)

    @classmethod
    def load(cls, config: Path | None = None, **flags: Any) -> Self:
        """Flags that are None were not given. Without `config`, the file is `find_config()`."""
        config = config or find_config()
        layers = [
            ("", {key: value for key, value in flags.items() if value is not None}),
            ("an EARMARK_ variable: ", _read_variables(cls)),
            (f"{config}: ", cls._layer_of(config) if config else {}),
        ]
        merged: dict[str, Any] = {}
        for origin, layer in reversed(layers):
            for key, value in layer.items():
                both_tables = isinstance(value, dict) and isinstance(merged.get(key), dict)
                merged[key] = merged[key] | value if both_tables else value
            # Checked after each layer, so that the message can say where the fault is.
            try:
                settings = cls(**merged)
            except ValidationError as error:
                raise SettingsError(origin + explain(error)) from None
        return settings

    @classmethod
    def of_file(cls, config: Path) -> Self:
        """Without this process's variables."""
        return cls(**cls._layer_of(config))

    @classmethod
    def _layer_of(cls, config: Path) -> dict[str, Any]:
        try:
            written = cls(**read_tables(config)).model_dump(exclude_unset=True)
        except ValidationError as error:
            strays = [fault["loc"] for fault in error.errors() if fault["type"] == "extra_forbidden"]
            hints = [f"; `{key[-1]}` belongs above the first [table]" for key in strays if key[-1] in cls.model_fields]
            raise SettingsError(f"{config}: {explain(error)}{''.join(hints[:1])}") from None
        layer = anchored(written, config.absolute().parent)
        if (stray := written.get("data_dir")) and stray.absolute() != layer["data_dir"] and any(stray.glob("*.sqlite")):
            log.warning("%s is not used: data_dir starts from the folder of %s", stray.absolute(), config)
        return layer

    @classmethod
    def settings_customise_sources(
        cls, settings_cls: type[BaseSettings], init_settings: PydanticBaseSettingsSource, *_: Any, **__: Any
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        """Only `load` reads the environment, so `Settings(...)` means the same in any process."""
        return (init_settings,)


def daemons_config() -> Path | None:
    """The file that is found, unless it would open a daemon that the user's own file guards."""
    found, own = find_config(), users_config()
    if (
        found
        and found != own
        and own.is_file()
        and not Settings.load(found).has_tokens
        and Settings.of_file(own).has_tokens
    ):
        raise SettingsError(f"{found} has no token, and hides {own}, which has; choose one of them with --config")
    return found


def _read_variables(settings: type[Settings]) -> dict[str, Any]:
    keys, tables = [], {}
    for name, field in settings.model_fields.items():
        if isinstance(field.default, Section):
            tables[name.upper()] = [f"{name}__{key}".upper() for key in type(field.default).model_fields]
            keys += tables[name.upper()]
        else:
            keys.append(name.upper())
    for variable, value in os.environ.items():
        key = variable.removeprefix(_PREFIX)
        if key == variable or key in keys or not value or (key in tables and value.lstrip().startswith("{")):
            continue
        if near := difflib.get_close_matches(key, keys, n=1, cutoff=_MISSPELT_ABOVE) or tables.get(key):
            raise SettingsError(f"{variable}: no such setting; did you mean {_PREFIX}{near[0]}?")
    try:
        return EnvSettingsSource(settings)()
    except pydantic_settings.SettingsError as error:
        raise SettingsError(f"an {_PREFIX} variable: {error}; rules and whole tables are written as JSON") from None


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
