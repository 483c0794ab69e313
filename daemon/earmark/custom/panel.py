"""All the users' models that follow one stream."""

import logging
from collections.abc import Callable, Sequence

from earmark.custom.follower import Follower, Original
from earmark.custom.model import CustomModel
from earmark.events import Result, Results
from earmark.units import Floats

log = logging.getLogger(__name__)


class Panel:
    def __init__(self, models: Sequence[CustomModel]) -> None:
        self._followers = {model.card.name: Follower(model) for model in models}
        self._for_speech = [model.card.name for model in models if model.card.listening.is_for_speech]
        self.is_empty = not models
        self.results: Results = dict.fromkeys(self._followers)
        """For what is being heard now."""
        self.failures: list[str] = []

    def hear(self, hop: Floats, original: Original, is_speech: bool, *, is_new_voice: bool) -> None:
        def hear(name: str, follower: Follower) -> Result | None:
            if is_new_voice and name in self._for_speech:
                follower.begin_turn()
            follower.hear(hop, original, is_speech)
            return follower.result

        self.results = self._each(hear)

    def forget(self) -> None:
        self.results = self._each(lambda _, follower: follower.forget())

    def conclude(self) -> Results:
        """For the whole stream. No audio is kept afterwards."""
        return self._each(lambda _, follower: follower.conclude())

    def _each(self, ask: Callable[[str, Follower], Result | None]) -> Results:
        """A model that fails leaves this stream, and takes nothing else with it."""
        results: Results = dict.fromkeys(self.results)
        for name, follower in list(self._followers.items()):
            try:
                results[name] = ask(name, follower)
            except Exception as error:
                log.exception("the model %s failed", name)
                self.failures.append(f"the model {name} failed, and has no more results here: {error}")
                del self._followers[name]
        return results
