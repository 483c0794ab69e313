from collections import Counter, defaultdict

import numpy as np
import pytest

from earmark import EarmarkError
from earmark.audio.resample import resample
from earmark_training.custom.catalogue import Layout
from earmark_training.custom.listening import Wishes
from earmark_training.custom.splits import caveats, split
from earmark_training.custom.study import Selection, prepare
from tests.custom.support import save, take, whistle, whistles
from tests.support.sounds import synthetic_english

PARTS = {"train", "validation", "test"}


def parts_by(key, takes):
    found = defaultdict(set)
    for one in takes:
        found[getattr(one, key)].add(one.part)
    return found


@pytest.mark.parametrize("seed", range(20))
def test_no_speaker_crosses_a_split_and_every_part_has_every_class(seed):
    rng, speakers_are_shared = np.random.default_rng(seed), seed % 2
    takes = [
        take(label, f"{'' if speakers_are_shared else label}{speaker}", f"{label}-{speaker}-{number}")
        for label in "abcd"
        for speaker in range(rng.integers(3, 15))
        for number in range(rng.integers(1, 9))
    ]
    divided = split(takes, seed)
    assert sorted(one.path for one in divided) == sorted(one.path for one in takes)
    assert all(len(parts) == 1 for parts in parts_by("group", divided).values())
    assert [*parts_by("label", divided).values()] == [PARTS] * 4
    assert caveats(divided) == []
    assert divided == split(takes, seed)


def test_a_rare_class_keeps_its_share_and_the_lack_of_groups_is_told():
    divided = split([take("rare" if number < 10 else "common", name=str(number)) for number in range(210)], 0)
    assert Counter(one.label for one in divided if one.part == "test") == {"rare": 2, "common": 40}
    assert [note[:20] for note in caveats(divided)] == ["No groups were given"]


def test_a_lone_dev_split_is_the_test_part_and_its_leak_is_told():
    takes = [take(label, str(n), f"{label}{n}") for label in "ab" for n in range(5)]
    divided = split([*takes, take("a", "1", "dev-a", "validation"), take("b", "new", "dev-b", "validation")], 0)
    assert {one.path.name for one in divided if one.part == "test"} == {"dev-a", "dev-b"}
    assert ["test part shares speakers or sources with training for a," in note for note in caveats(divided)] == [True]


def test_one_long_recording_a_class_is_cut_up_and_a_short_one_is_refused():
    divided = split([take(name, name=name, hops=300) for name in ("ann", "bob")], 0)
    assert [*parts_by("label", divided).values()] == [PARTS] * 2
    assert sorted((one.first_hop, one.hops) for one in divided)[::2] == [(n, 60) for n in range(0, 300, 60)]
    assert any("test part shares" in note for note in caveats(divided))
    with pytest.raises(EarmarkError, match="too little of bob"):
        split([take("ann", name="ann", hops=300), take("bob", name="bob")], 0)


def test_copies_and_unusable_files_are_listed(tmp_path, workshop):
    data, test = whistles(tmp_path / "data", 5), tmp_path / "test"
    speech = synthetic_english(2, 24_000)
    save(data / "low" / "speech.wav", speech)
    save(test / "low" / "quieter.mp3", resample(speech, 24_000, 44_100) / 3, 44_100)
    save(data / "high" / "also-low.wav", whistle(700, 0))
    save(data / "high" / "silent.wav", np.zeros(9000))
    (data / "high" / "text.wav").write_text("not audio at all")
    study = prepare(Selection(data, Layout(), test), "x", Wishes(), 0, workshop)
    reasons = {bad.path.name: bad.reason for bad in study.unusable}
    assert reasons.keys() == {"speech.wav", "also-low.wav", "0.wav", "silent.wav", "text.wav"}
    assert reasons["speech.wav"].endswith("quieter.mp3, which is in the test part")
    assert reasons["0.wav"].startswith("is a duplicate, labelled 'high'")
    assert (reasons["silent.wav"], reasons["text.wav"][:18]) == ("is silent", "is not a recording")
    assert len(study.takes) == 15
