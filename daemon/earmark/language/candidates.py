"""Reads Whisper's scores as probabilities of the languages that a stream expects."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from earmark.common.units import Floats
from earmark.events import OTHER, Result
from earmark.language.codes import CLOSE_GROUPS, CODES
from earmark.models.calibration import result

_OTHER_PRIOR = 0.2
"""High enough that a caller in another language is not forced into a candidate. `priors` can change it."""
_LEAST_OF_PRIOR = 0.02
"""However unexpected a language is, enough speech must be able to prove it."""
_REMEMBERED_SHARE = 0.5
"""Of the prior. Families share telephones, so a remembered language may do no more than halve the others' chances."""
_LEADING = 5
_MOST_LEAD = 20
"""A model that knows only one language would give it an endless lead."""
UNSUPPORTED = -1e4
"""The score of a language that the model does not know."""


class Candidates:
    """Distributions here are over `labels`: the candidates and `other`, or without candidates, every language."""

    def __init__(
        self, languages: Sequence[str], priors: Mapping[str, float] = {}, remembered: str | None = None
    ) -> None:
        """`priors` are the expected shares of some labels. The other labels divide what is left."""
        self.languages, self.is_open = tuple(languages), not languages
        self.labels = CODES if self.is_open else (*languages, OTHER)
        label_of = {code: code for code in languages or CODES}
        for group in CLOSE_GROUPS:
            # The only candidate in a group gets the evidence for all of it.
            if len(chosen := set(group) & set(languages)) == 1:
                label_of |= dict.fromkeys(group, *chosen)
        self._label_index = np.array([self.labels.index(label_of.get(code, OTHER)) for code in CODES])
        self._others = np.flatnonzero([code not in label_of for code in CODES])

        self.prior: Floats = np.full(len(self.labels), 1 / len(self.labels))
        if not self.is_open:
            self.prior = np.append(np.full(len(languages), (1 - _OTHER_PRIOR) / len(languages)), _OTHER_PRIOR)
        given = np.array([priors.get(label, np.nan) for label in self.labels])
        free = np.isnan(given)
        if free.any():
            given[free] = self.prior[free] / self.prior[free].sum() * max(0, 1 - given[~free].sum())
        given = np.maximum(given, _LEAST_OF_PRIOR * self.prior)
        self.prior, self.remembered = given / given.sum(), remembered
        if remembered:
            self.prior *= 1 - _REMEMBERED_SHARE
            self.prior[self.labels.index(self.label_of(remembered))] += _REMEMBERED_SHARE

    def label_of(self, language: str) -> str:
        """The label that gets the evidence for it."""
        return self.labels[self._label_index[CODES.index(language)]] if language in CODES else OTHER

    def posterior(self, log_likelihoods: Floats, prior: Floats) -> Floats:
        """From a score for each of `CODES`."""
        return normalised(self.likelihoods(log_likelihoods) * prior)

    def likelihoods(self, scores: Floats, power: float = 1) -> Floats:
        """For each label, up to a factor. That of `other` is a power mean of the remaining languages'."""
        each = np.exp(scores.astype(float) - scores.max())
        by_label = np.bincount(self._label_index, each, len(self.labels)).astype(float)
        if not self.is_open:
            count = max(1, np.count_nonzero(scores[self._others] > UNSUPPORTED / 2))
            by_label[-1] = ((each[self._others] ** power).sum() / count) ** (1 / power)
        return by_label

    def predicted(self, belief: Floats, stay: float) -> Floats:
        """For speech that keeps the language with that probability, and otherwise draws it afresh."""
        return stay * belief + (1 - stay) * self.prior

    def close_to(self, label: str) -> list[int]:
        """The indices of that label and of those close to it."""
        return [self.labels.index(one) for one in _group_of(label) if one in self.labels]

    def lead(self, scores: Floats, label: str) -> float:
        """The log-odds of that label, and of those close to it, against all other languages together."""
        is_own = (self._label_index[:, None] == self.close_to(label)).any(axis=1)
        lead = np.logaddexp.reduce(scores[is_own]) - np.logaddexp.reduce(scores[~is_own])
        return min(max(float(lead), -_MOST_LEAD), _MOST_LEAD)

    def likeliest(self, probabilities: Floats) -> list[str]:
        """The candidates, the likeliest first."""
        return [self.labels[index] for index in np.argsort(-probabilities[:-1], kind="stable")]

    def beyond(self, known: Iterable[str]) -> list[str]:
        """The candidates that a model of these languages has no evidence for."""
        reached = {self._label_index[CODES.index(code)] for code in known}
        return [] if self.is_open else [code for index, code in enumerate(self.labels[:-1]) if index not in reached]

    def result(self, probabilities: Floats) -> Result:
        if not self.is_open:
            return result(self.labels, probabilities)
        order = np.argsort(-probabilities, kind="stable")
        remainders = np.maximum(1 - np.cumsum(probabilities[order]), 0)
        # List enough languages that the remainder never outranks the best of them.
        count = max(_LEADING, int(np.argmax(remainders < probabilities[order[0]])) + 1)
        labels = [*(self.labels[index] for index in order[:count]), OTHER]
        return result(labels, np.append(probabilities[order[:count]], remainders[count - 1]))


def normalised(weights: Floats) -> Floats:
    return weights / float(weights.sum())


def with_cantonese(scores: Floats, log_odds: float | None = None) -> Floats:
    """From a score for each of `TOKEN_CODES` to one for each of `CODES`, given Cantonese's odds against Mandarin."""
    if log_odds is None:
        return np.append(scores, np.float32(UNSUPPORTED))
    chinese = CODES.index("zh")
    whole = np.append(scores, scores[chinese])
    whole[[chinese, -1]] -= np.logaddexp(0, [log_odds, -log_odds])
    return whole


def supported_languages(scores: Floats) -> list[str]:
    return [code for code, score in zip(CODES, scores, strict=True) if score > UNSUPPORTED / 2]


def are_close(one: str, other: str) -> bool:
    return other in _group_of(one)


def _group_of(code: str) -> Sequence[str]:
    return next((group for group in CLOSE_GROUPS if code in group), (code,))
