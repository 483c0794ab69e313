"""`speakers`, through each way in."""

import json

import pytest

from earmark.common.units import RATE
from earmark.errors import SettingsError
from tests.speakers.support import talk, wav
from tests.support.daemon import listen, refusal, run
from tests.support.sounds import s16le


def voices(end):
    return len({segment["speaker"] for segment in end["segments"]})


def test_it_overrides_the_count(classifier, daemon, people, tmp_path):
    parts = people["ana"][0], people["carl"][0]
    (tmp_path / "two.wav").write_bytes(wav(*parts))
    assert voices(classifier.classify(tmp_path / "two.wav").model_dump()) == 2
    ends = [
        classifier.classify(tmp_path / "two.wav", speakers=1).model_dump(),
        classifier.classify_channels(talk(*parts), rate=RATE, speakers=1)[0].model_dump(),
        json.loads(run("classify", "two.wav", "--json", "--speakers", 1, cwd=tmp_path)[1]),
        daemon.http.post("/v1/classify?speakers=1", content=wav(*parts)).json(),
        listen(daemon, [s16le(talk(*parts))], "rate=16000&encoding=s16le&speakers=1")[-1],
    ]
    assert [*map(voices, ends)] == [1] * 5


@pytest.mark.parametrize("count", [0, 33, "two", 1.5, True])
def test_an_impossible_count_is_refused(classifier, daemon, count):
    with pytest.raises(SettingsError, match="speakers: must be a whole number from 1 to 32"):
        classifier.classify([0.0], rate=RATE, speakers=count)
    assert refusal(daemon, f"/v1/listen?rate=8000&encoding=mulaw&speakers={count}")[0] == 400
