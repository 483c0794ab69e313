"""Runs the targets under atheris, each in a process of its own."""

import random
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import atheris
import cyclopts

FINDINGS = Path(__file__).with_name("findings")
_VALUE = re.compile(rb"""-?[\d.]+|"[^"]*"|true|false""")
_ODD_VALUES = (
    *(
        b"0",
        b"-1",
        b"1e999",
        b"1e-999",
        b"nan",
        b"NaN",
        b"inf",
        b"9" * 30,
        b"9" * 5000,
        b"true",
        b"null",
        b"1979-05-27",
    ),
    *(b"[]", b"{}", b"[[1]]", b'["en", 1]', b'{"en": []}', b"[" * 2000, b'""', b'" "', b'"~x"', b'"\\u0000"'),
    *(b'"\\ud800"', '"²İ"'.encode(), b'"[::"', b'"other"', b'"es:nan"', b'"8k"', b'"' + b"a" * 600 + b'"'),
)


def fuzz(*target: str, seconds: int = 60) -> None:
    """Each input that breaks a target is saved in fuzzing/findings, where the test suite replays it.

    Args:
        target: By default, all of them.
        seconds: For each.
    """
    with atheris.instrument_imports(include=["earmark", "earmark_training"]):
        from fuzzing.targets import TARGETS

    if len(target) != 1:
        command = [sys.executable, "-m", "fuzzing", f"--seconds={seconds}"]
        sys.exit(max([subprocess.call([*command, name]) for name in target or TARGETS]))
    (name,) = target
    if name not in TARGETS:
        sys.exit(f"no target is called {name!r}; there are {', '.join(TARGETS)}")

    corpus = Path(tempfile.gettempdir(), "earmark-fuzzing", name)
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(TARGETS[name].seeds):
        (corpus / f"seed-{number}").write_bytes(seed)
    options = [f"-max_total_time={seconds}", f"-artifact_prefix={FINDINGS}/{name}-", "-max_len=8192", "-timeout=10"]
    print(f"Fuzzing {name}", file=sys.stderr)
    atheris.Setup([name, str(corpus), *options], TARGETS[name].check, custom_mutator=_mutate)
    atheris.Fuzz()


def _mutate(data: bytes, most: int, seed: int) -> bytes:
    """JSON is parsed in Rust, where atheris sees no branches. So half of the mutations swap a whole value."""
    chance = random.Random(seed)
    if chance.random() < 0.5 and (values := list(_VALUE.finditer(data))):
        value = chance.choice(values)
        return (data[: value.start()] + chance.choice(_ODD_VALUES) + data[value.end() :])[:most]
    return atheris.Mutate(data, most)


cyclopts.run(fuzz)
