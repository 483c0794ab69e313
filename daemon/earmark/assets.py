"""Where the page and the shipped models are: inside the wheel, or at the top of a checkout."""

from pathlib import Path

_PACKAGE = Path(__file__).parent
_ROOT = _PACKAGE if (_PACKAGE / "models").is_dir() else _PACKAGE.parents[1]

FRONTEND = _ROOT / "frontend"
ADAPTERS = sorted((_ROOT / "models").glob("whisper-*"))
VAD_MODEL = _ROOT / "models" / "vad"
VOICE_MODEL = _ROOT / "models" / "voice"
SPEAKER_MODEL = _ROOT / "models" / "speaker"
LIGHT_MODEL = _ROOT / "models" / "light"
