"""Whether a real daemon stays the same size, and as accurate, through many calls and a very long one.

Run it from the checkout, with the `test` extra: `python -m benchmarks.soak MANIFEST`. Audio is sent as fast as it is
heard. Every tenth of a run is the same audio, so its row can be compared with the others.
"""

import json
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import cyclopts
import numpy as np
import psutil

from earmark.audio.files import read
from earmark.audio.pcm import encode_mulaw
from earmark.audio.simulation import TELEPHONE_RATE, through_telephone
from earmark.common.units import RATE
from earmark.evaluation.run import clips_to_measure
from tests.support.daemon import PATIENCE, Daemon, read_until, wait_for
from tests.telephony import wire
from tests.telephony.callers import PROTOCOLS, calling, decision, new_id

_LANGUAGES = ("en", "ur", "ar", "de", "it", "ko", "es", "fr")
_SETS = ("commonvoice", "fleurs", "urdu-talkshows", "korean-talks", "arabic-drama")
_CONFIG = f"languages = {list(_LANGUAGES)}\ndecision.deadline_seconds = 100\ncalls.idle_seconds = 100"
_PARTS, _CLIPS, _CALLERS = 10, 100, 4
_CALL_SECONDS, _REMARK_SECONDS = 1, 3
_HISS = 0.001
"""Between remarks. Digital silence would spare the daemon its models."""
_MOST_GROWTH = 1.1
"""Of memory, from the first half of a run to the second."""


class Speech(NamedTuple):
    language: str
    mulaw: bytes


class Row(NamedTuple):
    done: str
    mebibytes: int
    descriptors: int
    threads: int
    right: float


def soak(manifest: Path, /, *, calls: int = 10_000, hours: float = 24) -> None:
    """Print a Markdown table for each run. Exits with 1 if anything grew, or accuracy fell.

    Args:
        manifest: The corpus's manifest.
        calls: How many short calls, four at a time, over every protocol in turn. 0 for none.
        hours: Of audio on one AudioSocket call. 0 for none.
    """
    faults = []
    for amount, run, seconds in ((calls, _many_calls, _CALL_SECONDS), (hours, _one_long_call, _REMARK_SECONDS)):
        if amount:
            with Daemon("--audiosocket", 0, config=_CONFIG) as daemon:
                began = time.monotonic()
                rows = run(daemon, _speeches(manifest, seconds), amount)
                cpu = sum(psutil.Process(daemon.process.pid).cpu_times()[:2])
            print("| after | memory, MiB | descriptors | threads | language right |\n|---|---|---|---|---|")
            for row in rows:
                print(f"| {row.done} | {row.mebibytes} | {row.descriptors} | {row.threads} | {row.right:.1%} |")
            print(f"\nThat took {time.monotonic() - began:.0f} s, and the daemon {cpu:.0f} s of CPU.\n", flush=True)
            faults += _faults(rows)
    sys.exit("; ".join(faults) or 0)


def _speeches(manifest: Path, seconds: float) -> list[Speech]:
    """The same number in each language, as nearly as can be, from where their speech begins."""
    clips = [c for c in clips_to_measure(manifest, None) if c.set in _SETS and c.language in _LANGUAGES]
    by_language = [[c for c in clips if c.language == code and c.seconds - c.onset >= 2.2] for code in _LANGUAGES]
    speeches = []
    for number in range(_CLIPS):
        own = by_language[number % len(_LANGUAGES)]
        clip = own[number * len(own) // _CLIPS]
        samples = np.pad(read(clip.path)[round(clip.onset * RATE) :], (0, round(seconds * RATE)))
        speeches.append(Speech(clip.language, encode_mulaw(through_telephone(samples[: round(seconds * RATE)]))))
    return speeches


def _many_calls(daemon: Daemon, speeches: Sequence[Speech], calls: int) -> list[Row]:
    def place(number: int) -> tuple[str, Speech]:
        call, speech, protocol = new_id(), speeches[number % len(speeches)], PROTOCOLS[number % len(PROTOCOLS)]
        with calling(daemon, protocol, call, speech.mulaw):
            if protocol == "rtp":  # Hanging up would drop what is still queued.
                wait_for(lambda: _heard(daemon, call) == _CALL_SECONDS, "the RTP")
        decision(daemon, call)
        return call, speech

    rows, part = [], calls // _PARTS
    with daemon.connect("/v1/events?types=end") as subscriber, ThreadPoolExecutor(_CALLERS) as callers:
        for done in range(part, calls + 1, part):
            placed = dict(callers.map(place, range(part)))
            ends = [json.loads(subscriber.recv(PATIENCE)) for _ in placed]
            assert {(end["stream"], end["time"]) for end in ends} == {(call, _CALL_SECONDS) for call in placed}
            right = [(end["results"]["language"] or {}).get("top") == placed[end["stream"]].language for end in ends]
            rows.append(Row(f"{done:,} calls", *_size(daemon), np.mean(right)))
    return rows


def _one_long_call(daemon: Daemon, speeches: Sequence[Speech], hours: float) -> list[Row]:
    """Each speech is a remark by another person, and a remark is right if the segment at its middle is."""
    period = round(hours * 3600 / _PARTS / len(speeches), 1)
    quiet = np.random.default_rng(0).normal(0, _HISS, round((period - _REMARK_SECONDS) * TELEPHONE_RATE))
    hiss, call, sizes = encode_mulaw(quiet), new_id(), []
    with daemon.connect(f"/v1/events?stream={call}&types=end", max_size=None) as subscriber:
        with calling(daemon, "audiosocket", call) as connection:
            for part in range(1, _PARTS + 1):
                for speech in speeches:
                    connection.sendall(b"".join(wire.audiosocket(call, wire.pcm(speech.mulaw + hiss))[1:]))
                seconds = round(part * len(speeches) * period, 1)
                wait_for(lambda seconds=seconds: _heard(daemon, call) == seconds, "the audio to be heard")
                sizes.append((f"{seconds / 3600:.1f} hours", *_size(daemon)))
        segments = read_until(subscriber, "end")[-1]["segments"]

    def is_right(number: int, speech: Speech) -> bool:
        middle = number * period + _REMARK_SECONDS / 2
        return any(s["start"] <= middle < s["end"] and s["language"] == speech.language for s in segments)

    right = np.reshape([is_right(*remark) for remark in enumerate(list(speeches) * _PARTS)], (_PARTS, -1))
    return [Row(*size, part.mean()) for size, part in zip(sizes, right, strict=True)]


def _heard(daemon: Daemon, call: str) -> float:
    return (daemon.http.get(f"/v1/streams/{call}").json().get("update") or {}).get("time", 0)


def _size(daemon: Daemon) -> tuple[int, int, int]:
    time.sleep(6)  # Until idle HTTP connections have closed.
    process = psutil.Process(daemon.process.pid)
    size = process.memory_info().rss >> 20, process.num_fds(), process.num_threads()
    print(time.strftime("%X"), *size, file=sys.stderr)
    return size


def _faults(rows: Sequence[Row]) -> list[str]:
    early, late = rows[: _PARTS // 2], rows[_PARTS // 2 :]
    faults = [
        f"{name} grew"
        for name, allowance in (("mebibytes", _MOST_GROWTH), ("descriptors", 1), ("threads", 1))
        if max(getattr(row, name) for row in late) > allowance * max(getattr(row, name) for row in early)
    ]
    return faults + ["accuracy fell"] * bool(np.mean([row.right for row in late]) < min(row.right for row in early))


if __name__ == "__main__":
    cyclopts.run(soak)
