"""Each measurement plays some trials and returns a finding."""

from collections.abc import Callable

from earmark.evaluation.findings import Finding
from earmark.evaluation.measurements import changes, decisions, language, speakers, speech, turns, voice
from earmark.evaluation.trials import Trials

MEASUREMENTS: dict[str, Callable[[Trials], Finding]] = {
    "language": language.among_candidates,
    "sentence": language.after_a_sentence,
    "all-languages": language.among_all,
    "accents": language.accented_english,
    "lines": language.on_bad_lines,
    "decisions": decisions.of_callers,
    "strangers": decisions.of_strangers,
    "sounds": decisions.of_sounds,
    "changes": changes.followed,
    "steadiness": changes.imagined,
    "mixed": changes.code_switching,
    "speech": speech.detection,
    "gender": voice.gender,
    "age": voice.age,
    "children": voice.children,
    "speakers": speakers.verification,
    "naming": speakers.naming,
    "digits": speakers.digits,
    "turns": turns.spliced,
    "one-voice": turns.imagined,
    "meetings": turns.meetings,
}
