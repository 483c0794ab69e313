"""Synthesises the demo's recording from the sentences below: `.venv/bin/python scripts/make_demo.py`.

Needs Debian's espeak-ng, ffmpeg, festival, festvox-us-slt-hts, festvox-ru and festvox-ca-ona-hts.
Only their output is shipped, and daemon/earmark/ingest/demo.txt credits them. A voice that joins recordings carries
their licence into its output, so choose such a voice only if that licence is permissive.
"""

import subprocess
import tempfile
from pathlib import Path

import numpy as np

from earmark.audio.files import read
from earmark.common.assets import DEMO_RECORDING
from earmark.common.units import RATE, Floats

_RMS = 0.07
_PAUSE_SECONDS = 1.2


def festival(voice: str, text: str, encoding: str = "utf-8") -> Floats:
    return _spoken(["text2wave", "-eval", f"(voice_{voice})", "-o"], text.encode(encoding))


def espeak(voice: str, text: str) -> Floats:
    return _spoken(["espeak-ng", "--stdin", "-v", voice, "-s", "160", "-w"], text.encode())


def _spoken(command: list[str], text: bytes) -> Floats:
    """The command ends with the option that names its output."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "speech.wav"
        subprocess.run([*command, path], input=text, check=True)
        samples = read(path)
    return np.pad(samples * (_RMS / samples.std()), (0, round(_PAUSE_SECONDS * RATE)))


def main() -> None:
    turns = [
        festival(
            "cmu_us_slt_arctic_hts",
            "Hello, and thank you for listening. None of the voices that you are about to hear is real. "
            "Watch the probabilities move as each of us takes a turn.",
        ),
        festival(
            "msu_ru_nsh_clunits",
            "Здравствуйте. Я уже неделю жду свою посылку и хотел бы узнать, когда её наконец привезут. "
            "Завтра я буду дома весь день.",
        ),
        festival(
            "upc_ca_ona_hts",
            "Bon dia. Aquest vespre vull anar a sopar amb els meus amics. "
            "Que teniu cap taula lliure a prop de la finestra? Moltes gràcies, i fins després.",
            encoding="latin-1",
        ),
        espeak(
            "es+m3",
            "Buenos días. Llamo porque quiero cambiar la fecha de mi viaje. "
            "¿Puede decirme si quedan billetes para el próximo lunes por la mañana?",
        ),
    ]
    raw = ["-f", "f32le", "-ar", str(RATE), "-i", "-"]
    opus = ["-c:a", "libopus", "-b:a", "28k", "-fflags", "+bitexact"]
    samples = np.concatenate(turns).astype("<f4")
    subprocess.run(["ffmpeg", "-v", "error", "-y", *raw, *opus, DEMO_RECORDING], input=samples.tobytes(), check=True)


if __name__ == "__main__":
    main()
