"""The speaker models in use, and the enrolled voices as they were when last read."""

import threading
from typing import Any

from earmark.assets import SPEAKER_MODEL
from earmark.settings import Settings
from earmark.speakers.gallery import Gallery
from earmark.speakers.loading import named_files, open_model, own_files
from earmark.speakers.model import SpeakerModel
from earmark.speakers.store import Store
from earmark.speakers.streaming import StreamingModel


def store_of(settings: Settings) -> Store:
    return Store(settings.data_folder / "speakers.sqlite")


class Roster:
    def __init__(self, settings: Settings) -> None:
        """Nobody is enrolled until `refresh`."""
        shipped = StreamingModel(own_files(SPEAKER_MODEL, "earmark"))
        name, threshold = settings.speakers.model, settings.speakers.threshold
        self.model: SpeakerModel[Any] = open_model(named_files(name, threshold)) if name else shipped
        """Enrols, and tells a stream's voices apart."""
        self.turn_model = self.model if isinstance(self.model, StreamingModel) else shipped
        """Finding a turn takes evidence hop by hop."""
        self.store = store_of(settings)
        self.gallery = Gallery()
        self._prior = settings.speakers.prior
        self._revision: int | None = None
        self._refreshing = threading.Lock()

    def models(self, gallery: Gallery) -> list[SpeakerModel[Any]]:
        """All that must listen to a stream."""
        return list({model.id: model for model in (*gallery.models, self.turn_model, self.model)}.values())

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
