"""Following a change of language, and not imagining one."""

from collections import defaultdict
from itertools import pairwise

import numpy as np

from earmark.evaluation import lines
from earmark.evaluation.answers import speakers
from earmark.evaluation.findings import Finding
from earmark.evaluation.statistics import estimate, median, share
from earmark.evaluation.trials import LANGUAGE_SETS, Trials, need
from earmark.events import Decision, End, Turn, Update
from earmark.manifest import Clip
from earmark.units import RATE

_GREETING_SECONDS, _TALK_SECONDS = 4, 7
_FOLLOW_SECONDS = 4
_STEADY_SECONDS, _LONGEST_STEADY_SECONDS = 20, 60


def followed(trials: Trials) -> Finding:
    clips = trials.choose(trials.candidate_of, sets=LANGUAGE_SETS, seconds=_TALK_SECONDS, most=8)
    pairs = need([(a, b) for a, b in pairwise(clips) if a.language != b.language], "7 s clips in two candidates")

    def splice(pair: tuple[Clip, Clip]) -> tuple[float, bool, bool]:
        greeting, talk = trials.samples(pair[0])[: _GREETING_SECONDS * RATE], trials.samples(pair[1])
        levelled = [part * (0.05 / (part.std() + 1e-9)) for part in (greeting, talk[: 2 * _TALK_SECONDS * RATE])]
        events = list(trials.events(lines.telephone(np.concatenate(levelled))))
        later = [event for event in events if isinstance(event, Update) and event.time >= _GREETING_SECONDS]
        delay = next((u.speech_seconds - later[0].speech_seconds for u in later if _top(u) == pair[1].language), 99)
        last_decision = [event for event in events if isinstance(event, Decision)][-1]
        has_turn = any(isinstance(event, Turn) for event in events)
        return delay, has_turn and last_decision.language == pair[1].language, _is_mixed(events[-1])

    delays, announced, mixed = np.array(trials.each(splice, pairs)).T
    talkers = speakers(second for _, second in pairs)
    return Finding(
        title="A change of language",
        method=f"{_GREETING_SECONDS} s of one clip, then a clip in another language, by telephone.",
        figures={
            f"followed within {_FOLLOW_SECONDS} s of speech": share(delays <= _FOLLOW_SECONDS, talkers),
            "median delay": median(delays, talkers, " s"),
            "with a turn and a decision": share(announced, talkers),
            "ends as mixed": share(mixed, talkers),
        },
    )


def imagined(trials: Trials) -> Finding:
    by_voice: defaultdict[tuple[str, str], list[Clip]] = defaultdict(list)
    for clip in trials.choose(trials.candidate_of, sets=(*LANGUAGE_SETS, "librispeech")):
        if clip.speaker:
            by_voice[clip.speaker, clip.language].append(clip)
    talks = [
        clips for clips in by_voice.values() if sum(len(trials.samples(c)) for c in clips) > _STEADY_SECONDS * RATE
    ]

    def listen(clips: list[Clip]) -> tuple[int, float, bool]:
        samples = np.concatenate([trials.samples(clip) for clip in clips])[: _LONGEST_STEADY_SECONDS * RATE]
        events = list(trials.events(lines.telephone(samples)))
        settled = next((e.time for e in events if isinstance(e, Decision) and e.language == clips[0].language), 0)
        tops = [top for e in events if isinstance(e, Update) and e.time > settled and (top := _top(e))]
        departures = sum(before == clips[0].language != after for before, after in pairwise(tops))
        return departures, len(samples) / RATE / 60, _is_mixed(events[-1])

    departures, minutes, mixed = np.array(trials.each(listen, need(talks, "20 s from one named `speaker`"))).T
    talkers = speakers(clips[0] for clips in talks)
    return Finding(
        title="Steady speech",
        method=f"Each speaker's clips end to end, by telephone: {minutes.sum():.0f} minutes. "
        "A false change is the rolling result leaving the right language after the right decision.",
        figures={
            "false changes in 10 minutes": estimate(
                lambda w: float(10 * (w @ departures) / (w @ minutes)), talkers, ""
            ),
            "ends as mixed": share(mixed, talkers),
        },
    )


def code_switching(trials: Trials) -> Finding:
    clips = need(trials.choose(lambda clip: "+" in clip.language), "a `language` such as `ur+en`")
    ends = trials.ends(clips, lines.telephone, _LONGEST_STEADY_SECONDS)
    said = [result.top if (result := end.results["language"]) else None for end in ends]
    return Finding(
        title="Code-switching",
        method="Whole clips that are labelled with two languages, by telephone.",
        figures={
            "ends as mixed": share([end.mixed for end in ends], speakers(clips)),
            "ends as one of the two": share(
                [top in clip.language.split("+") for clip, top in zip(clips, said, strict=True)], speakers(clips)
            ),
        },
    )


def _top(update: Update) -> str | None:
    return result.top if (result := update.results["language"]) else None


def _is_mixed(last: object) -> bool:
    return isinstance(last, End) and last.mixed
