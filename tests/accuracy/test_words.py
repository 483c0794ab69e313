"""The floors lie a little under the figures in docs/accuracy.md."""

import re
from pathlib import Path

import pytest
from opencc import OpenCC

from earmark import Settings
from earmark.audio.files import read
from earmark.engine.engine import Engine
from earmark.engine.loaders import TRANSCRIPTS
from earmark.evaluation.measurements import MEASUREMENTS
from earmark.evaluation.trials import Trials
from earmark.words.mixing import MixingModel
from earmark.words.text import words
from earmark_training.debian import _prompts
from tests.engine.support import call, finish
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
    assert figures["ends as mixed"].value >= 0.4
    assert figures["ur alone: ends as mixed"].value <= 0.07


def test_only_a_recording_in_urdu_is_read_again_and_that_has_the_last_word(default_classifier, corpus, monkeypatch):
    def mixed(readings):
        readers.append(len(readings))
        return len(readings) == 2

    readers = []
    monkeypatch.setattr(MixingModel, "is_mixed", staticmethod(mixed))
    default_classifier._models.optional.load(TRANSCRIPTS)  # No recording downloads it.
    clips = (next(clip for clip in corpus if (clip.set, clip.language) == ("fleurs", code)) for code in ("ur", "en"))
    urdu, english = (read(clip.path)[round(clip.onset * 16_000) :][:64_000] for clip in clips)
    options = {"rate": 16_000, "languages": "en,ur"}
    assert not default_classifier.classify(english, **options).mixed
    assert not [*default_classifier.stream_events([urdu], **options)][-1].mixed
    assert readers == [1]
    assert default_classifier.classify(urdu, **options).mixed


@pytest.mark.parametrize(("name", "first"), [("spanish-please", ("es", "asked")), ("no-spanish", ("en", "confident"))])
def test_the_sample_requests(classifier, name, first):
    events = classifier.stream_events([case(name)], rate=RATE, languages="en,ur,ar,de,it,ko,es,fr,hi,zh")
    assert [(one.language, one.reason) for one in decisions(events)] == [first]


@pytest.mark.parametrize(("name", "start"), [("song", 15.5), ("hold-music", 17.3), ("ringback", 16.5)])
def test_music_and_ringing_get_no_text(classifier, name, start):
    events = classifier.stream_events([case(name)], rate=RATE, transcribe=True)
    assert min(event.start for event in events if event.type == "transcript") == pytest.approx(start, abs=0.4)


def written(classifier, name, languages="en,es,fr,de"):
    segments = classifier.classify(case(name), rate=RATE, languages=languages, transcribe=True).segments
    return [one.language for one in segments], " ".join(one.text for one in segments)


def test_both_parts_of_a_phrase_in_two_languages_are_written(default_classifier):
    languages, text = written(default_classifier, "bilingual-sentence-lost")
    assert languages == ["en", "es"]
    assert {*words("available to take your call; en este momento nadie está libre, su llamada")} <= {*words(text)}


def test_single_words_keep_their_speakers_language(default_classifier):
    languages, text = written(default_classifier, "short-answer-in-english")
    assert ({*languages}, {"dos", "seis", "gracias"} <= {*words(text)}) == ({"es"}, True)


def test_dictated_digits_are_numerals(classifier):
    assert re.sub(r"\W", "", written(classifier, "paused-digits")[1]) == "2025550143"


@pytest.mark.parametrize("name", ["hindi-wrong-script", "speech-without-text"])
def test_hindi_comes_in_devanagari(classifier, name):
    assert re.fullmatch(r"[\u0900-\u097f ,.]{40,}", written(classifier, name, "en,hi")[1])


@pytest.mark.parametrize(("chinese", "united_nations"), [(None, "联合国"), ("traditional", "聯合國")])
def test_chinese_comes_in_one_script(classifier, chinese, united_nations):
    engine = Engine(classifier._models, Settings(languages="en,zh", transcript={"enabled": True, "chinese": chinese}))
    call(engine, "a", case("chinese-mixed-script"), RATE).is_offline = True
    text = "".join(one.text for one in finish(engine)[-1].segments)
    assert (united_nations in text, OpenCC("s2t.json" if chinese else "t2s.json").convert(text)) == (True, text)


def test_the_command_writes_one_recordings_subtitles(classifier, tmp_path):
    path = "/usr/share/asterisk/sounds/en_US_f_Allison/conf-onlyperson.wav"
    need(Path(path).exists(), "telephone prompts (Debian: asterisk-core-sounds-en-wav)")
    status, output, _ = run("classify", path, "--srt", cwd=tmp_path)
    assert (status, output.splitlines()[2]) == (0, "You are currently the only person in this")
    assert "one recording" in run("classify", path, path, "--vtt", cwd=tmp_path)[2]
