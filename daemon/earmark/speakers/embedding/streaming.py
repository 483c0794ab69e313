"""Earmark's own kind of speaker model, which yields evidence with every hop."""

from collections.abc import Mapping, Sequence

import numpy as np

from earmark.common.units import Floats
from earmark.speakers.embedding.model import ModelFiles, Phrase, SpeakerModel


class StreamingModel(SpeakerModel):
    def __init__(self, files: ModelFiles) -> None:
        super().__init__(files)
        self.size, self._fresh = self._network.outputs["evidence"][1], self._network.first_state()

    def embed(self, phrases: Mapping[Phrase, Sequence[Floats]]) -> Mapping[Phrase, Sequence[Floats]]:
        """The phrases advance side by side, so that the weights are read once for all of them."""
        evidence: dict[Phrase, list[Floats]] = {phrase: [] for phrase in phrases}
        for step in range(max(map(len, phrases.values()), default=0)):
            going = [phrase for phrase, hops in phrases.items() if step < len(hops)]
            samples = np.array([phrases[phrase][step] for phrase in going])
            before = np.array([phrase.states.get(self.id, self._fresh) for phrase in going])
            outputs = self._network.run("evidence", "next_state", samples=samples, state=before)
            for phrase, row, state in zip(going, *outputs, strict=True):
                evidence[phrase].append(row)
                phrase.states[self.id] = state
        return evidence
