"""How long each feature takes through the command line, HTTP and Python, on a short and a long recording.

Run it from the checkout, with the `test` extra: `python -m benchmarks.interfaces SHORT LONG`. Enrolment needs one voice
in each, and at most ten minutes.
"""

import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import cyclopts

from earmark import Classifier, Settings, connect
from earmark.api.push.streams import Stream
from earmark.audio.files import read
from earmark.common.units import RATE, Floats
from tests.support.daemon import EARMARK, SECOND_OPINION, Daemon, environment

_CANDIDATES = "en,es,fr,de"
_PACKET_SAMPLES = RATE // 50


def measure(short: Path, long: Path, /) -> None:
    """Print a Markdown table. Everything runs once on the short recording first, so that its models are loaded."""
    with tempfile.TemporaryDirectory() as folder, Daemon(env=SECOND_OPINION) as daemon:
        classifier = Classifier(Settings(data_dir=Path(folder)))
        print(f"| feature | interface | {short.name} | {long.name} |\n|---|---|---|---|")
        for small, large in zip(*(_jobs(file, classifier, daemon, folder) for file in (short, long)), strict=True):
            _, *seconds = (_seconds(job) for _, _, job in (small, small, large))
            print(f"| {small[0]} | {small[1]} | {seconds[0]:.2f} s | {seconds[1]:.2f} s |", flush=True)


def _jobs(
    file: Path, classifier: Classifier, daemon: Daemon, folder: str
) -> Iterator[tuple[str, str, Callable[[], object]]]:
    def command(*words: object) -> None:
        variables = environment(EARMARK_DATA_DIR=folder, **SECOND_OPINION)
        subprocess.run([*EARMARK, *map(str, words)], env=variables, capture_output=True, check=True)

    def post(path: str) -> None:
        daemon.http.post(path, content=file.read_bytes()).raise_for_status()

    samples = read(file)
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
