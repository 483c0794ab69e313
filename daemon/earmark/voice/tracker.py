"""Follows the people on one stream: who is talking, and what gender and age they sound."""

from dataclasses import dataclass

import numpy as np

from earmark.events import AGES, GENDERS, Results
from earmark.probability import result, softmax
from earmark.units import Floats
from earmark.voice.model import AGE, GENDER, SECONDS, VoiceCard
from earmark.voice.turns import TurnDetector

_NO_RESULTS: Results = {"gender": None, "age": None, "speaker": None}
_ENOUGH_SECONDS = 0.25
_MOST_VOICES = 32
"""Past this many, the voice heard longest ago is forgotten."""
_NEW_VOICE_ODDS = 0.7
_SAME_VOICE_AGAIN_ODDS = 0.3
"""A turn can be a false alarm."""


@dataclass(frozen=True, slots=True)
class SpeakerChange:
    position: int
    finished: str
    """Who was talking until then."""


class VoiceTracker:
    def __init__(self, card: VoiceCard) -> None:
        self._card = card
        self._turns = TurnDetector(card.speaker)
        self._voices: dict[str, Floats] = {}
        """The evidence of finished turns, the latest voice last."""
        self._voices_seen = 0
        self.results = _NO_RESULTS
        """For the person talking now."""

    @property
    def speaker(self) -> str:
        identity = self.results["speaker"]
        return identity.top if identity else self._new_name

    @property
    def _new_name(self) -> str:
        return f"unknown-{self._voices_seen + 1}"

    def hear(self, evidence: Floats, pause_hops: int) -> SpeakerChange | None:
        """Add a hop of speech that follows so long a pause."""
        change = None
        if turn := self._turns.hear(evidence, pause_hops):
            change = SpeakerChange(turn.end, self._remember(turn.evidence))
        if self._turns.evidence[SECONDS] >= _ENOUGH_SECONDS:
            self.results = self._describe(self._turns.evidence)
        return change

    def end_turn(self) -> None:
        """Whoever speaks next is judged afresh."""
        if (turn := self._turns.cut()).evidence[SECONDS] >= _ENOUGH_SECONDS:
            self._remember(turn.evidence)
        self.results = _NO_RESULTS

    def overall(self) -> Results:
        """For the whole stream: each voice counts by its share of the speech."""
        voices = self._voices.copy()
        if self.results["speaker"]:
            voices[self.speaker] = self._with_past(self.speaker, self._turns.evidence)
        if not voices:
            return _NO_RESULTS
        evidence = np.array(list(voices.values()))
        shares = evidence[:, SECONDS] / evidence[:, SECONDS].sum()
        gender, age = self._traits(evidence)
        return {
            "gender": result(GENDERS, shares @ gender),
            "age": result(AGES, shares @ age),
            "speaker": result(list(voices), shares),
        }

    def _describe(self, turn: Floats) -> Results:
        identity = result([*self._voices, self._new_name], self._identities(turn))
        gender, age = self._traits(self._with_past(identity.top, turn))
        return {"gender": result(GENDERS, gender), "age": result(AGES, age), "speaker": identity}

    def _identities(self, turn: Floats) -> Floats:
        """The probability of each known voice, then of a new one."""
        if not self._voices:
            return np.ones(1)
        prior = np.full(len(self._voices), 1 / max(1, len(self._voices) - 1))
        prior[-1] = _SAME_VOICE_AGAIN_ODDS
        scores = self._card.speaker.same_voice(np.array(list(self._voices.values())), turn) + np.log(prior)
        return softmax(np.append(scores, np.log(_NEW_VOICE_ODDS)))

    def _traits(self, evidence: Floats) -> tuple[Floats, Floats]:
        seconds = evidence[..., SECONDS, None]
        return (
            self._card.gender.probabilities(evidence[..., GENDER], seconds),
            self._card.age.probabilities(evidence[..., AGE], seconds),
        )

    def _with_past(self, name: str, turn: Floats) -> Floats:
        return turn + self._voices.get(name, 0)

    def _remember(self, turn: Floats) -> str:
        name = [*self._voices, self._new_name][self._identities(turn).argmax()]
        self._voices_seen += name not in self._voices
        self._voices[name] = turn + self._voices.pop(name, 0)
        if len(self._voices) > _MOST_VOICES:
            del self._voices[next(iter(self._voices))]
        return name
