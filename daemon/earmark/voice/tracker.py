"""Follows the people on one stream: who is talking, and what gender and age they sound."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from earmark.events import AGES, GENDERS, Result, Results
from earmark.probability import result
from earmark.speakers.gallery import Gallery, Heard
from earmark.speakers.model import REST_HOPS, Ear
from earmark.speakers.roster import Roster
from earmark.speakers.tally import Tally
from earmark.units import Floats
from earmark.voice.cast import Cast, Identity
from earmark.voice.likeness import TRAITS, Likeness
from earmark.voice.model import AGE, GENDER, SECONDS, VoiceCard
from earmark.voice.turns import Suspicion, TurnDetector

_NO_RESULTS: Results = {"gender": None, "age": None, "speaker": None}
_ENOUGH_SECONDS = 0.25
_ALERT_HOPS, _CALM_HOPS, _SETTLED_HOPS = 2, 4, 12
"""Between reviews. A change is looked for as often, but in a settled turn at the calm pace."""
_CALM_SECONDS, _SETTLED_SECONDS = 1.5, 4
_ALERTING = 0.01
_SEARCH_HOPS = 10
"""A large gallery is searched this seldom. In between, only the nearest voiceprints are scored."""
_RECENT_VOICES = 2
_WORTH_SHOWING = 0.05
_SURELY_THAT_VOICE = 0.9
_ALWAYS_LISTED, _LEAST_LISTED = 4, 0.001
_KEEPS_LABEL_HOPS = 20
"""A label that was shown this long is not given to another voice, even if its own gets a name."""


@dataclass(frozen=True, slots=True)
class SpeakerChange:
    position: int
    finished: str
    """Who was talking until then."""


class _Account(NamedTuple):
    """One reading of what has been heard, and its probability."""

    weight: float
    identity: Identity
    turn: Heard


class VoiceTracker:
    def __init__(self, card: VoiceCard, roster: Roster) -> None:
        self._card, self._roster = card, roster
        self._ears: dict[str, Ear] = {model.id: model.new_ear() for model in roster.models(Gallery())}
        self._ears[TRAITS] = Tally()
        self._turns = TurnDetector(Likeness(roster.turn_model, card), self._ears)
        self._suspicion = Suspicion()
        self._cast = Cast(Likeness(roster.model, card))
        self._gallery = self._nearest = roster.gallery
        self._search_at = self._unnamed_hops = self._pause = 0
        self._label: str | None = None
        self.results = _NO_RESULTS
        """For the person talking now."""

    @property
    def speaker(self) -> str:
        """Whose turn it is, until a change is certain."""
        return self._label or self._cast.next_label

    def hear(self, digests: Mapping[str, Floats]) -> SpeakerChange | None:
        """Add what each model made of a hop, which is nothing unless it is speech."""
        if not digests:
            self._hear_silence()
            return None
        if digests.keys() - self._ears.keys():
            self._grow_ears()
        for key, ear in self._ears.items():
            if key in digests:
                ear.add(digests[key])
        self._turns.advance(self._pause)
        self._pause = 0
        self._unnamed_hops += self._label == self._cast.next_label
        pace = self._pace
        if self._turns.position % min(pace, _CALM_HOPS):
            return None
        change, self._suspicion = None, self._turns.suspicion()
        if self._turns.position % min(pace, self._pace):
            return None
        if self._suspicion.is_certain:
            hops = self._suspicion.hops
            change = SpeakerChange(self._turns.position - hops, self._finish_turn(hops))
        self._review()
        return change

    def interrupt(self, position: int) -> SpeakerChange | None:
        """Someone else is known to have begun then. None if that has been noticed already."""
        hops = self._turns.position - position
        if not self._turns.could_change_at(position):
            return None
        change = SpeakerChange(position, self._finish_turn(hops))
        self._review()
        return change

    def end_turn(self) -> None:
        """Whoever speaks next is judged afresh."""
        self._finish_turn(0)
        self._rest()
        self.results = _NO_RESULTS

    def conclude(self) -> Results:
        """For the whole stream: each voice counts by its share of the speech."""
        self._rest()
        if self._label:
            self._review()
        cast = self._cast_until(0)
        if not cast.voices:
            return _NO_RESULTS
        heard, labels = zip(*cast.voices, strict=True)
        traits = np.array([voice[TRAITS] for voice in heard])
        shares = traits[:, SECONDS] / traits[:, SECONDS].sum()
        gallery = self._roster.gallery.shortlist(heard)
        scores = dict(zip(gallery.names, gallery.match(heard).cosines.max(axis=0).tolist(), strict=True))
        gender, age = self._gender_and_age(traits, shares)
        return {"gender": gender, "age": age, "speaker": _listed(cast.name(heard, labels, shares, gallery), scores)}

    def names(self) -> dict[str, str]:
        """The labels whose voices have since been recognised or enrolled."""
        cast = self._cast_until(0)
        return {voice.label: cast.call(voice, self._roster.gallery) for voice in cast.voices if voice.label}

    def evidence(self, label: str | None = None) -> list[Floats]:
        """About each voice, or each that is now called so. Speech that seems to be the next speaker's is left out."""
        cast = self._cast_until(self._suspicion.hops if label and self._suspicion.probability > 0.5 else 0)
        chosen = (voice for voice in cast.voices if label in (None, cast.call(voice, self._roster.gallery)))
        return [voice.heard[self._roster.model.id] for voice in chosen]

    @property
    def _pace(self) -> int:
        """The longer a turn has gone on undoubted, the less another hop can move the results."""
        seconds = self._ears[TRAITS].turn[SECONDS]
        if not self._label or self._gallery is not self._roster.gallery:
            return 1
        if seconds < _CALM_SECONDS or self._suspicion.probability >= _ALERTING:
            return _ALERT_HOPS
        return _CALM_HOPS if seconds < _SETTLED_SECONDS else _SETTLED_HOPS

    def _grow_ears(self) -> None:
        """A voice that another model enrolled brings that model with it."""
        for model in self._roster.models(self._roster.gallery):
            self._ears.setdefault(model.id, model.new_ear())

    def _hear_silence(self) -> None:
        self._pause += 1
        if self._pause == REST_HOPS:
            self._rest()
        if self._label and (self._pause == REST_HOPS or self._gallery is not self._roster.gallery):
            self._review()

    def _review(self) -> None:
        turn = {key: ear.turn for key, ear in self._ears.items()}
        if turn[TRAITS][SECONDS] < _ENOUGH_SECONDS:
            return
        if self._gallery is not self._roster.gallery or self._turns.position >= self._search_at:
            self._search(turn)
        accounts = self._accounts(turn)
        self._label = accounts[0].identity.label
        probabilities: dict[str, float] = defaultdict(float)
        for weight, identity, _ in accounts:
            for label, share in identity.probabilities.items():
                probabilities[label] += weight * share
        # A voice's earlier turns say more about it, but only if they are surely its own.
        traits = [(who.heard if who.certainty > _SURELY_THAT_VOICE else own)[TRAITS] for _, who, own in accounts]
        gender, age = self._gender_and_age(np.array(traits), np.array([account.weight for account in accounts]))
        likeliest = max(accounts, key=lambda account: account.weight)
        has_evidence = turn[self._roster.model.id][SECONDS] > 0
        speaker = _listed(probabilities, likeliest.identity.scores) if has_evidence else None
        self.results = {"gender": gender, "age": age, "speaker": speaker}

    def _accounts(self, turn: Heard) -> list[_Account]:
        """That the turn goes on and, if it is worth the work, that another has begun."""
        doubt, hops = self._suspicion.probability, self._suspicion.hops
        if doubt < _WORTH_SHOWING:
            return [_Account(1, self._cast.identify(turn, self._nearest), turn)]
        before = {key: ear.before(hops) for key, ear in self._ears.items()}
        since = {key: ear.since(hops) for key, ear in self._ears.items()}
        earlier = self._cast.identify(before, self._nearest)
        return [
            _Account(1 - doubt, earlier, turn),
            _Account(doubt, self._cast_after(earlier).identify(since, self._nearest), since),
        ]

    def _search(self, turn: Heard) -> None:
        self._gallery = self._roster.gallery
        recent = [voice.heard for voice in self._cast.voices[-_RECENT_VOICES:]]
        self._nearest = self._gallery.shortlist([turn, *recent])
        self._search_at = self._turns.position + min(_SEARCH_HOPS, round(10 * turn[TRAITS][SECONDS]))

    def _finish_turn(self, hops_ago: int) -> str:
        turn, label = {key: ear.split(hops_ago) for key, ear in self._ears.items()}, self.speaker
        if turn[TRAITS][SECONDS] >= _ENOUGH_SECONDS:
            identity = self._cast.identify(turn, self._nearest)
            self._cast, label = self._cast_after(identity), identity.label
        self._turns.begin_turn(hops_ago)
        self._suspicion, self._label = Suspicion(), None
        self._search_at = self._unnamed_hops = 0
        return label

    def _cast_until(self, hops_ago: int) -> Cast:
        """As if the turn had ended then."""
        turn = {key: ear.before(hops_ago) for key, ear in self._ears.items()}
        if turn[TRAITS][SECONDS] < _ENOUGH_SECONDS:
            return self._cast
        return self._cast_after(self._cast.identify(turn, self._nearest))

    def _cast_after(self, identity: Identity) -> Cast:
        return self._cast.after(identity, keeps_label=self._unnamed_hops >= _KEEPS_LABEL_HOPS)

    def _rest(self) -> None:
        for ear in self._ears.values():
            ear.rest()

    def _gender_and_age(self, traits: Floats, weights: Floats) -> tuple[Result, Result]:
        seconds = traits[:, SECONDS, None]
        return (
            result(GENDERS, weights @ self._card.gender.probabilities(traits[:, GENDER], seconds)),
            result(AGES, weights @ self._card.age.probabilities(traits[:, AGE], seconds)),
        )


def _listed(probabilities: Mapping[str, float], scores: Mapping[str, float]) -> Result:
    ranked = sorted(probabilities, key=probabilities.__getitem__, reverse=True)
    labels = [
        label for rank, label in enumerate(ranked) if rank < _ALWAYS_LISTED or probabilities[label] >= _LEAST_LISTED
    ]
    kept = np.array([probabilities[label] for label in labels])
    answer = result(labels, kept / kept.sum())
    answer.scores = {label: round(scores[label], 3) for label in labels if label in scores}
    return answer
