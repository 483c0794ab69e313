"""The language of one party, as the forward filter of a hidden Markov model whose steps are the schedule's spans."""

import math

import numpy as np

from earmark.common.units import HOPS_PER_SECOND, Floats
from earmark.events import Guess, Result
from earmark.language.candidates import Candidates, normalised
from earmark.language.codes import CODES
from earmark.language.model import Scores
from earmark.models.calibration import softmax
from earmark.policy.card import PolicyCard
from earmark.policy.schedule import Tier, Window

SURE = 0.95
"""The probability at which a run has its language, and another language ends it."""
_COARSE_TRUST = 0.85
"""Coarse windows of one voice err together, so no number of them gives another language 0.9, at which programs act."""
_SHORTER_WEIGHT = 0.25
"""Of a span's earlier windows. On a bad line the scores jump with each length, and averaging steadies them."""


class Posterior:
    def __init__(
        self, candidates: Candidates, card: PolicyCard, prior: Floats | None = None, *, is_known: bool = False
    ) -> None:
        """If the voice `is_known`, its `prior` has had the allowance for strangers already."""
        self._candidates, self._card = candidates, card
        self.belief = self._prior = self._confirmed = candidates.prior if prior is None else prior
        self.window: Window | None = None
        """The latest that was scored. Until then, there is no `result`, `guess` or `language`."""
        self.language: str | None = None
        self.confidence, self.is_sure = 0.0, False
        self.is_borne_out = True
        """Whether the span sounds like the language that was expected of it."""
        self._scores: dict[bool, Floats] = {}
        """The span's, by whether they are the second model's."""
        self._open_scores: Floats = np.zeros(len(CODES))
        self._leads, self._spans = np.zeros_like(candidates.prior), np.zeros_like(candidates.prior)
        """For each label: the first model's summed lead over all other languages, and the spans that had it."""
        self._odds = self._odds_with(card.fusion.english, card.fusion.later_other if is_known else card.fusion.other)

    def observe(self, window: Window, scores: Scores) -> None:
        phrase_stay, fusion = self._card.thresholds.phrase_stay, self._card.fusion
        if self.window and window.start != self.window.start:
            stay = math.exp(-(window.end - self.window.end) / (scores.hmm.run_seconds * HOPS_PER_SECOND))
            self._prior = self._candidates.predicted(self.belief, phrase_stay if window.starts_a_phrase else stay)
            self._finish_span()
        is_second = window.tier is Tier.SECOND
        is_longer = is_second in self._scores and self.window is not None and self.window.tier is not Tier.COARSE
        shorter = self._scores[is_second] if is_longer else scores.languages
        self._scores[is_second] = scores.languages + _SHORTER_WEIGHT * (shorter - scores.languages)
        fused = scores.languages
        if len(self._scores) > 1:
            fused = fusion.first * self._scores[False] + fusion.second * self._scores[True]
        self.window, self._open_scores = window, scores.hmm.open_scale * fused
        likelihoods = self._candidates.likelihoods(
            self._open_scores if self._candidates.is_open else fused, fusion.power
        )
        self.belief = normalised(self._prior * self._odds * likelihoods)
        if window.tier is Tier.COARSE:
            self.belief = _COARSE_TRUST * self.belief + (1 - _COARSE_TRUST) * self._confirmed
        else:
            self._confirmed = self._candidates.predicted(self.belief, phrase_stay)
        labels = self._candidates.labels
        self.language, self.confidence = labels[self.belief.argmax()], round(float(self.belief.max()), 4)
        self.is_sure = self.confidence >= SURE and window.tier is not Tier.COARSE
        expected = self._candidates.close_to(labels[self._prior.argmax()])
        self.is_borne_out = bool(
            self.belief[expected].sum() >= self._card.thresholds.doubt * self._prior[expected].sum()
        )

    def _finish_span(self) -> None:
        """The voice has a random effect on the scores of its checks, which is shrunk towards that of a usual voice.

        Whoever has sounded very English so far does not merely have an accent when a phrase sounds half Spanish. And
        one who never sounded clearly Urdu has not changed language when a phrase does not.
        """
        if False in self._scores:
            # Close languages share the effect, or it would tip the balance between them.
            close = self._candidates.close_to(top := self._candidates.labels[self.belief.argmax()])
            self._leads[close] += self.belief[close].sum() * self._candidates.lead(self._scores[False], top)
            self._spans[close] += self.belief[close].sum()
        self._scores, fusion, thresholds = {}, self._card.fusion, self._card.thresholds
        effects = thresholds.voice_effect * (thresholds.usual_lead * self._spans - self._leads) / (1 + self._spans)
        # One voice's windows err together, so the allowance must not add up for a voice that is taken for a stranger.
        self._odds = self._odds_with(fusion.later_english, fusion.later_other * (1 - self._prior[-1]), effects)

    def _odds_with(self, english: float, other: float, effects: Floats | float = 0) -> Floats:
        log_odds = np.zeros_like(self._prior) + effects
        if not self._candidates.is_open:
            log_odds += english * (np.array(self._candidates.labels) == "en")
            log_odds[-1] = other
        return np.exp(log_odds)

    def probability(self, label: str) -> float:
        """Of it and those close to it."""
        return float(self.belief[self._candidates.close_to(label)].sum())

    @property
    def result(self) -> Result | None:
        return self._candidates.result(self.belief) if self.window else None

    @property
    def guess(self) -> Guess | None:
        if not self.window:
            return None
        each = softmax(self._open_scores.astype(float))
        return Guess(language=CODES[each.argmax()], probability=round(each.max(), 4))
