"""What a caller hears until their call is decided: the greeting, perhaps a second question, and then the menu."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from itertools import repeat
from pathlib import Path
from typing import TypeAlias

import numpy as np

from earmark.common.units import RATE, Floats
from earmark.engine.settings import EngineSettings
from earmark.engine.stream import StreamSpec
from earmark.events import OTHER, UNSURE, Event, Status, Update
from earmark.language.codes import NAMES
from earmark.routing.attendant_settings import AttendantSettings
from earmark.vad.prompts import Prompts

FRAME_SECONDS = 0.02
Frames: TypeAlias = Iterator[Floats | None]
"""None is silence."""

_MENU_ROUNDS = 2
_GAP_FRAMES, _PAUSE_FRAMES = 15, 50
_TALKING_ABOVE = 0.5
_LONGEST_WAITS = 3
"""Times `wait_seconds`, for a caller who goes on talking, or a television."""


def attended(spec: StreamSpec, settings: EngineSettings, prompts: Prompts | None) -> StreamSpec:
    """If the call's own settings have an attendant. The timeouts then run from the end of the greeting."""
    if not (prompts and (attendant := settings.attendant).recordings):
        return spec
    place = prompts.places[attendant.greeting] if attendant.greeting else slice(0, 0)
    greeting, own = (place.stop - place.start) / RATE, settings.decision
    silence = min(own.no_speech_seconds, attendant.wait_seconds)
    timeouts = {"no_speech_seconds": greeting + silence, "deadline_seconds": greeting + own.deadline_seconds}
    return replace(spec, is_attended=True, ends_at_decision=True, decision={**spec.decision, **timeouts})


class Attendant:
    """Give it the call's events, and take its `frames` in real time. When they run out, it has given up."""

    def __init__(
        self, settings: AttendantSettings, candidates: Collection[str], recording: Callable[[Path], Floats], rate: int
    ) -> None:
        self._settings, self._recording, self._frame_samples = settings, recording, round(FRAME_SECONDS * rate)
        self._offered = [code for code in settings.menu if not candidates or code in (*candidates, OTHER)]
        self._probabilities: dict[str, float] = {}
        self._is_unsure, self._quiet_frames = False, 0
        self._wait_frames = round(settings.wait_seconds / FRAME_SECONDS)
        self.on_step: Callable[[str], None] = lambda step: None
        """It is told of each recording, or round of the menu, that begins."""

    def notice(self, event: Event) -> None:
        if isinstance(event, Update):
            self._quiet_frames *= event.speech <= _TALKING_ABOVE
            if language := event.results["language"]:
                self._probabilities = language.probs
        self._is_unsure |= isinstance(event, Status) and event.code == UNSURE

    def frames(self) -> Frames:
        for frame in self._script():
            self._quiet_frames += 1
            yield frame

    def _script(self) -> Frames:
        if self._settings.greeting:
            self.on_step("the attendant plays its greeting")
        yield from self._play(self._settings.greeting)
        if self._is_unsure:  # They talked over the question, and may yet answer it.
            yield from self._wait()
        while not self._is_unsure:
            yield None
        # Their next words may settle it, and nobody likes to be cut off.
        yield from self._wait_for_quiet(_PAUSE_FRAMES)
        if self._settings.again:
            self.on_step("the attendant asks again")
            yield from self._play(self._settings.again)
            yield from self._wait()
        for _ in range(_MENU_ROUNDS * bool(self._offered)):
            order = sorted(self._offered, key=lambda code: -self._probabilities.get(code, 0))
            self.on_step(f"the attendant plays its menu: {', '.join(NAMES.get(code, code) for code in order)}")
            for code in order:
                yield from self._play(self._settings.menu[code].prompt)
                yield from repeat(None, _GAP_FRAMES)
            yield from self._wait()

    def _play(self, path: Path | None) -> Frames:
        if path:
            samples = self._recording(path)
            yield from np.pad(samples, (0, -len(samples) % self._frame_samples)).reshape(-1, self._frame_samples)

    def _wait(self) -> Frames:
        self._quiet_frames = 0
        yield from self._wait_for_quiet(self._wait_frames)

    def _wait_for_quiet(self, frames: int) -> Frames:
        for _ in range(_LONGEST_WAITS * self._wait_frames):
            if self._quiet_frames >= frames:
                return
            yield None
