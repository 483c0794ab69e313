"""The examples in docs/python.md run as they are written."""

import re
import threading

import pytest

from tests.support.daemon import Daemon, read_until, wait_for
from tests.support.needs import ROOT
from tests.support.sounds import encode, synthetic_english

*IN_PROCESS, SUBSCRIBER = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "python.md").read_text(), re.DOTALL)


@pytest.mark.parametrize("example", IN_PROCESS, ids=range(len(IN_PROCESS)))
def test_classifying(classifier, tmp_path, monkeypatch, capsys, example):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    encode(synthetic_english(), tmp_path / "call.wav")
    exec(example, {})
    assert re.match(r"\W*en\b", capsys.readouterr().out)


def test_following(classifier, capsys):
    with Daemon() as daemon:
        example = re.sub(r"http://[\d.:]+", daemon.url, SUBSCRIBER)
        (following := threading.Thread(target=exec, args=(example, {}))).start()
        wait_for(lambda: "earmark_subscribers 1.0" in daemon.http.get("/metrics").text, "the subscriber")
        with daemon.connect("/v1/listen?rate=8000&encoding=mulaw&stream=call-1") as sender:
            sender.send('{"type":"end"}')
            read_until(sender, "end")
    following.join()
    assert capsys.readouterr().out == "call-1 None\n"
