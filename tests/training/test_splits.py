from collections import Counter, defaultdict

import numpy as np
import pytest

from earmark import EarmarkError
from earmark.audio.resample import resample
from earmark_training.custom.dataset import Selection, prepare
from earmark_training.custom.discovery import Layout
from earmark_training.custom.segmentation import Overrides
from earmark_training.custom.splits import assign_splits, caveats
from tests.custom.support import save, whistle, whistles
from tests.support.sounds import synthetic_english
from tests.training.support import recording

SPLITS = {"train", "validation", "test"}


def splits_by(key, recordings):
    found = defaultdict(set)
    for one in recordings:
        found[getattr(one, key)].add(one.split)
    return found


@pytest.mark.parametrize("seed", range(20))
def test_no_speaker_crosses_a_split_and_every_part_has_every_class(seed):
    rng, speakers_are_shared = np.random.default_rng(seed), seed % 2
    recordings = [
        recording(label, f"{'' if speakers_are_shared else label}{speaker}", f"{label}-{speaker}-{number}")
        for label in "abcd"
        for speaker in range(rng.integers(3, 15))
        for number in range(rng.integers(1, 9))
    ]
    divided = assign_splits(recordings, seed)
    assert sorted(one.path for one in divided) == sorted(one.path for one in recordings)
    assert all(len(parts) == 1 for parts in splits_by("group", divided).values())
    assert [*splits_by("label", divided).values()] == [SPLITS] * 4
    assert caveats(divided) == []
    assert divided == assign_splits(recordings, seed)


def test_a_rare_class_keeps_its_share_and_the_lack_of_groups_is_told():
    divided = assign_splits(
        [recording("rare" if number < 10 else "common", name=str(number)) for number in range(210)], 0
    )
    assert Counter(one.label for one in divided if one.split == "test") == {"rare": 2, "common": 40}
    assert [note[:20] for note in caveats(divided)] == ["No groups were given"]


def test_a_lone_dev_split_is_the_test_part_and_its_leak_is_told():
    recordings = [recording(label, str(n), f"{label}{n}") for label in "ab" for n in range(5)]
    divided = assign_splits(
        [*recordings, recording("a", "1", "dev-a", "validation"), recording("b", "new", "dev-b", "validation")], 0
    )
    assert {one.path.name for one in divided if one.split == "test"} == {"dev-a", "dev-b"}
    assert ["test part shares speakers or sources with training for a," in note for note in caveats(divided)] == [True]


def test_one_long_recording_a_class_is_cut_up_and_a_short_one_is_refused():
    divided = assign_splits([recording(name, name=name, hops=300) for name in ("ann", "bob")], 0)
    assert [*splits_by("label", divided).values()] == [SPLITS] * 2
    assert sorted((one.first_hop, one.hops) for one in divided)[::2] == [(n, 60) for n in range(0, 300, 60)]
    assert any("test part shares" in note for note in caveats(divided))
    with pytest.raises(EarmarkError, match="too little of bob"):
        assign_splits([recording("ann", name="ann", hops=300), recording("bob", name="bob")], 0)


def test_copies_and_unusable_files_are_listed(tmp_path, workspace):
    data, test = whistles(tmp_path / "data", 5), tmp_path / "test"
    speech = synthetic_english(2, 24_000)
    save(data / "low" / "speech.wav", speech)
    save(test / "low" / "quieter.mp3", resample(speech, 24_000, 44_100) / 3, 44_100)
    save(data / "high" / "also-low.wav", whistle(700, 0))
    save(data / "high" / "silent.wav", np.zeros(9000))
    (data / "high" / "text.wav").write_text("not audio at all")
    dataset = prepare(Selection(data, Layout(), test), "x", Overrides(), 0, workspace)
    reasons = {bad.path.name: bad.reason for bad in dataset.unusable}
    assert reasons.keys() == {"speech.wav", "also-low.wav", "0.wav", "silent.wav", "text.wav"}
    assert reasons["speech.wav"].endswith("quieter.mp3, which is in the test part")
    assert reasons["0.wav"].startswith("is a duplicate, labelled 'high'")
    assert (reasons["silent.wav"], reasons["text.wav"][:18]) == ("is silent", "is not a recording")
    assert len(dataset.recordings) == 15
