"""The floors lie a little under the figures in docs/accuracy.md."""

from pathlib import Path

import pytest

from earmark import Settings
from earmark.evaluation.measurements import MEASUREMENTS
from earmark.evaluation.trials import Trials
from earmark_training.debian import _prompts
from tests.support.calls import RATE, case, decisions
from tests.support.daemon import run
from tests.support.needs import need


def test_word_error_on_asterisks_prompts():
    clips = [clip for clip in _prompts(Path("/usr/share")) if clip.language in ("en", "es")]
    need(len({clip.language for clip in clips}) == 2, "the prompts' texts (Debian: asterisk-core-sounds-en and -es)")
    figures = MEASUREMENTS["transcripts"](Trials(clips, Settings(), most=6)).figures
    assert (figures["telephone, en"].value <= 0.08, 0 < figures["telephone, es"].value <= 0.3) == (True, True)


def test_urdu_with_english_words_is_mixed(corpus):
    clips = [clip for clip in corpus if clip.set in ("urdu-english", "urdu-talkshows")]
    figures = MEASUREMENTS["mixed"](Trials(clips, Settings(), most=15)).figures
    assert figures["ends as mixed"].value >= 0.25
    assert figures["ur alone: ends as mixed"].value <= 0.07


@pytest.mark.parametrize(("name", "first"), [("spanish-please", ("es", "asked")), ("no-spanish", ("en", "confident"))])
def test_the_sample_requests(classifier, name, first):
    events = classifier.stream_events([case(name)], rate=RATE, languages="en,ur,ar,de,it,ko,es,fr,hi,zh")
    assert [(one.language, one.reason) for one in decisions(events)] == [first]


@pytest.mark.parametrize(("name", "start"), [("song", 15.5), ("hold-music", 17.3), ("ringback", 16.5)])
def test_music_and_ringing_get_no_text(classifier, name, start):
    events = classifier.stream_events([case(name)], rate=RATE, transcribe=True)
    assert min(event.start for event in events if event.type == "transcript") == pytest.approx(start, abs=0.4)


def test_the_command_writes_one_recordings_subtitles(classifier, tmp_path):
    path = "/usr/share/asterisk/sounds/en_US_f_Allison/conf-onlyperson.wav"
    need(Path(path).exists(), "telephone prompts (Debian: asterisk-core-sounds-en-wav)")
    status, output, _ = run("classify", path, "--srt", cwd=tmp_path)
    assert (status, output.splitlines()[2]) == (0, "You are currently the only person in this")
    assert "one recording" in run("classify", path, path, "--vtt", cwd=tmp_path)[2]
