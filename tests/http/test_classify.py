import csv
import json
import socket
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest

from earmark.common.units import RATE
from earmark.http.uploads import LARGEST_BYTES, MOST_AT_ONCE
from tests.support.daemon import PATIENCE, Daemon, patched, wait_for
from tests.support.events import answers, assert_same
from tests.support.sounds import RUSSIAN_WOMAN, SPANISH_MAN, encode, synthetic_english

MULAW_HOUR = b"\xff" * 8000 * 3600
LOW_LIMITS = patched("import earmark.http.uploads as c; c.LARGEST_BYTES, c.LONGEST_HOURS = 1 << 20, 0.002")


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    return encode(synthetic_english(2), tmp_path_factory.mktemp("upload") / "a.m4a")


def upload(daemon, content, **query):
    return daemon.http.post("/v1/classify", params=query, content=content)


def begin_upload(daemon, length):
    """Sends the headers alone."""
    connection = socket.create_connection(("127.0.0.1", daemon.port), PATIENCE)
    head = f"POST /v1/classify HTTP/1.1\r\nHost: localhost\r\nExpect: 100-continue\r\nContent-Length: {length}\r\n\r\n"
    connection.sendall(head.encode())
    return connection


def test_json_is_the_end_event_and_events_are_all_of_them(daemon, classifier, recording):
    expected = list(classifier.file_events(recording, languages="en,fr"))
    end, events = (
        upload(daemon, recording.read_bytes(), name="ñ 1.m4a", languages=["en", "fr"], **format)
        for format in ({}, {"format": "events"})
    )
    assert end.json()["file"] == "ñ 1.m4a"
    assert_same([end.json()], expected[-1:])
    assert_same([json.loads(line) for line in events.iter_lines()], expected)


@pytest.mark.parametrize(
    ("format", "media_type", "start"),
    [("csv", "text/csv", "\ufefffile,"), ("rttm", "text/plain", "SPEAKER "), ("html", "text/html", "<!doctype html>")],
)
def test_reports_are_downloads_whatever_the_name(daemon, recording, format, media_type, start):
    response = upload(daemon, recording.read_bytes(), name='a"\r\nb;.m4a', format=format)
    assert response.text.startswith(start)
    assert response.headers["content-type"].startswith(media_type)
    assert response.headers["content-disposition"] == f"attachment; filename*=UTF-8''a%22%0D%0Ab%3B.{format}"


def test_a_stereo_call_as_two_parties(daemon, tmp_path):
    call = encode(np.stack([RUSSIAN_WOMAN.samples(), SPANISH_MAN.samples()], axis=1), tmp_path / "call.wav")
    ends = map(json.loads, upload(daemon, call.read_bytes(), split_channels=True).iter_lines())
    assert {end["channel"]: answers(end) for end in ends} == {1: ("ru", "female"), 2: ("es", "male")}
    rows = csv.DictReader(upload(daemon, call.read_bytes(), format="csv").iter_lines())
    assert {(row["channel"], row["language"]) for row in rows} == {("1", "ru"), ("2", "es")}
    assert [status["code"] for status in upload(daemon, call.read_bytes()).json()["statuses"]] == ["mixed-parties"]
    assert answers(upload(daemon, call.read_bytes(), channel=2).json()) == ("es", "male")
    assert upload(daemon, call.read_bytes(), channel=3).json() == {"detail": "upload: has no channel 3"}


@pytest.mark.parametrize(
    ("content", "query", "cause"),
    [
        (b"", {"name": "a.wav"}, "a.wav: is empty"),
        (b"not audio", {"name": "a.wav", "format": "events"}, "a.wav: is not a recording"),
        (b"", {"channel": 1, "split_channels": False}, "channel: cannot be chosen"),
        (b"", {"format": "pdf"}, "'rttm'"),
        (b"", {"languages": "elvish"}, "unknown language"),
        (b"", {"language": "es"}, "language: no such key"),
    ],
)
def test_a_bad_request_gets_its_cause(daemon, content, query, cause):
    response = upload(daemon, content, **query)
    assert response.status_code == 400
    assert cause in response.json()["detail"]


def test_a_form_is_told_how_to_send_the_file(daemon, recording):
    response = daemon.http.post("/v1/classify", files={"file": recording.read_bytes()})
    assert response.status_code == 415
    assert "--data-binary" in response.json()["detail"]


def test_neither_a_name_nor_a_playlist_makes_it_open_a_path_or_url(daemon, recording):
    assert upload(daemon, b"", name=str(recording)).status_code == 400
    with socket.create_server(("127.0.0.1", 0)) as server:
        for target in (recording, f"file://{recording}", f"http://127.0.0.1:{server.getsockname()[1]}/a.m4a"):
            playlist = f"#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\n{target}\n#EXT-X-ENDLIST\n"
            assert upload(daemon, playlist, name="list.m3u8").status_code == 400
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_too_large_a_file_is_refused_before_it_is_sent(daemon):
    with begin_upload(daemon, LARGEST_BYTES + 1) as connection:
        assert connection.recv(4096).startswith(b"HTTP/1.1 413")


def test_the_limits_hold_when_no_header_tells_the_size_or_the_length(classifier, tmp_path):
    endless = encode(np.zeros(10 * RATE), tmp_path / "live.webm", "-live 1").read_bytes()
    with Daemon(command=LOW_LIMITS) as daemon:
        large, long = upload(daemon, iter([bytes(1 << 20), b"\0"])), upload(daemon, endless)
        *_, last_line = upload(daemon, endless, format="events").iter_lines()
    assert (large.status_code, long.status_code) == (413, 413)
    assert "1 MiB" in large.json()["detail"]
    assert "hours" in long.json()["detail"]
    assert json.loads(last_line) == long.json()


def test_places_are_limited_and_abandoned_uploads_give_theirs_back(daemon):
    with ExitStack() as connections:
        for _ in range(MOST_AT_ONCE):
            assert connections.enter_context(begin_upload(daemon, 1000)).recv(12) == b"HTTP/1.1 100"
        assert upload(daemon, b"").status_code == 429
    wait_for(lambda: upload(daemon, b"").status_code == 400, "a free place")


def test_an_upload_leaves_nothing_behind_and_does_not_delay_the_stop(classifier, tmp_path):
    def bytes_written():
        """To files and pipes, including any that have been deleted since."""
        counters = dict(line.split(": ") for line in Path(f"/proc/{daemon.process.pid}/io").read_text().splitlines())
        return int(counters["write_bytes"])

    with Daemon(env={"TMPDIR": str(tmp_path), "PYTHONDONTWRITEBYTECODE": "1"}) as daemon:
        before = set(tmp_path.iterdir())
        query = {"name": "long.ul", "format": "events"}
        with daemon.http.stream("POST", "/v1/classify", params=query, content=MULAW_HOUR) as response:
            lines = response.iter_lines()
            assert json.loads(next(lines))["type"] == "start"
            assert bytes_written() < len(MULAW_HOUR) / 10
            assert set(tmp_path.iterdir()) == before
            assert daemon.http.get("/v1/streams").json() == []
            daemon.process.terminate()
            assert json.loads(list(lines)[-1]) == {"detail": "the daemon is stopping"}
        assert daemon.process.wait(PATIENCE) == 0
