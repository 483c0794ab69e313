import io
from functools import partial

import numpy as np
import pytest
import soundfile
from websockets.exceptions import ConnectionClosedOK, InvalidStatus

from earmark.common.units import RATE
from earmark.features.mel import BANDS
from earmark.http.routes.spectrogram import COLUMNS_PER_SECOND, MOST_COLUMNS, Columns
from tests.page.support import call, tone
from tests.support.daemon import PATIENCE, wait_for


def as_columns(data):
    return np.frombuffer(data, np.uint8).reshape(-1, BANDS)


@pytest.mark.parametrize("seed", range(5))
def test_where_the_audio_is_cut_changes_no_column(seed):
    random = np.random.default_rng(seed)
    samples = random.normal(0, 0.05, RATE).astype(np.float32)
    pieces = np.split(samples, np.sort(random.integers(0, RATE, 60)))
    whole, cut = Columns()(samples), np.concatenate(list(map(Columns(), pieces)))
    assert len(whole) == COLUMNS_PER_SECOND
    np.testing.assert_allclose(cut.astype(int), whole.astype(int), atol=1)


@pytest.mark.parametrize(("hertz", "height"), [(500, 0.162), (1000, 0.33), (2000, 0.555), (4000, 0.781)])
def test_a_tone_lies_where_the_pages_scale_says(hertz, height):
    band = Columns()(tone(hertz, 1) / 30)[10].argmax()
    assert (band + 0.5) / BANDS == pytest.approx(height, abs=1 / BANDS)


def test_live_columns_carry_their_place_and_stop_with_the_stream(daemon):
    with call(daemon, "sweep") as send, daemon.connect("/v1/events?stream=sweep&types=update") as updates:
        send(tone(500, 0.1))
        updates.recv(PATIENCE)
        with daemon.connect("/v1/spectrogram?stream=sweep") as spectra:
            send(np.concatenate([np.zeros(RATE // 10), tone(2000, 0.1)]))
            silent, loud = spectra.recv(PATIENCE), spectra.recv(PATIENCE)
            assert [int.from_bytes(message[:4], "little") for message in (silent, loud)] == [5, 10]
            assert as_columns(silent[4:]).max() < 50
            assert as_columns(loud[4:]).max() > 200

    with call(daemon, "brief"):
        spectra = daemon.connect("/v1/spectrogram?stream=brief")
    with spectra, pytest.raises(ConnectionClosedOK):
        spectra.recv(PATIENCE)


def test_a_page_that_comes_again_is_given_the_columns_that_it_had_until_the_call_is_erased(daemon):
    past = partial(daemon.connect, "/v1/spectrogram?stream=again&past=true")
    with call(daemon, "again") as send:
        wait_for(lambda: daemon.http.get("/v1/streams/again").is_success, "the start")
        with past() as spectra:
            send(tone(500, 0.2))
            drawn = [spectra.recv(PATIENCE) for _ in range(2)]
        with past() as spectra:
            assert [spectra.recv(PATIENCE) for _ in range(2)] == drawn
    end = wait_for(lambda: daemon.http.get("/v1/streams/again").json()["end"], "the end")
    with past() as spectra:
        assert list(spectra) == drawn
    daemon.http.delete(f"/v1/calls/{end['call']}").raise_for_status()
    with past() as spectra:
        assert list(spectra) == []


def test_only_an_open_stream_has_a_live_spectrogram(daemon):
    with pytest.raises(InvalidStatus, match="404"), daemon.connect("/v1/spectrogram?stream=nobody"):
        pass


def test_a_long_recording_is_thinned_and_keeps_its_timing(daemon):
    file = io.BytesIO()
    soundfile.write(file, np.concatenate([np.zeros(170 * RATE), tone(1000, 10)])[::2], RATE // 2, format="WAV")
    response = daemon.http.post("/v1/spectrogram", content=file.getvalue())
    columns, rate = as_columns(response.content), float(response.headers["Columns-Per-Second"])
    assert MOST_COLUMNS / 2 < len(columns) <= MOST_COLUMNS
    assert len(columns) / rate == pytest.approx(180, abs=0.1)
    assert (columns.max(axis=1) > 200).argmax() / rate == pytest.approx(170, abs=0.1)


def test_an_upload_that_is_not_audio_is_refused_by_name(daemon):
    response = daemon.http.post("/v1/spectrogram?name=notes.txt", content=b"")
    assert (response.status_code, response.json()) == (400, {"detail": "notes.txt: is empty"})


def test_a_channel_has_a_spectrogram_of_its_own(daemon):
    file = io.BytesIO()
    soundfile.write(file, np.stack([np.zeros(RATE), tone(1000, 1)], axis=1), RATE, format="WAV")
    left, right, third = (daemon.http.post(f"/v1/spectrogram?channel={n}", content=file.getvalue()) for n in (1, 2, 3))
    assert max(left.content) < 50 < 200 < max(right.content)
    assert (left.headers["Channels"], third.json()) == ("2", {"detail": "upload: has no channel 3"})
