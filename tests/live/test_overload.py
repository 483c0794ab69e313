"""What gives way when the machine cannot keep up, and how the metrics show it."""

import time
from contextlib import ExitStack

import numpy as np

from tests.support.daemon import Daemon, listen, metrics, patched, read_until, refusal, wait_for
from tests.support.sounds import s16le, synthetic_english

LISTEN = "/v1/listen?rate=16000&encoding=s16le"
HOP_BYTES, HOPS, CALLS = 3200, 120, 3
# The model waits for a file to appear.
STUCK_MODEL = """
import os, time
from earmark.language.whisper.model import Whisper

def score(*arguments, real=Whisper.score):
    while not os.path.exists(MENDED):
        time.sleep(0.01)
    return real(*arguments)

Whisper.score = score
"""


def talk(calls):
    """Returns the number of hops, once each has had its update."""
    for call in calls:
        call.send(s16le(np.resize(synthetic_english(4), HOPS * HOP_BYTES // 2)))
    for call in calls * HOPS:
        read_until(call, "update")
    return HOPS


def test_while_the_language_model_is_stuck_open_calls_keep_their_updates_and_new_ones_are_refused(classifier, tmp_path):
    mended = tmp_path / "mended"
    config = "max_streams = 99\n[language]\nworkers = 1\n"
    config += "[decision]\nconfidence = 1\ndeadline_seconds = 200\nundecided_seconds = 200"
    command = patched(f"MENDED = {str(mended)!r}{STUCK_MODEL}")
    with Daemon(command=command, config=config) as daemon, ExitStack() as stack:
        calls = [stack.enter_context(daemon.connect(f"{LISTEN}&languages=de,nl&live=true")) for _ in range(CALLS)]
        stack.callback(mended.touch)
        hops = talk(calls)
        stuck = metrics(daemon)
        assert (stuck["earmark_waiting_looks",], stuck["earmark_looks_skipped_total",] > 0) == (CALLS, True)

        time.sleep(4)
        for call in calls:
            call.send(bytes(HOP_BYTES))
            read_until(call, "update")
        hops += 1
        assert metrics(daemon)["earmark_overloaded",] == 1
        assert refusal(daemon, LISTEN) == (503, f"the daemon is overloaded by the {CALLS} streams that it has")
        mended.touch()
        for call in calls:
            call.send('{"type":"end"}')
        for call in calls:
            assert "update" not in [event["type"] for event in read_until(call, "end")]
        wait_for(lambda: not metrics(daemon)["earmark_overloaded",], "the recovery")
        assert listen(daemon, [bytes(HOP_BYTES)])[-1]["time"] == 0.1

        after = metrics(daemon)
        assert after["earmark_update_delay_seconds_count",] == CALLS * hops + 1
        assert after["earmark_decision_seconds_count",] == CALLS + 1
        assert after["earmark_decisions_total", "none", "no-speech", "default"] == 1
        wait_for(
            lambda: not any(metrics(daemon)[f"earmark_waiting_{what}",] for what in ("hops", "events")), "the queues"
        )
