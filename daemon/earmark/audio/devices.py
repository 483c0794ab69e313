"""The machine's audio inputs, through PortAudio."""

from dataclasses import dataclass
from types import ModuleType

from earmark.errors import AudioError

_SOUND_SERVER_CHANNELS = 32
"""ALSA's doors to PulseAudio and PipeWire claim at least this many, nearly all of them empty."""


@dataclass(frozen=True)
class Input:
    index: int
    name: str
    rate: int
    channels: int
    is_default: bool


def portaudio() -> ModuleType:
    """The sounddevice module, which cannot even be imported without PortAudio."""
    try:
        import sounddevice
    except Exception as error:  # OSError, or its own PortAudioError
        raise AudioError(
            f"PortAudio is missing or cannot start ({error}). On Debian or Ubuntu: sudo apt install libportaudio2"
        ) from error
    return sounddevice


def inputs() -> list[Input]:
    sounddevice = portaudio()
    return [
        Input(
            device["index"],
            device["name"],
            round(device["default_samplerate"]),
            channels if channels < _SOUND_SERVER_CHANNELS else 2,
            device["index"] == sounddevice.default.device[0],
        )
        for device in sounddevice.query_devices()
        if (channels := device["max_input_channels"])
    ]


def find_input(name: str | None) -> Input:
    """The default input, or the one with this name, or the only one whose name contains it."""
    available = inputs()
    if not available:
        raise AudioError("no audio input was found. Connect one and start Earmark again")
    if name is None:
        return max(available, key=lambda device: device.is_default)
    partial = [device for device in available if name.lower() in device.name.lower()]
    matches = [device for device in partial if name.lower() == device.name.lower()] or partial
    if len({device.name for device in matches}) != 1:
        choices = ", ".join(repr(device.name) for device in matches or available)
        raise AudioError(f"{'several inputs match' if matches else 'no input matches'} {name!r}. Choose from {choices}")
    return matches[0]
