"""Where the shipped files are. The page and the models lie inside the wheel, or at the top of a checkout."""

from pathlib import Path

_PACKAGE = Path(__file__).parents[1]
_ROOT = _PACKAGE / "data" if (_PACKAGE / "data").is_dir() else _PACKAGE.parents[1]

FRONTEND = _ROOT / "frontend"
ADAPTERS = sorted((_ROOT / "models").glob("whisper-*"))
VAD_MODEL, VOICE_MODEL, SPEAKER_MODEL, LIGHT_MODEL = (
    _ROOT / "models" / n for n in ("vad", "voice", "speaker", "light")
)
DIARIZATION_MODEL = _ROOT / "models" / "diarization"
TURBO_STAND_INS = _ROOT / "models" / "turbo-stand-ins"
MIXING_MODEL = _ROOT / "models" / "mixing"
POLICY = _ROOT / "models" / "policy"
DEMO_RECORDING = _PACKAGE / "ingest" / "demo.opus"
