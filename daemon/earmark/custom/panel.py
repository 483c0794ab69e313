"""All the users' models that follow one stream."""

from collections.abc import Sequence

from earmark.custom.follower import Follower, Original
from earmark.custom.model import CustomModel
from earmark.events import Results
from earmark.units import Floats


class Panel:
    def __init__(self, models: Sequence[CustomModel]) -> None:
        self._followers = {model.card.name: Follower(model) for model in models}
        self._for_speech = [model.card.name for model in models if model.card.listening.is_for_speech]
        self.is_empty = not models
        self.results: Results = dict.fromkeys(self._followers)
        """For what is being heard now."""

    def hear(self, hop: Floats, original: Original, is_speech: bool, *, is_new_voice: bool) -> None:
        for name, follower in self._followers.items():
            if is_new_voice and name in self._for_speech:
                follower.begin_turn()
            follower.hear(hop, original, is_speech)
        self.results = {name: follower.result for name, follower in self._followers.items()}

    def forget(self) -> None:
        for follower in self._followers.values():
            follower.forget()
        self.results = dict.fromkeys(self._followers)

    def conclude(self) -> Results:
        """For the whole stream. No audio is kept afterwards."""
        return {name: follower.conclude() for name, follower in self._followers.items()}
