"""Earmark's own kind of speaker model, which yields evidence with every hop."""

from collections.abc import Mapping, Sequence

import numpy as np

from earmark.speakers.model import ModelFiles, Phrase, SpeakerModel
from earmark.speakers.tally import Tally
from earmark.units import Floats


class StreamingModel(SpeakerModel[Tally]):
    def __init__(self, files: ModelFiles) -> None:
        super().__init__(files)
        sizes = {output.name: output.shape[1] for output in self._session.get_outputs()}
        self._size, self._fresh = sizes["evidence"], np.zeros(sizes["next_state"], np.float32)

    def new_ear(self) -> Tally:
        return Tally(self._size)

    def digest(self, phrases: Mapping[Phrase, Sequence[Floats]]) -> Mapping[Phrase, Sequence[Floats]]:
        """The phrases advance side by side, so that the weights are read once for all of them."""
        evidence: dict[Phrase, list[Floats]] = {phrase: [] for phrase in phrases}
        for step in range(max(map(len, phrases.values()), default=0)):
            going = [phrase for phrase, hops in phrases.items() if step < len(hops)]
            inputs = {
                "samples": np.array([phrases[phrase][step] for phrase in going]),
                "state": np.array([phrase.states.get(self.id, self._fresh) for phrase in going]),
            }
            for phrase, heard, state in zip(going, *self._session.run(("evidence", "next_state"), inputs), strict=True):
                evidence[phrase].append(heard)
                phrase.states[self.id] = state
        return evidence
