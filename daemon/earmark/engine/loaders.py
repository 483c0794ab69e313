"""The models that may have to be downloaded: how each is loaded, when it is of use, and what is lost without it."""

import logging
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from earmark.common.assets import LIGHT_MODEL
from earmark.custom.language import CustomLanguage
from earmark.engine.settings import EngineSettings
from earmark.errors import ModelError
from earmark.language.light import LightModel
from earmark.language.model import LanguageModel
from earmark.language.settings import BEST_MODEL, DEFAULT_MODEL, NO_MODEL, LanguageSettings
from earmark.language.whisper.cache import load_whisper
from earmark.language.whisper.weights import lacks_file
from earmark.models.preparing import Report, load_without_stalling
from earmark.speakers.second_pass.loading import SecondPass, needs_download, read_second_pass
from earmark.words.loading import is_converted, load_recogniser
from earmark.words.recogniser import Recogniser
from earmark.words.vocabulary import TOKENIZER_FILE

log = logging.getLogger(__name__)

LANGUAGE = "language"
WORDS, TRANSCRIPTS, SECOND_OPINION = OPTIONAL = "words", "transcripts", "second-opinion"
"""The models that calls can be routed without, as the daemon's status names them."""
SECOND_PASS = "second-pass"
"""Only recordings use it, so no daemon loads it for calls."""


def load_first_model(settings: EngineSettings, report: Report = log.info) -> LanguageModel:
    return CustomLanguage.chosen_in(settings.models) or _built_in(settings.language, settings.cache_folder, report)


def load_second_opinion(settings: EngineSettings, report: Report = log.info) -> LanguageModel:
    language = LanguageSettings(model=settings.language.second_opinion, provider=settings.language.provider)
    try:
        return _built_in(language, settings.cache_folder, report)
    except ModelError as error:
        cause = str(error).replace("language.model", "language.second_opinion")
        raise ModelError(f'{cause}. To do without it, set language.second_opinion = "{NO_MODEL}"') from error


def may_have_second_opinion(settings: EngineSettings) -> bool:
    """Whether any stream could ask for one. A call may bring candidates that the settings lack."""
    return settings.has_second_opinion(
        has_candidates=True, has_own_model=bool(CustomLanguage.folder_in(settings.models))
    )


def can_listen(settings: EngineSettings) -> bool:
    """Whoever chose a language model that needs no download gets none, unless they have asked for words."""
    has_whisper = settings.language.model != "light" and not CustomLanguage.folder_in(settings.models)
    lines = settings.by_line.values()
    return has_whisper or any(
        own.phrases or (own.transcript.enabled and not own.transcript.names_model) for own in lines
    )


def load_listener(settings: EngineSettings, report: Report = log.info) -> Recogniser:
    """It also transcribes, while the model for that is not loaded."""
    whisper = settings.language
    if whisper.model == "light":
        whisper = LanguageSettings(provider=whisper.provider)
    return load_recogniser(whisper, settings.cache_folder, report)


def expects_transcripts(settings: EngineSettings) -> bool:
    """Or else their model waits until a call asks for one."""
    return settings.transcript.names_model or any(own.transcript.enabled for own in settings.by_line.values())


def _listener_transcribes(settings: EngineSettings) -> bool:
    """Whoever has chosen a Whisper of their own keeps it for the text, unless they name another."""
    own, transcript = settings.language.model, settings.transcript
    is_own = own == transcript.model if transcript.names_model else own not in (DEFAULT_MODEL, "light")
    return is_own and can_listen(settings)


def _may_need_transcriber(settings: EngineSettings) -> bool:
    return (expects_transcripts(settings) or can_listen(settings)) and not _listener_transcribes(settings)


def load_transcriber(settings: EngineSettings, report: Report = log.info) -> Recogniser:
    whisper = LanguageSettings(model=settings.transcript.model, provider=settings.language.provider)
    try:
        recogniser = load_recogniser(whisper, settings.cache_folder, report)
    except ModelError as error:
        raise ModelError(str(error).replace("language.model", "transcript.model")) from error
    if settings.transcript.translate and not recogniser.can_translate:
        log.warning("transcript.translate: %s cannot translate, so only English phrases get `english`", whisper.model)
    return recogniser


def _uses_small(settings: EngineSettings) -> bool:
    return may_have_second_opinion(settings) and settings.language.second_opinion == BEST_MODEL


def _wants_second_pass(settings: EngineSettings) -> bool:
    """Unless it is set, not for whoever does without Whisper-small, or has models of their own for voices."""
    speakers = settings.speakers
    if "second_pass" in speakers.model_fields_set:
        return speakers.second_pass != NO_MODEL
    return _uses_small(settings) and not speakers.model and speakers.second_pass_folder.is_dir()


def second_pass_needs_download(settings: EngineSettings) -> bool:
    with suppress(ModelError):  # Loading it will give the cause.
        return _wants_second_pass(settings) and needs_download(settings.speakers, settings.cache_folder)
    return False


def load_second_pass(settings: EngineSettings, report: Report = log.info) -> SecondPass:
    try:
        return read_second_pass(settings.speakers, settings.cache_folder, report)
    except ModelError as error:
        raise ModelError(str(error).replace("language.model", "speakers.second_pass")) from error


def _built_in(language: LanguageSettings, cache: Path, report: Report) -> LanguageModel:
    if language.model == "light":
        return LightModel(language.adapter or LIGHT_MODEL)
    return load_whisper(language, cache, report)


class Loader(NamedTuple):
    load: Callable[[EngineSettings, Report], Any]
    is_of_use: Callable[[EngineSettings], object]
    """To any stream that a daemon with these settings could have."""
    loss: str
    gain: str
    """A format of `settings`."""


LOADERS = {
    LANGUAGE: Loader(load_first_model, lambda _: True, "no language results", "language model: {0.language.model}"),
    WORDS: Loader(load_listener, can_listen, "requests and phrases are not heard", "requests and phrases can be heard"),
    TRANSCRIPTS: Loader(
        load_transcriber,
        _may_need_transcriber,
        "transcripts are worse, or missing",
        "transcripts: {0.transcript.model}",
    ),
    SECOND_OPINION: Loader(
        load_second_opinion, may_have_second_opinion, "no second opinion", "second opinion: {0.language.second_opinion}"
    ),
    SECOND_PASS: Loader(
        load_second_pass,
        _wants_second_pass,
        "a recording's voices are told apart less well",
        "second pass: {0.speakers.second_pass}",
    ),
}


def first_models(settings: EngineSettings) -> list[str]:
    """Those that a start without candidates loads, if they are of use."""
    return [LANGUAGE, WORDS, *[TRANSCRIPTS] * expects_transcripts(settings)]


def prepare(settings: EngineSettings, names: Iterable[str], report: Report = log.info) -> None:
    """Put those of the models that are of use into the cache."""
    for name in (name for name in names if LOADERS[name].is_of_use(settings)):
        if name == WORDS and settings.language.model != "light" and lacks_file(settings.language, TOKENIZER_FILE):
            log.warning("%s: %s has no %s", LOADERS[name].loss, settings.language.model, TOKENIZER_FILE)
        else:
            LOADERS[name].load(settings, report)


class OptionalModels:
    """Those that have been loaded. Any thread may load or get one."""

    def __init__(self, settings: EngineSettings) -> None:
        self._settings = settings
        self.loaded: dict[str, Any] = {}
        """None is a model that is done without."""
        self.loads_on_demand = False
        """Or else `get` gives only what is loaded, and never waits."""
        self._locks = {name: threading.RLock() for name in LOADERS}
        self._prefetching: set[str] = set()

    def load(self, name: str, report: Report = log.info) -> Any:
        """Once. Raises `ModelError`."""
        with self._locks[name]:
            if self.loaded.get(name) is None:
                self.loaded[name] = load_without_stalling(partial(LOADERS[name].load, self._settings), report)
            return self.loaded[name]

    def load_or_warn(self, name: str) -> Any:
        """None if it is of no use, or cannot be had. It is not tried again."""
        with self._locks[name]:
            if name not in self.loaded and LOADERS[name].is_of_use(self._settings):
                try:
                    self.load(name)
                except ModelError as error:
                    log.warning("%s: %s", LOADERS[name].loss, error)
            return self.loaded.setdefault(name, None)

    def prefetch(self, name: str) -> None:
        """On a thread of its own. Until it has come, `get` gives None."""
        if name not in self._prefetching:
            self._prefetching.add(name)
            threading.Thread(target=self.load_or_warn, args=[name], name=name, daemon=True).start()

    def get(self, name: str) -> Any:
        is_awaited = self.loads_on_demand and name not in self._prefetching
        return self.load_or_warn(name) if is_awaited else self.loaded.get(name)

    def second_pass(self) -> SecondPass | None:
        """No recording waits for so large a download, or tries for one while offline."""
        is_at_hand = SECOND_PASS in self.loaded or not second_pass_needs_download(self._settings)
        return self.load_or_warn(SECOND_PASS) if is_at_hand else None

    def rereaders(self) -> list[Recogniser] | None:
        """The listener and Whisper-small, for a recording's borrowed words. No recording waits to prepare them."""
        settings, small = self._settings, LanguageSettings(model=BEST_MODEL)
        is_wanted = _uses_small(settings) and settings.transcript.model == small.model
        if not (is_wanted and is_converted(small, settings.cache_folder)):
            return None
        readers = [self.get(WORDS), self.load_or_warn(TRANSCRIPTS)]
        return readers if all(readers) else None

    def transcriber(self) -> Recogniser | None:
        """The listener stands in for it. Whoever waits for a model that they have named is told why there is none."""
        if self.loads_on_demand and TRANSCRIPTS not in self._prefetching and self._must_have_transcriber:
            self.load(TRANSCRIPTS)
        listener = self.load if self.loads_on_demand else self.loaded.get
        recogniser: Recogniser | None = self.get(TRANSCRIPTS) or listener(WORDS)
        return recogniser

    @property
    def lacks_transcriber(self) -> bool:
        return not self.loaded.get(TRANSCRIPTS) and _may_need_transcriber(self._settings)

    @property
    def _must_have_transcriber(self) -> bool:
        return self._settings.transcript.names_model and self.lacks_transcriber
