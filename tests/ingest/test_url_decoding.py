"""How a URL's audio is decoded. test_url.py follows URLs through their breaks."""

import numpy as np

from earmark.common.units import RATE
from earmark.ingest.url import _decode
from tests.ingest.test_url import serving
from tests.support.recordings import wav_bytes
from tests.support.sounds import encode, tone


def heard(body):
    def answer(handler):
        handler.read_request()
        handler.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body))

    with serving(answer) as port:
        return list(_decode(f"http://127.0.0.1:{port}/call"))


def test_opposite_phase_is_heard():
    sound = tone(300, 2)
    samples = np.concatenate([piece.samples for piece in heard(wav_bytes(np.stack([sound, -sound], axis=1)))])
    np.testing.assert_allclose(samples[RATE // 100 :], sound[RATE // 100 :], atol=1e-4)


def test_a_recordings_second_track_is_heard_at_its_time(tmp_path):
    second = encode(tone(500, 1), tmp_path / "second.wav")
    options = f"-itsoffset 2 -i {second} -map 0 -map 1 -c:a pcm_s16le"
    pieces = heard(encode(np.zeros(RATE), tmp_path / "call.mka", options).read_bytes())
    assert [piece.samples.std() > 0.1 for piece in pieces] == [False] * 20 + [True] * 10
    assert [notice.code for notice in pieces[0].notices] == ["several-tracks"]
