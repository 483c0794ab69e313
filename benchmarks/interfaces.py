"""How long each feature takes through the command line, HTTP and Python, on a small and a large input.

Run it from the checkout, with the `test` extra: `python -m benchmarks.interfaces SHORT LONG`. Enrolment needs one voice
in each, and at most ten minutes.
"""

import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TypeAlias
from urllib.parse import urlencode

import cyclopts

from benchmarks.history import fill
from earmark import Classifier, Settings, connect
from earmark.api.push.streams import Stream
from earmark.audio.files import read
from earmark.common.units import RATE, Floats
from earmark.history.calls import Search
from earmark.history.store import HistoryStore
from tests.support.daemon import EARMARK, SECOND_OPINION, Daemon, environment

_CANDIDATES = "en,es,fr,de"
_PACKET_SAMPLES = RATE // 50
_HISTORY_CALLS = 100, 100_000

_Jobs: TypeAlias = Iterator[tuple[str, str, Callable[[], object]]]
"""Each with its feature and its interface."""


def measure(short: Path, long: Path, /) -> None:
    """Print two Markdown tables."""
    with tempfile.TemporaryDirectory() as folder, Daemon(env=SECOND_OPINION) as daemon:
        classifier = Classifier(Settings(data_dir=Path(folder)))
        _print_table({file.name: _recording_jobs(file, classifier, daemon, folder) for file in (short, long)})
    with ExitStack() as stack:
        _print_table({f"{calls:,} calls": _history_jobs(calls, stack) for calls in _HISTORY_CALLS})


def _print_table(columns: dict[str, _Jobs]) -> None:
    """Everything runs once on the small input first, so that its models are loaded."""
    print(f"\n| feature | interface | {' | '.join(columns)} |\n|---|---|---|---|")
    for small, large in zip(*columns.values(), strict=True):
        _, *seconds = (_seconds(job) for _, _, job in (small, small, large))
        print(f"| {small[0]} | {small[1]} | {seconds[0]:.2f} s | {seconds[1]:.2f} s |", flush=True)


def _history_jobs(calls: int, stack: ExitStack) -> _Jobs:
    folder = stack.enter_context(tempfile.TemporaryDirectory())
    fill(store := HistoryStore(Path(folder)), calls)
    daemon = stack.enter_context(Daemon(config="history.days = 3650", env={"EARMARK_DATA_DIR": folder}))
    caller = store.search(Search(limit=1))[0].caller
    for feature, words, path in (
        ("List the newest calls", ["list"], ""),
        ("Find a caller", ["list", "--caller", caller], f"?{urlencode({'caller': caller})}"),
        ("Make the report", ["report"], "/report"),
    ):
        yield feature, "The command", partial(_command, folder, "calls", *words)
        yield feature, "HTTP", partial(lambda path: daemon.http.get(f"/v1/calls{path}").raise_for_status(), path)
    yield "List all calls as CSV", "The command", partial(_command, folder, "calls", "list", "--limit", 0, "--csv")


def _recording_jobs(file: Path, classifier: Classifier, daemon: Daemon, folder: str) -> _Jobs:
    def post(path: str) -> None:
        daemon.http.post(path, content=file.read_bytes()).raise_for_status()

    samples, command = read(file), partial(_command, folder)
    for feature, languages, transcribe in (("Classify", "", False), ("Transcribe", _CANDIDATES, True)):
        options = ["--languages", languages, "--transcribe"] * transcribe
        classify = partial(classifier.classify, languages=languages, transcribe=transcribe)
        yield feature, "The command", partial(command, "classify", file, "--json", *options)
        yield feature, "HTTP", partial(post, f"/v1/classify?languages={languages}&transcribe={transcribe}")
        yield feature, "Python, with a file", partial(classify, file)
        yield feature, "Python, with an array", partial(classify, samples, rate=RATE)
    yield "Push 20 ms packets", "Python, in its own process", partial(_push, classifier.open, samples)
    yield "Push 20 ms packets", "Python, to a daemon", partial(_push, partial(connect, daemon.url), samples)
    yield "Enrol a voice", "The command", partial(command, "speakers", "add", "Voice", file)
    yield "Enrol a voice", "HTTP", partial(post, "/v1/speakers/Voice")


def _command(folder: str, *words: object) -> None:
    variables = environment(EARMARK_DATA_DIR=folder, **SECOND_OPINION)
    subprocess.run([*EARMARK, *map(str, words)], env=variables, capture_output=True, check=True)


def _push(open_stream: Callable[..., Stream], samples: Floats) -> None:
    with open_stream(rate=RATE) as stream:
        for start in range(0, len(samples), _PACKET_SAMPLES):
            stream.push(samples[start : start + _PACKET_SAMPLES])


def _seconds(job: Callable[[], object]) -> float:
    began = time.perf_counter()
    job()
    return time.perf_counter() - began


if __name__ == "__main__":
    cyclopts.run(measure)
