"""A recording's second pass, with Whisper-small."""

import numpy as np
import pytest
from huggingface_hub import constants

from earmark import Classifier, Settings
from earmark.common.units import RATE
from earmark.engine.loaders import SECOND_PASS, OptionalModels
from earmark.speakers.diarization import clustering
from earmark.speakers.second_pass.loading import SecondPass
from earmark.speakers.second_pass.whisper import windows
from tests.speakers.support import add, order, silence, talk, wav
from tests.support.daemon import Daemon

pytestmark = pytest.mark.usefixtures("second_pass")

LIGHT = {"model": "light"}


@pytest.fixture
def own(settings):
    return Classifier(Settings(data_dir=settings.data_dir, language=LIGHT, speakers={"second_pass": "best"}))


@pytest.fixture
def reviews(monkeypatch):
    """Of each second pass, how many hops it heard."""
    heard, review = [], SecondPass.review

    def counting(self, speech, blocks, *rest):
        heard.append(sum(block.hops for block in blocks))
        return review(self, speech, blocks, *rest)

    monkeypatch.setattr(SecondPass, "review", counting)
    return heard


def alternating(people, *names):
    return [people[name][number][: 3 * RATE] for number in range(3) for name in names]


def test_recordings_get_it_and_streams_do_not(own, people, reviews):
    parts = alternating(people, "ana", "bea")
    ends = [own.classify(wav(*parts)), own.classify(talk(*parts), rate=RATE)]
    ends += own.classify_channels(talk(*parts), rate=RATE)
    assert [*map(order, ends)] == [["unknown-1", "unknown-2"] * 3] * 3
    list(own.stream_events([talk(*parts)], rate=RATE))
    assert reviews == [round(10 * end.speech_seconds) for end in ends]


def test_one_sentence_by_one_voice_does_not_even_load_it(own, people):
    assert order(own.classify(people["ana"][0][: 4 * RATE], rate=RATE)) == ["unknown-1"]
    assert SECOND_PASS not in own._models.optional.loaded


def test_two_voices_get_it_however_little_they_say(own, people, reviews):
    end = own.classify(talk(people["ana"][0][: 2 * RATE], people["carl"][0][: 2 * RATE]), rate=RATE)
    assert (order(end), len(reviews)) == (["unknown-1", "unknown-2"], 1)


def test_an_upload_goes_on_without_it_and_the_log_says_why(people):
    with Daemon(config='language.model = "light"\nspeakers.second_pass = "/nowhere"') as daemon:
        assert daemon.http.post("/v1/classify", content=wav(*people["ana"][:2])).json()["segments"]
        daemon.wait_for_log("less well: speakers.second_pass: /nowhere/model.safetensors does not exist")


@pytest.mark.parametrize(("speakers", "found"), [(None, 3), (1, 1), (2, 2), (3, 3)])
def test_the_number_of_speakers_can_be_given(own, people, speakers, found):
    end = own.classify(talk(*alternating(people, *people)), rate=RATE, speakers=speakers)
    assert len({*order(end)}) == found


def test_its_voices_are_named_by_the_stored_voiceprints(own, registry, people):
    add(registry, "Bea", wav(*people["bea"][3:]))
    assert order(own.classify(wav(*alternating(people, "ana", "bea")))) == ["unknown-1", "Bea"] * 3


@pytest.mark.parametrize("seconds", [0, 0.3, 1])
@pytest.mark.parametrize("speakers", [None, 3])
def test_a_scrap_of_speech_is_one_voice_at_most(own, people, seconds, speakers):
    samples = np.r_[silence(0.5), people["carl"][0][: round(seconds * RATE)]]
    assert order(own.classify(samples, rate=RATE, speakers=speakers)) in ([], ["unknown-1"])


@pytest.mark.parametrize("speakers", [None, 3])
def test_voices_keep_their_labels_from_before_the_speech_that_is_kept(own, people, reviews, monkeypatch, speakers):
    monkeypatch.setattr(clustering, "_KEPT_BLOCKS", 70)
    ana, bea, carl = people.values()
    end = own.classify(talk(*carl[1:3], *ana[:2], *bea[:2], *ana[2:4]), rate=RATE, speakers=speakers)
    assert reviews[0] < 10 * end.speech_seconds - 90
    assert order(end) == ["unknown-1", "unknown-2", "unknown-3", "unknown-2"]


def test_it_is_not_downloaded_for_a_recording_and_is_taken_up_once_it_is_there(tmp_path, monkeypatch, caplog):
    optional = OptionalModels(Settings(cache_dir=tmp_path / "cache"))
    with monkeypatch.context() as patch:
        patch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        assert optional.second_pass() is None
    assert ([*tmp_path.iterdir()], caplog.messages) == ([], [])
    assert optional.second_pass()


@pytest.mark.parametrize(
    "choice", [{"speakers": {"second_pass": "none"}}, {"language": LIGHT}, {"language": {"second_opinion": "none"}}]
)
def test_whoever_does_without_whisper_small_gets_none(choice, caplog):
    assert (OptionalModels(Settings(**choice)).second_pass(), caplog.messages) == (None, [])


def test_a_window_ends_at_a_pause_and_after_three_seconds():
    assert [*map(len, windows(np.r_[0:10, 12:20, 23:93]))] == [18, 24, 23, 23]
