"""Earmark's own kind of speaker model, which yields evidence with every hop."""

from collections.abc import Sequence

import numpy as np

from earmark.speakers.model import ModelFiles, SpeakerModel
from earmark.speakers.tally import Tally
from earmark.units import Floats


class StreamingEar(Tally):
    def __init__(self, size: int, state_size: int) -> None:
        super().__init__(size)
        self.state: Floats = np.zeros(state_size, np.float32)

    def rest(self) -> None:
        self.state = np.zeros_like(self.state)


class StreamingModel(SpeakerModel[StreamingEar]):
    def __init__(self, files: ModelFiles) -> None:
        super().__init__(files)
        self._sizes = {output.name: output.shape[1] for output in self._session.get_outputs()}

    def new_ear(self) -> StreamingEar:
        return StreamingEar(self._sizes["evidence"], self._sizes["next_state"])

    def hear(self, hops: Floats, ears: Sequence[StreamingEar]) -> None:
        inputs = {"samples": hops, "state": np.array([ear.state for ear in ears])}
        for ear, evidence, state in zip(ears, *self._session.run(("evidence", "next_state"), inputs), strict=True):
            ear.add(evidence)
            ear.state = state
