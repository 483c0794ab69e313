"""The speaker models in use, and the enrolled voices as they were when last read."""

import threading
from pathlib import Path

from earmark.common.assets import SPEAKER_MODEL
from earmark.speakers.embedding.loading import named_files, open_model, own_files
from earmark.speakers.embedding.model import SpeakerModel
from earmark.speakers.embedding.streaming import StreamingModel
from earmark.speakers.gallery import Gallery
from earmark.speakers.settings import SpeakerSettings
from earmark.speakers.store import STORE_FILE, Store


class SpeakerRegistry:
    def __init__(self, settings: SpeakerSettings, folder: Path) -> None:
        """Nobody is enrolled until `refresh`."""
        self.shipped = shipped = StreamingModel(own_files(SPEAKER_MODEL, "earmark"))
        """Diarization always draws on it."""
        name, threshold = settings.model, settings.threshold
        self.model: SpeakerModel = open_model(named_files(name, threshold)) if name else shipped
        """Enrols and names."""
        self.store = Store(folder / STORE_FILE)
        self.gallery = Gallery()
        self._prior = settings.prior
        self._revision: int | None = None
        self._refreshing = threading.Lock()

    def models(self, gallery: Gallery) -> list[SpeakerModel]:
        """All that must run on a stream."""
        return list({model.id: model for model in (*gallery.models, self.shipped, self.model)}.values())

    def refresh(self) -> None:
        """Read the store again if it has changed. Streams may go on meanwhile, on other threads."""
        with self._refreshing:
            loaded = {model.id: model for model in self.models(self.gallery)}
            with self.store.reading() as contents:
                if (revision := contents.revision) == self._revision:
                    return
                prints = contents.voiceprints()
                missing = [contents.model(model) for model in contents.model_names() if model not in loaded]
            self.gallery = Gallery.of(prints, [*loaded.values(), *map(open_model, missing)], self._prior)
            self._revision = revision
