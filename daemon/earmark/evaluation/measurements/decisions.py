"""What a router is told first."""

from collections.abc import Sequence

from earmark.evaluation import lines
from earmark.evaluation.answers import NO_ANSWER, Answer, accuracy, details, speakers
from earmark.evaluation.findings import Finding
from earmark.evaluation.statistics import median, share
from earmark.evaluation.trials import LANGUAGE_SETS, Trials, need
from earmark.events import OTHER, Decision
from earmark.language.candidates import are_close
from earmark.manifest import Clip

_CALL_SECONDS = 4.5


def of_callers(trials: Trials) -> Finding:
    clips = trials.choose(trials.candidate_of, sets=LANGUAGE_SETS, seconds=_CALL_SECONDS)
    decisions = _first_decisions(trials, need(clips, f"clips of over {_CALL_SECONDS} s in a candidate language"))
    answers = [
        Answer(c, c.language, d.language or NO_ANSWER, d.confidence) for c, d in zip(clips, decisions, strict=True)
    ]
    misrouted = [answer.said in trials.candidates and not answer.is_right for answer in answers]
    return Finding(
        title="Decisions",
        method=f"The first decision on clips with over {_CALL_SECONDS} s from their onset, by telephone.",
        figures={
            "right": accuracy(answers),
            "a wrong candidate": share(misrouted, speakers(clips), [clip.language for clip in clips]),
            "median speech": median([decision.speech_seconds for decision in decisions], speakers(clips), " s"),
        },
        details=details("First decisions", answers),
    )


def of_strangers(trials: Trials) -> Finding:
    def foreign_language(clip: Clip) -> str | None:
        parts = clip.language.split("+")
        return None if any(are_close(part, code) for part in parts for code in trials.candidates) else clip.language

    clips = trials.choose(foreign_language, sets=LANGUAGE_SETS, seconds=_CALL_SECONDS, most=2)
    decisions = _first_decisions(trials, need(clips, "speech in a language that is not a candidate"))
    return Finding(
        title="Callers in no candidate language",
        method="The first decision on up to two clips of each other language, by telephone. "
        "Languages that count as a candidate, as Hindi does for Urdu, are left out.",
        figures={
            "forced into a candidate": share([d.language in trials.candidates for d in decisions], speakers(clips)),
            "called other": share([decision.language == OTHER for decision in decisions], speakers(clips)),
        },
    )


def of_sounds(trials: Trials) -> Finding:
    clips = need(trials.choose(lambda clip: not clip.is_speech and clip.label), "a `label` with no `language`")
    decisions = _first_decisions(trials, clips)
    return Finding(
        title="Sounds that are not speech",
        method="Whole clips by telephone. Any first decision but null is a fault.",
        figures={"given a language": share([d.language is not None for d in decisions], speakers(clips))},
    )


def _first_decisions(trials: Trials, clips: Sequence[Clip]) -> list[Decision]:
    def first(clip: Clip) -> Decision:
        return next(e for e in trials.events(trials.audio(clip, lines.telephone)) if isinstance(e, Decision))

    return trials.each(first, clips)
