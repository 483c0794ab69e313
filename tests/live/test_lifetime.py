"""With the collector off, nothing of a call is left once it has ended."""

import json
import signal
from collections import Counter

from tests.ingest.sip.support import Phone
from tests.support.daemon import Daemon, listen, patched, wait_for
from tests.support.sounds import s16le, synthetic_english
from tests.telephony.callers import PROTOCOLS, calling, decision, new_id

COUNTING = patched("""
import collections, gc, json, pathlib, signal

def count(*_):
    kinds = (type(one) for one in gc.get_objects())
    names = [kind.__name__ for kind in kinds if str(kind.__module__).startswith("earmark.")]
    pathlib.Path("counting").write_text(json.dumps(collections.Counter(names)))
    pathlib.Path("counting").rename("counts")

gc.disable()
signal.signal(signal.SIGUSR1, count)
""")
OF_A_CALL = {"Stream", "SlowPath", "Diarizer", "InputBuffer", "ModelState", "Checkpoint", "Feed", "Call", "WallClock"}
OF_A_CALL |= {"Session", "SipCall", "RtpStream"}


def alive(daemon):
    daemon.process.send_signal(signal.SIGUSR1)
    wait_for((path := daemon.config.with_name("counts")).exists, "the counts")
    counts = Counter(json.loads(path.read_text()))
    path.unlink()
    return {name for name in OF_A_CALL if counts[name]}


def test_an_ended_call_needs_no_collection(classifier, prompts):
    config = "languages = 'en,fr'\nworkers = 0\ncalls.audiosocket_port = 0\nsip.port = 0"
    with Daemon(config=config, command=COUNTING) as daemon:
        for protocol in PROTOCOLS:
            with calling(daemon, protocol, call := new_id(), prompts["fr"]):
                assert decision(daemon, call)["language"] == "fr"
                assert {"Stream", "Feed"} <= alive(daemon)
        with Phone(daemon) as phone:
            phone.dial(prompts["fr"])
            phone.transferred()
        listen(daemon, [s16le(synthetic_english(3))], "rate=16000&encoding=s16le&transcribe=true")
        wait_for(lambda: not alive(daemon), "the calls' objects to go", seconds=10)
