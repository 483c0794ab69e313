"""`earmark bench`"""

import os
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

from earmark.cli.options import Config, Languages
from earmark.errors import EarmarkError

_CALLS_A_CORE = (10, 25, 50, 75)
_MOST_CALLS = 1000


def bench(
    *recordings: Path,
    calls: str | None = None,
    seconds: Annotated[int, Parameter(validator=validators.Number(gte=1, lte=600))] = 30,
    ramp: Annotated[float, Parameter(validator=validators.Number(gte=0, lte=600))] = 10,
    config: Config = None,
    languages: Languages = None,
    json: bool = False,
) -> None:
    """See how many telephone calls this machine carries. Starts a daemon of its own, on loopback.

    Args:
        recordings: Files or folders of speech, one caller to a file. By default the synthetic demo, which costs
            more than real calls do, since its voice and language keep changing.
        calls: The calls in each round, such as 1,50,100. By default they rise until a round is not carried.
        seconds: The length of each call.
        ramp: The seconds over which a round's calls arrive.
        json: Print one JSON object for each round.
    """
    from earmark.audio.folders import recordings_at
    from earmark.bench import rounds
    from earmark.bench.caller import read_talks
    from earmark.bench.daemon import running
    from earmark.common.assets import DEMO_RECORDING
    from earmark.settings import Settings

    counts, settings = _counts(calls), Settings.load(config, languages=languages)
    files = [file for path in recordings for file in recordings_at(path)]
    talks = read_talks(files or [DEMO_RECORDING], seconds)[: max(counts)]
    played = []
    with running(settings) as daemon:
        if not json:
            print(f"Each round takes {seconds + ramp:g} s.\n{rounds.HEADING}", flush=True)
        unloaded = rounds.unloaded_languages(daemon, talks)
        for count in counts:
            played.append(latest := rounds.play(daemon, unloaded, count, ramp))
            print(latest.model_dump_json() if json else rounds.row(latest), flush=True)
            if calls is None and not latest.was_carried:
                break
    if not json:
        print(rounds.verdict(played))


def _counts(calls: str | None) -> list[int]:
    if calls is None:
        return sorted({1, *(min(each * (os.cpu_count() or 1), _MOST_CALLS) for each in _CALLS_A_CORE)})
    words = calls.replace(",", " ").split()
    if not words or not all(word.isdecimal() and 1 <= int(word) <= _MOST_CALLS for word in words):
        raise EarmarkError(f"--calls takes numbers from 1 to {_MOST_CALLS}, such as 1,50,100, not {calls!r}")
    return [*map(int, words)]
