"""All the settings that results depend on."""

from pathlib import Path

import platformdirs

from earmark.common.assets import VAD_MODEL, VOICE_MODEL
from earmark.common.settings import Folder, Paths
from earmark.language.settings import LanguageSettings
from earmark.routing.settings import RoutingSettings
from earmark.speakers.settings import SpeakerSettings
from earmark.words.settings import TranscriptSettings


class EngineSettings(RoutingSettings, frozen=True):
    models: Paths = ()
    vad_model: Folder = VAD_MODEL
    voice_model: Folder = VOICE_MODEL
    cache_dir: Folder | None = None
    data_dir: Folder | None = None
    language: LanguageSettings = LanguageSettings()
    speakers: SpeakerSettings = SpeakerSettings()
    transcript: TranscriptSettings = TranscriptSettings()

    @property
    def cache_folder(self) -> Path:
        return self.cache_dir or platformdirs.user_cache_path("earmark")

    @property
    def data_folder(self) -> Path:
        return self.data_dir or platformdirs.user_data_path("earmark")
