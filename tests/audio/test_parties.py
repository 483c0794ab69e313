import numpy as np
import pytest

from earmark.audio.files import Recording, read
from earmark.audio.parties import ChannelLevels
from earmark.common.units import RATE
from tests.support.recordings import Pipe, wav_bytes
from tests.support.sounds import cut_at_random, encode, synthetic_english, tone, turns

FIRST, SECOND = turns(*np.split(synthetic_english(5), 2)).T
BOTH = FIRST + SECOND
HISS = np.random.default_rng(0).normal(0, 0.003, len(BOTH))
CALLS = {
    "clean": (FIRST, SECOND),
    "crosstalk": (FIRST + SECOND / 10, SECOND + FIRST / 10),
    "line echo": (FIRST + np.roll(SECOND, RATE // 5) / 5, SECOND),
    "a quiet party and hiss": (FIRST / 3 + HISS, SECOND + HISS[::-1]),
    "talking at once": (BOTH, BOTH[::-1]),
}
ORDINARY = {
    "the same": (BOTH, BOTH),
    "opposite phase": (BOTH, -BOTH),
    "panned": (FIRST + SECOND / 3, SECOND + FIRST / 3),
    "delayed": (BOTH, np.roll(BOTH, RATE // 50)),
    "one is dead": (BOTH, 0 * BOTH),
    "one has hiss": (BOTH, 3 * HISS),
    "one has hum": (BOTH, tone(50, 5) / 5),
    "one is weak": (BOTH, BOTH / 20),
}


@pytest.mark.parametrize("kind", CALLS | ORDINARY)
def test_a_party_on_each_channel_is_told_from_ordinary_stereo(kind):
    frames = np.stack((CALLS | ORDINARY)[kind], axis=1)
    with Recording(wav_bytes(frames)) as recording:
        assert recording.has_two_parties() == (kind in CALLS)
        assert sum(map(len, recording)) == len(frames)
    assert [notice.code for notice in recording.notices] == ["mixed-parties"] * (kind in CALLS)
    levels = ChannelLevels(RATE)
    for piece in cut_at_random(frames, seed=0, pieces=400):
        levels.add(piece)
    assert levels.are_two_parties == (kind in CALLS)


def test_a_pipe_is_not_read_ahead_but_gets_the_notice():
    with Recording(Pipe(wav_bytes(np.stack(CALLS["clean"], axis=1)))) as recording:
        assert not recording.has_two_parties()
        assert sum(map(len, recording)) == len(BOTH)
    assert [notice.code for notice in recording.notices] == ["mixed-parties"]


def test_work_without_events_logs_the_mix(tmp_path, caplog):
    read(encode(np.stack(CALLS["clean"], axis=1), tmp_path / "call.mp3"))
    assert "call.mp3: has a different party on each channel" in caplog.text


def test_wild_samples_do_no_harm():
    frames, levels = np.stack(CALLS["clean"], axis=1), ChannelLevels(RATE)
    frames[[5, 5000, 50_000], 0] = np.nan, np.inf, 1e30
    levels.add(frames)
    assert levels.are_two_parties
