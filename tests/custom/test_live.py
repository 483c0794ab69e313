"""A user's model in the engine."""

import itertools
import json
import shutil
import threading
import weakref

import numpy as np
import pytest

from earmark import Classifier, Settings
from earmark.custom.card import Segmentation
from earmark.custom.features import FEATURES
from earmark.custom.model import CustomModel
from earmark.custom.tracker import CustomTracker
from earmark.engine.models import Models
from earmark.errors import ModelError, SettingsError
from earmark_training.custom.recordings import windows
from tests.custom.support import FORMAT_1, constant_model, events_of, in_memory, open_stream, tops, whistle, write_model
from tests.support.daemon import PATIENCE
from tests.support.events import assert_same
from tests.support.needs import ROOT
from tests.support.sounds import cut_at_random, synthetic_english

FORMAT_1_FEATURES = {
    "wave": ((5, 2400), 8.95),
    "frames": ((50, 51), -880.62),
    "moments": ((1, 102), -441.06),
    "statistics": ((1, 128), -441.89),
    "mel": ((50, 64), 5.67),
    "pictures": ((2, 128, 50), 14.69),
    "whisper": ((97, 80), 3.20),
}
"""Each kind's shape, and its projection on one direction."""


def runs(values):
    return [value for value, _ in itertools.groupby(values)]


def three_whistles(rate):
    gap = np.zeros(3 * rate, np.float32)
    first, second, third = (whistle(hertz, 99, rate=rate) for hertz in (9000, 10_800, 700))
    return np.concatenate([gap[:rate], first, gap[:rate], second, gap, third])


@pytest.mark.parametrize("rate", [22_050, 48_000])
def test_a_first_release_model_follows_each_sound_and_takes_silence_for_none(rate):
    events = events_of(CustomModel.read(FORMAT_1), [three_whistles(rate)], rate)
    assert runs(tops(events, "whistle")) == [None, "high", "higher", None, "low"]


def test_a_telephone_rate_will_do_and_silence_alone_has_no_result():
    model = CustomModel.read(FORMAT_1)
    assert events_of(model, [whistle(700, 99, rate=8000)], 8000)[-1].results["whistle"].top == "low"
    assert events_of(model, [np.full(8000, 0.2)], 8000)[-1].results["whistle"] is None


@pytest.mark.parametrize("seed", range(3))
def test_chunking_changes_no_event(seed):
    model, samples = CustomModel.read(FORMAT_1), three_whistles(44_100)
    assert_same(events_of(model, cut_at_random(samples, seed), 44_100), events_of(model, [samples], 44_100))


@pytest.mark.parametrize("kind", FEATURES)
def test_the_features_of_format_1_never_change(kind):
    features = FEATURES[kind](whistle(700, 0, 0.5) + whistle(9000, 0, 0.5), 24_000)
    direction = np.cos(np.arange(features.size) ** 2.0)
    shape, projection = FORMAT_1_FEATURES[kind]
    assert (features.shape, features.ravel() @ direction) == (shape, pytest.approx(projection, abs=0.05))


@pytest.mark.parametrize("seed", range(30))
def test_windows_hold_every_active_hop_once_and_little_else(seed):
    rng = np.random.default_rng(seed)
    active = np.repeat(rng.random(40) < 0.5, rng.integers(1, 9, 40))
    segmentation = Segmentation(window=rng.integers(1, 31), pause=rng.integers(2, 11))
    found = windows(active, segmentation)
    kept = [hop for window in found for hop in window]
    assert kept == sorted(set(kept))
    assert set(kept) >= set(np.flatnonzero(active))
    assert all(active[max(0, hop - 1) : hop + 3].any() for hop in kept)
    assert all(len(window) <= segmentation.window and active[window].any() for window in found)


def test_a_model_for_speech_ignores_other_sound_forgets_and_keeps_no_audio():
    engine, stream = open_stream(in_memory(*constant_model("mood", calm=0, angry=3)), 16000)
    hops = []
    stream.tap = lambda _, samples: hops.append(weakref.ref(samples))
    stream.feed(np.concatenate([whistle(700, 0, rate=16000), synthetic_english(2)]))
    live = tops(list(engine.run()), "mood")
    assert (live[:10], live[-1]) == ([None] * 10, "angry")
    stream.forget()
    stream.feed(np.zeros(8000))
    assert tops(list(engine.run()), "mood") == [None] * 5
    stream.close()
    assert list(engine.run())[-1].results["mood"].top == "angry"
    assert not any(hop() is not None for hop in hops)


def test_a_new_voice_drops_the_earlier_windows_but_cuts_no_word_in_two():
    model = CustomModel.read(FORMAT_1)
    segmentation = model.card.segmentation.model_copy(update={"window": 10, "memory": 99})
    tracker = CustomTracker(CustomModel(model.card.model_copy(update={"segmentation": segmentation}), model.network))
    for hop in np.concatenate([whistle(700, 99, 3), whistle(9000, 99, 0.9)]).reshape(-1, 2400):
        tracker.update(hop, (hop, 24_000), is_speech=False)
    assert tracker.result.top == "low"
    tracker.begin_turn()
    assert tracker.result.top == "high"


def test_models_replace_the_built_in_results_and_choose_the_route(tmp_path):
    thoughts = {"language": {"de": 0, "ko": 8}, "age": {"child": 0, "sixties+": 8}, "mood": {"calm": 0, "angry": 8}}
    settings = Settings(
        models=[write_model(tmp_path / name, *constant_model(name, **logits)) for name, logits in thoughts.items()],
        routes=[{"name": "calming", "language": "ko", "age": "sixties+", "models": {"mood": "angry"}}],
        language={"model": str(tmp_path / "no-whisper-here")},
        data_dir=tmp_path,
    )
    events = list(Classifier(settings).stream_events([synthetic_english(3)], rate=16000, languages="en,de,ko"))
    assert [(e.language, e.reason, e.route) for e in events if e.type == "decision"] == [("ko", "confident", "calming")]
    end = events[-1]
    assert [segment.language for segment in end.segments] == ["ko"]
    assert (len(end.results["age"].probs), end.results["age"].probs["sixties+"]) == (7, 0.9997)
    assert end.results["gender"].top == "female"


def test_unusable_folders_and_routes_are_named(tmp_path):
    def changed(**fields):
        folder = shutil.copytree(FORMAT_1, tmp_path / "-".join(fields))
        (folder / "card.json").write_text(json.dumps(json.loads((FORMAT_1 / "card.json").read_text()) | fields))
        return folder

    for models, message in [
        ([changed(format=2, features="new")], "has model format 2, and this release reads 1; upgrade"),
        ([changed(features="mel")], "does not belong with the card"),
        ([changed(name="gender")], "labels must be among female, male"),
        ([FORMAT_1, FORMAT_1], "are both named `whistle`"),
        ([Settings().voice_model], "was not made by `earmark train`"),
        ([tmp_path / "nowhere"], "No such file"),
    ]:
        with pytest.raises(ModelError, match=message):
            Models.load(Settings(models=models))
    with pytest.raises(SettingsError, match="`whistle` has no label 'Low'"):
        Models.load(Settings(models=[FORMAT_1], routes=[{"name": "r", "models": {"whistle": "Low"}}]))


def test_a_model_that_fails_says_so_once_and_the_stream_goes_on(monkeypatch):
    monkeypatch.setattr(CustomTracker, "_pool", lambda _: 1 / 0)
    events = events_of(CustomModel.read(FORMAT_1), [three_whistles(22_050)], 22_050)
    assert [event.code for event in events if event.type == "status"] == ["model-failed"]
    assert (events[-1].type, events[-1].results["whistle"]) == ("end", None)


def test_a_candidate_that_the_users_language_model_lacks_is_named(tmp_path):
    models = [write_model(tmp_path / "language", *constant_model("language", en=0, hi=3))]
    with pytest.raises(SettingsError, match="no label ko, only en, hi"):
        Classifier(Settings(models=models, languages="en,ko"))
    own = Classifier(Settings(models=models, languages="en,ur", data_dir=tmp_path))
    for languages, statuses in ((None, []), ("en,hi,ur,ko", ["the language model lacks ur, ko"])):
        events = own.stream_events([synthetic_english(3)], rate=16000, languages=languages)
        assert [event.message for event in events if event.type == "status"] == statuses


@pytest.mark.parametrize("folder", [FORMAT_1, ROOT / "tests/formats/1/accent-gru"])
def test_a_live_stream_stands_still_for_a_slow_model_and_its_thread_does_not(folder, monkeypatch):
    model, is_done, woken = CustomModel.read(folder), threading.Event(), threading.Event()
    expected = events_of(model, [speech := synthetic_english(3)], 16000)
    run = model.network.run
    monkeypatch.setattr(model.network, "run", lambda *a, **k: is_done.wait(PATIENCE) and run(*a, **k))
    engine, stream = open_stream(model, 16000)
    stream.wake_by(woken.set)
    stream.feed(speech)
    stream.close()
    events = [*engine.run()]
    assert (stream.backlog > 0, woken.is_set()) == (True, False)
    is_done.set()
    while not stream.has_ended:
        assert woken.wait(PATIENCE)
        woken.clear()
        events += engine.run()
    assert_same(events, expected)
