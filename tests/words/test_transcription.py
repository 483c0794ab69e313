"""One phrase, with the real Whisper and no voice activity model before it."""

import copy

import numpy as np
import pytest

from earmark.audio.files import read
from earmark.audio.resample import resample
from earmark.common.units import HOP_SAMPLES, RATE
from earmark.evaluation import lines
from earmark.language.candidates import Candidates
from earmark.vad.speech_buffer import KeptHop
from earmark.words.decoding import PrefixTree
from earmark.words.phrases import SpokenPhrase
from earmark.words.settings import TranscriptSettings
from earmark.words.transcription import PendingPhrase, Transcriber
from tests.support.calls import prompt_path, said


@pytest.fixture(scope="module")
def whisper(classifier):
    return classifier._models.optional.transcriber()


def transcribed(recogniser, samples, language, **settings):
    hops = np.pad(samples, (0, -len(samples) % HOP_SAMPLES)).reshape(-1, HOP_SAMPLES)
    phrase = SpokenPhrase([KeptHop(number, number, True, 1, hop) for number, hop in enumerate(hops)])
    pending = PendingPhrase(phrase, "a", Candidates((language,)))
    return Transcriber(recogniser, TranscriptSettings(**settings)).transcribe(pending)


def written(*arguments, **settings):
    return next((part for part in transcribed(*arguments, **settings) if part.type == "transcript"), None)


def test_what_the_text_of_a_phrase_leaves_out_gets_a_status(whisper):
    noise = np.random.default_rng(0).normal(0, 0.03, 3 * RATE).astype(np.float32)
    text, status = transcribed(whisper, np.r_[read(prompt_path("en", "conf-onlyperson")), noise], "en")
    assert (text.text, status.code) == ("You are currently the only person in this conference.", "transcript-unclear")


def test_an_area_code_survives_a_model_that_prefers_it_in_brackets(whisper, monkeypatch):
    next_scores, tokens = PrefixTree.next_scores, whisper.vocabulary.tokens

    def opening_a_bracket(self, texts):
        scores = next_scores(self, texts)
        if texts[0][-1] == whisper.vocabulary.special["notimestamps"]:
            scores -= 3
            scores[:, tokens[b" ("]] = np.log(0.95)
        return scores

    monkeypatch.setattr(PrefixTree, "next_scores", opening_a_bracket)
    number = resample(said("four one five, five five five, zero one zero zero", "awb"), 8000, RATE)
    assert "".join(filter(str.isdigit, written(whisper, number, "en").text)) == "4155550100"


def test_annotations_are_suppressed_and_ordinary_punctuation_is_not(whisper):
    tokens, suppressed = whisper.vocabulary.tokens, {*whisper.vocabulary.non_speech}
    assert {tokens[text.encode()] for text in (" [", " (", " *", " ♪", "♫", " >>", " -", "「", " [(")} <= suppressed
    assert not {tokens[text.encode()] for text in (*".,?!-'%$。、", "'s", " ¿", "<|endoftext|>")} & suppressed


def test_sounds_that_reach_whisper_seldom_get_words(whisper, corpus):
    clips = [clip for clip in corpus if not clip.is_speech and clip.label][::6]
    heard = [lines.telephone(read(clip.path)[: 4 * RATE]) for clip in clips]
    texts = [written(whisper, resample(audio.samples, audio.rate, RATE), "en") for audio in heard]
    assert sum(map(bool, texts)) <= len(clips) / 10


def test_a_model_that_cannot_translate_gives_english_only_for_english(whisper):
    pruned = copy.copy(whisper)
    pruned.can_translate = False
    french, english = (read(prompt_path(language, "vm-msgsaved")) for language in ("fr", "en"))
    assert "Your message" in written(whisper, french, "fr", translate=True).english
    assert "english" not in written(pruned, french, "fr", translate=True).model_dump()
    assert "Your message" in written(pruned, english, "en", translate=True).english


@pytest.mark.parametrize(("name", "has_english"), [("vm-msgsaved", False), ("digits/20", True)])
def test_a_repeated_original_is_no_translation_unless_it_is_short(whisper, monkeypatch, name, has_english):
    monkeypatch.setitem(whisper.vocabulary.special, "translate", whisper.vocabulary.special["transcribe"])
    transcript = written(whisper, read(prompt_path("fr", name)), "fr", translate=True)
    assert transcript.english == (transcript.text if has_english else None)
