"""What gives way when the machine cannot keep up, and how the metrics show it."""

from contextlib import ExitStack

import numpy as np

from tests.support.daemon import Daemon, listen, metrics, patched, read_until, refusal, wait_for
from tests.support.sounds import s16le, synthetic_english

LISTEN = "/v1/listen?rate=16000&encoding=s16le"
HOP_BYTES, HOPS, CALLS = 3200, 120, 3
# The model waits for a file to appear. Lag is only the audio that a window has waited, so no clock has a say.
STUCK_MODEL = """
import os, time
from earmark.language.whisper.model import Whisper
from earmark.live import load, timing

def score(*arguments, real=Whisper.score):
    while not (os.path.exists(MENDED) or os.path.exists(f"{MENDED}-once")):
        time.sleep(0.01)
    if not os.path.exists(MENDED):
        os.remove(f"{MENDED}-once")
    return real(*arguments)

class Lag:
    def __init__(self, limit):
        self.limit, self.longest = limit, 0

    def note(self, seconds):
        self.longest = max(self.longest, seconds)

    @property
    def is_too_long(self):
        return self.longest > self.limit and not os.path.exists(MENDED)

Whisper.score, timing.Pace.is_recording, load.Lag, load._LATE_UPDATE_SECONDS = score, False, Lag, float("inf")
"""


def talk(calls):
    """Returns the number of hops, once each has had its update."""
    for call in calls:
        call.send(s16le(np.resize(synthetic_english(4), HOPS * HOP_BYTES // 2)))
    for call in calls * HOPS:
        read_until(call, "update")
    return HOPS


def test_while_the_language_model_is_late_open_calls_keep_their_updates_and_new_ones_are_refused(classifier, tmp_path):
    mended, once = tmp_path / "mended", tmp_path / "mended-once"
    config = "[language]\nworkers = 1\n[decision]\nconfidence = 1\ndeadline_seconds = 200\nundecided_seconds = 200"
    command = patched(f"MENDED = {str(mended)!r}{STUCK_MODEL}")
    with Daemon(command=command, config=config) as daemon, ExitStack() as stack:
        calls = [stack.enter_context(daemon.connect(f"{LISTEN}&languages=de,nl")) for _ in range(CALLS)]
        stack.callback(mended.touch)
        hops = talk(calls)
        stuck = metrics(daemon)
        assert (stuck["earmark_waiting_looks",], stuck["earmark_overloaded",]) == (CALLS, 0)
        assert stuck["earmark_looks_skipped_total",] > 0

        while not metrics(daemon)["earmark_overloaded",]:
            assert hops < 10 * HOPS
            once.touch()
            wait_for(lambda: not once.exists(), "the model to score one window")
            hops += talk(calls)
        assert refusal(daemon, LISTEN) == (503, f"the daemon is overloaded by the {CALLS} streams that it has")
        mended.touch()
        for call in calls:
            call.send('{"type":"end"}')
        for call in calls:
            assert "update" not in [event["type"] for event in read_until(call, "end")]
        assert listen(daemon, [bytes(HOP_BYTES)])[-1]["time"] == 0.1

        after = metrics(daemon)
        assert after["earmark_overloaded",] == 0
        assert after["earmark_update_delay_seconds_count",] == CALLS * hops + 1
        assert after["earmark_decision_seconds_count",] == CALLS + 1
        assert after["earmark_decisions_total", "none", "no-speech", "default"] == 1
        wait_for(
            lambda: not any(metrics(daemon)[f"earmark_waiting_{what}",] for what in ("hops", "events")), "the queues"
        )
