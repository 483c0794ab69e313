"""Makes a voiceprint from recordings, or from a voice on a stream, unless it would be a bad one."""

from collections.abc import Iterable, Sequence

import numpy as np

from earmark.audio.files import Recording
from earmark.engine import Engine, StreamSpec
from earmark.errors import AudioError, SpeakerError
from earmark.events import Event
from earmark.speakers.comparison import SECONDS, Comparison, Profile
from earmark.speakers.roster import Roster
from earmark.speakers.store import Voiceprint
from earmark.units import Floats

FEWEST_SECONDS = 3
LONGEST_MINUTES = 10

_NOTABLE_SECONDS, _NOTABLE_SHARE = 1.5, 0.1
"""Less than either is a cough or an aside, and not another speaker."""
_SURELY_ANOTHER = -3.0
"""A log-likelihood ratio."""


def catch_up(engine: Engine) -> list[Event]:
    """Have an engine hear all that it was fed, with no language model."""
    while (look := engine.next_look()) or engine.step():
        if look:
            engine.finish(look, None)
    return engine.take_events()


def hear_recordings(recordings: Iterable[Recording], engine: Engine) -> Floats:
    """The evidence about the one voice in all of them, each heard as a stream would be."""
    samples = []
    for recording in recordings:
        try:
            stream = engine.open(StreamSpec("sample", recording.rate, "file"))
        except AudioError as error:
            raise AudioError(f"{recording.name}: {error}") from error
        for piece in _limited(recording):
            stream.feed(piece)
            catch_up(engine)
        recording.log_notices()
        stream.close()
        catch_up(engine)
        samples.append((recording.name, stream.voices.evidence()))
    return one_voice(samples, engine.roster)


def one_voice(samples: Sequence[tuple[str, Sequence[Floats]]], roster: Roster) -> Floats:
    """Adds up the voices that were heard in some named recordings, unless they are several people's."""
    for name, voices in samples:
        if _outsider(voices, roster.model.card.within_stream) is not None:
            raise SpeakerError(f"{name}: holds several voices; use a recording of one person alone", "unfit")
    evidence = [sum(voices, roster.model.new_ear().turn) for _, voices in samples]
    if (odd := _outsider(evidence, roster.model.card.comparison)) is not None:
        raise SpeakerError(f"{samples[odd][0]}: sounds like another person than the other recordings", "unfit")
    return np.sum(evidence, axis=0)


def enrol(roster: Roster, name: str, evidence: Floats, *, replace: bool = False) -> Voiceprint:
    """Adds to the voiceprint of that name, unless it is to be replaced or another model made it."""
    if (seconds := round(evidence[SECONDS], 1)) < FEWEST_SECONDS:
        raise SpeakerError(f"too little speech: {seconds:g} s was heard, and {FEWEST_SECONDS} s is needed", "unfit")
    with roster.store.writing() as contents:
        old = contents.find(name)
        if old and not replace and old.model == roster.model.id:
            if _differ(old.evidence, evidence, roster.model.card.comparison):
                advice = "choose another name, or replace that voice"
                raise SpeakerError(f"{old.name!r} is enrolled already and sounds like someone else; {advice}", "taken")
            evidence = evidence + old.evidence
        contents.put(name, roster.model.files, evidence)
        return contents.voiceprint(name)


def _limited(recording: Recording) -> Iterable[Floats]:
    samples = 0
    for piece in recording:
        samples += len(piece)
        if max(recording.seconds, samples / recording.rate) > 60 * LONGEST_MINUTES:
            raise AudioError(f"{recording.name}: is longer than {LONGEST_MINUTES} minutes; half a minute is plenty")
        yield piece


def _outsider(parts: Sequence[Floats], comparison: Comparison) -> int | None:
    """The shortest notable part that is surely not the voice of the rest."""
    total = np.sum(parts, axis=0)
    for index in sorted(range(len(parts)), key=lambda index: parts[index][SECONDS]):
        part, rest = parts[index], total - parts[index]
        is_notable = min(part[SECONDS], rest[SECONDS]) >= max(_NOTABLE_SECONDS, _NOTABLE_SHARE * total[SECONDS])
        if is_notable and _differ(part, rest, comparison):
            return index
    return None


def _differ(one: Floats, other: Floats, comparison: Comparison) -> bool:
    return bool(comparison.same_voice(Profile.of(one), Profile.of(other)) < _SURELY_ANOTHER)
