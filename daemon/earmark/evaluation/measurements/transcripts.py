"""What was said, and by whom."""

from collections.abc import Sequence
from functools import partial
from itertools import islice, pairwise

import numpy as np

from earmark.audio.files import read
from earmark.audio.simulation import TELEPHONE_RATE
from earmark.common.units import HOPS_PER_SECOND, RATE
from earmark.datasets.manifest import Clip
from earmark.evaluation import lines
from earmark.evaluation.answers import speakers
from earmark.evaluation.conversations import LEAST_SECONDS, Conversation, parties, peer_voices, spliced_conversation
from earmark.evaluation.findings import Figure, Finding
from earmark.evaluation.measurements.conversations import is_right
from earmark.evaluation.measurements.speakers import SETS
from earmark.evaluation.statistics import estimate, share
from earmark.evaluation.trials import Trials, need
from earmark.events import Transcript
from earmark.language.codes import CODES
from earmark.words.text import edit_distance, words

_DIGITS, _MOST_CONVERSATIONS = 10, 30
_BREATH_SECONDS = 0.15
_LOST = 0.6
"""A sentence is lost if the text lacks this share of its words."""


def word_error(trials: Trials) -> Finding:
    clips = need(trials.choose(lambda clip: clip.text and (clip.language or "any"), seconds=0), "a `text` column")
    figures: dict[str, Figure] = {}
    for name, line in (("telephone", lines.telephone), ("wideband", lines.wideband)):
        figures |= error_rates(name, clips, trials.each(partial(transcript, trials, line), clips))
    return Finding(
        title="Transcripts: word error",
        method="Whole recordings, each with its own language as the candidate. Case, accents and punctuation do not "
        "count, and in a script without spaces each character is a word.",
        figures=figures,
    )


def transcript(trials: Trials, line: lines.Line, clip: Clip) -> str:
    trials.used.add(clip)
    audio, languages = line(read(clip.path)), [clip.language] if clip.language in CODES else []
    events = trials.classifier.file_events(audio.samples, rate=audio.rate, languages=languages, transcribe=True)
    return " ".join(event.text for event in events if isinstance(event, Transcript))


def error_rates(name: str, clips: Sequence[Clip], texts: Sequence[str]) -> dict[str, Figure]:
    """Over all, and for each language if there are several."""
    truths = [words(clip.text) for clip in clips]
    errors, lengths = np.array([*map(edit_distance, truths, map(words, texts))]), np.array([*map(len, truths)])

    def rate(*codes: str) -> Figure:
        own = np.flatnonzero([clip.language in codes for clip in clips])
        return estimate(
            lambda weights: float(weights @ errors[own] / max(weights @ lengths[own], 1)), own.tolist(), "%"
        )

    languages = sorted({clip.language for clip in clips})
    return {name: rate(*languages)} | {f"{name}, {code}": rate(code) for code in languages if len(languages) > 1}


def of_music_and_noise(trials: Trials) -> Finding:
    clips = need(trials.choose(lambda clip: not clip.is_speech and clip.label), "a `label` without a `language`")
    texts = trials.each(partial(transcript, trials, lines.telephone), clips)
    return Finding(
        title="Transcripts: other sounds",
        method="Whole recordings without speech, by telephone.",
        figures={"given a text": share([*map(bool, texts)], speakers(clips))},
    )


def numbers(trials: Trials) -> Finding:
    clips = trials.choose(lambda clip: clip.text.isdigit() and len(clip.text) == _DIGITS, seconds=0)
    texts = trials.each(partial(transcript, trials, lines.telephone), need(clips, f"a `text` of {_DIGITS} digits"))
    is_exact = ["".join(filter(str.isdigit, text)) == clip.text for clip, text in zip(clips, texts, strict=True)]
    return Finding(
        title="Transcripts: telephone numbers",
        method="By telephone. A number counts if the text has its digits as numerals, and no others.",
        figures={"written exactly": share(is_exact, speakers(clips))},
    )


def across_a_change(trials: Trials) -> Finding:
    clips = trials.choose(lambda clip: clip.text and trials.candidate_of(clip), seconds=0)
    pairs = [pair for pair in pairwise(clips) if pair[0].language != pair[1].language]

    def lost(pair: tuple[Clip, Clip]) -> list[bool]:
        first, second = map(trials.samples, pair)
        audio = lines.telephone(np.concatenate([np.pad(first, (0, round(_BREATH_SECONDS * RATE))), second]))
        end = trials.classifier.classify(audio.samples, rate=audio.rate, languages=trials.candidates, transcribe=True)
        written = {word for segment in end.segments for word in words(segment.text or "")}
        return [bool(np.mean([word not in written for word in words(clip.text)]) >= _LOST) for clip in pair]

    outcomes = trials.each(lost, need(pairs, "a `text` in two languages"))
    return Finding(
        title="Transcripts: a change of language",
        method=f"Two sentences in different languages, {_BREATH_SECONDS} s apart, by telephone. One is lost if the "
        f"text lacks {_LOST:.0%} of its words.",
        figures={"a sentence is lost": share([*map(any, outcomes)], [*range(len(pairs))])},
    )


def by_speaker(trials: Trials) -> Finding:
    rng, clips = np.random.default_rng(2), [clip for clip in trials.clips if clip.set in SETS or not trials.is_standard]
    chosen = parties(rng, peer_voices(clips, trials.length), 2, lambda _: True)
    talks = [
        spliced_conversation(rng, own, trials.samples) for own in islice(chosen, trials.most or _MOST_CONVERSATIONS)
    ]

    def wrong_share(talk: Conversation) -> float | None:
        end = trials.classifier.classify(talk.samples, rate=TELEPHONE_RATE, transcribe=True)
        active = talk.activity(round(end.time * HOPS_PER_SECOND) + 1)
        said = [(one.speaker, (word.start + word.end) / 2) for one in end.segments for word in one.words]
        voices = [(label, active[int(time * HOPS_PER_SECOND)]) for label, time in said]
        alone = [(label, talking.argmax()) for label, talking in voices if talking.sum() == 1]
        return 1 - float(is_right(*map(np.array, zip(*alone, strict=True))).mean()) if alone else None

    shares = zip(talks, trials.each(wrong_share, talks), strict=True)
    scored = need([(talk, own) for talk, own in shares if own is not None], f"two speakers with {LEAST_SECONDS} s each")
    owners = speakers(talk.voices[0][0] for talk, _ in scored)
    return Finding(
        title="Transcripts: who said it",
        method="Spliced conversations of two peers on one telephone line. A word is of whoever talks at its middle, "
        "and does not count if both do.",
        figures={"words under the wrong speaker": share([own for _, own in scored], owners)},
    )
