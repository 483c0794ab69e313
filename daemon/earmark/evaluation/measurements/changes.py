"""Following a change of language, and not imagining one."""

import math
import zlib
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from itertools import pairwise

import numpy as np

from earmark.common.units import RATE, Floats
from earmark.datasets.manifest import Clip
from earmark.evaluation import lines
from earmark.evaluation.answers import speakers
from earmark.evaluation.findings import Finding
from earmark.evaluation.scenes import in_a_row
from earmark.evaluation.statistics import estimate, median, share
from earmark.evaluation.trials import LANGUAGE_SETS, Trials, need
from earmark.events import Decision, End, Update
from earmark.language.candidates import are_close
from earmark.language.codes import CLOSE_GROUPS

_GREETING_SECONDS, _TALK_SECONDS, _LONGEST_TALK_SECONDS = 3, 7, 10
_FOLLOW_SECONDS, _DECISION_SECONDS, _MOST_CHANGES = 4, (4, 4.5), 2
_SURE = 0.9
_STEADY_SECONDS, _LONGEST_STEADY_SECONDS = 20, 60
_MOST_PLAIN = 30


def followed(trials: Trials) -> Finding:
    clips = trials.choose(trials.candidate_of, sets=LANGUAGE_SETS, seconds=_TALK_SECONDS, most=8)
    pairs = [(a, b) for pair in pairwise(clips) for a, b in (pair, pair[::-1]) if a.language != b.language]
    need(pairs, "7 s clips in two candidates")

    cases = [([a], [b]) for a, b in pairs]
    method = f"{_GREETING_SECONDS} s of one clip, up to 0.5 s of pause, and 7–10 s in another language."
    return after_a_change(trials, cases, _GREETING_SECONDS, "A change of language", method)


def followed_late(trials: Trials) -> Finding:
    clips = trials.choose(trials.candidate_of, sets=LANGUAGE_SETS, seconds=_TALK_SECONDS, most=8)
    cases = [
        (talk, [others[(_MOST_CHANGES * number + n) % len(others)]])
        for number, talk in enumerate(_talks(trials))
        if (others := [clip for clip in clips if clip.language != talk[0].language])
        for n in range(_MOST_CHANGES)
    ]
    method = f"{_STEADY_SECONDS} s of one speaker, up to 0.5 s of pause, and 7–10 s of another in another language."
    return after_a_change(trials, need(cases, "7 s clips in two candidates"), _STEADY_SECONDS, "A late change", method)


def after_a_change(
    trials: Trials, cases: Sequence[tuple[list[Clip], list[Clip]]], seconds: float, title: str, method: str
) -> Finding:
    """Each case is the clips before the change, of which so many seconds are heard, and those after it."""

    def splice(case: tuple[list[Clip], list[Clip]]) -> tuple[float, float, bool, bool]:
        before, after = (np.concatenate([*map(trials.samples, clips)]) for clips in case)
        before, language = before[: round(seconds * RATE)], case[1][0].language
        pause = zlib.crc32(case[0][0].path.name.encode()) % 6 / 10
        events = [*trials.events(lines.telephone(in_a_row([before, after[: _LONGEST_TALK_SECONDS * RATE]], pause)))]
        later = [event for event in events if isinstance(event, Update) and event.time >= len(before) / RATE + pause]
        delay = next((u.speech_seconds - later[0].speech_seconds for u in later if _top(u) == language), 99)
        decisions = [event for event in events if isinstance(event, Decision)]
        told = next((d.time - later[0].time for d in decisions if d.language == language), 99)
        return delay, told, decisions[-1].language == language, _is_mixed(events[-1])

    delays, told, stays, mixed = np.array(trials.each(splice, cases)).T
    talkers = speakers(after[0] for _, after in cases)
    if len({*talkers}) == 1:  # With one voice, the interval can only be of her sentences.
        talkers = [after[0].path.name for _, after in cases]
    return Finding(
        title=title,
        method=method,
        figures={
            f"followed within {_FOLLOW_SECONDS} s of speech": share(delays <= _FOLLOW_SECONDS, talkers),
            "median delay": median(delays, talkers, " s"),
            **{f"a decision within {s} s": share(told.round(1) <= s, talkers) for s in _DECISION_SECONDS},
            "a decision at all": share(stays, talkers),
            "ends as mixed": share(mixed, talkers),
        },
    )


def imagined(trials: Trials) -> Finding:
    def listen(clips: list[Clip]) -> tuple[int, int, float, bool, int, int]:
        audio = _end_to_end(trials, clips)
        events = list(trials.events(audio))
        decisions = [event for event in events if isinstance(event, Decision)]
        settled = next((decision.time for decision in decisions if decision.language == clips[0].language), math.inf)
        tops = [top for e in events if isinstance(e, Update) and e.time > settled and (top := _top(e))]
        departures = sum(before == clips[0].language != after for before, after in pairwise(tops))
        changes = sum(d.reason == "changed" and d.language != clips[0].language for d in decisions)
        results = (result for e in events if isinstance(e, Update) and (result := e.results["language"]))
        sure = [result.top for result in results if result.probs[result.top] >= _SURE]
        wrong = len(sure) - sure.count(clips[0].language)
        return departures, changes, len(audio.samples) / audio.rate / 60, _is_mixed(events[-1]), len(sure), wrong

    talks = _talks(trials)
    departures, changes, minutes, mixed, sure, wrong = np.array(trials.each(listen, talks)).T
    talkers = speakers(clips[0] for clips in talks)
    return Finding(
        title="Steady speech",
        method=f"Each speaker's clips end to end, by telephone: {minutes.sum():.0f} minutes. "
        "A false change is the rolling result leaving the right language after the right decision.",
        figures={
            f"{name} in 10 minutes": estimate(partial(_in_ten_minutes, counts, minutes), talkers, "")
            for name, counts in (("false changes", departures), ("false `changed`", changes))
        }
        | {
            f"updates of {_SURE} or more that are wrong": estimate(lambda w: w @ wrong / max(w @ sure, 1), talkers),
            "ends as mixed": share(mixed, talkers),
        },
    )


def guessed(trials: Trials) -> Finding:
    def shares(clips: list[Clip]) -> tuple[float, float]:
        *_, end = trials.events(_end_to_end(trials, clips), candidates=())
        assert isinstance(end, End)
        lengths = np.array([segment.end - segment.start for segment in end.segments])
        unknown = np.array([segment.language is None for segment in end.segments])
        right = np.array([are_close(segment.language or "", clips[0].language) for segment in end.segments])
        return (lengths @ ~(right | unknown), lengths @ unknown) / lengths.sum() if end.segments else (0, 1)

    talks = _talks(trials)
    wrong, unknown = np.array(trials.each(shares, talks)).T
    talkers = speakers(clips[0] for clips in talks)
    return Finding(
        title="The segments' languages",
        method="Each speaker's clips end to end, by telephone, with no candidates. Shares of the segments' time.",
        figures={"a wrong language": share(wrong, talkers), "no language": share(unknown, talkers)},
    )


def code_switching(trials: Trials, *, as_recordings: bool = False) -> Finding:
    play = trials.recordings if as_recordings else trials.ends
    clips = need(trials.choose(lambda clip: "+" in clip.language), "a `language` such as `ur+en`")
    ends = play(clips, lines.telephone, _LONGEST_STEADY_SECONDS)
    said = [result.top if (result := end.results["language"]) else None for end in ends]
    codes = {code for clip in clips for code in clip.language.split("+")}
    codes |= {code for group in CLOSE_GROUPS if codes & {*group} for code in group}
    plain = trials.choose(lambda clip: clip.language in codes and (clip.language, clip.set), most=_MOST_PLAIN)
    marked = dict(zip(plain, play(plain, lines.telephone, _LONGEST_STEADY_SECONDS), strict=True))
    controls = {
        f"{code} alone: ends as mixed": share([marked[clip].mixed for clip in own], speakers(own))
        for code in sorted(codes)
        if (own := [clip for clip in plain if clip.language == code])
    }
    return Finding(
        title="Code-switching" + ": as recordings" * as_recordings,
        method="Whole clips that are labelled with two languages, and some with only one of those, by telephone.",
        figures={
            "ends as mixed": share([end.mixed for end in ends], speakers(clips)),
            "ends as one of the two": share(
                [top in clip.language.split("+") for clip, top in zip(clips, said, strict=True)], speakers(clips)
            ),
            **controls,
        },
    )


def _talks(trials: Trials) -> Sequence[list[Clip]]:
    by_voice: defaultdict[tuple[str, str], list[Clip]] = defaultdict(list)
    for clip in trials.choose(trials.candidate_of, sets=(*LANGUAGE_SETS, "librispeech")):
        if clip.speaker:
            by_voice[clip.speaker, clip.language].append(clip)
    talks = [clips for clips in by_voice.values() if sum(map(trials.length, clips)) > _STEADY_SECONDS]
    return need(talks, f"{_STEADY_SECONDS} s from one named `speaker`")


def _end_to_end(trials: Trials, clips: Sequence[Clip]) -> lines.Audio:
    return lines.telephone(np.concatenate([trials.samples(clip) for clip in clips])[: _LONGEST_STEADY_SECONDS * RATE])


def _in_ten_minutes(counts: Floats, minutes: Floats, weights: Floats) -> float:
    return float(10 * (weights @ counts) / (weights @ minutes))


def _top(update: Update) -> str | None:
    return result.top if (result := update.results["language"]) else None


def _is_mixed(last: object) -> bool:
    return isinstance(last, End) and last.mixed
