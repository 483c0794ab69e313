"""The machine's audio inputs, through PortAudio."""

import re
from contextlib import suppress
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


def rescan() -> None:
    """PortAudio lists the devices once, when it starts. No stream may be open."""
    with suppress(AudioError):
        sounddevice = portaudio()
        sounddevice._terminate()
        sounddevice._initialize()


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


def find_input(name: str | None, like: str | None = None) -> Input:
    """The default input, or the one with this name, or the only one whose name contains it.

    `like` is what the name found before. While that device is away, no other may take its place.
    """
    available = [device for device in inputs() if like is None or _model(device.name) == _model(like)]
    if not available:
        raise AudioError(f"{like!r} is not connected" if like else "no audio input was found")
    if name is None:
        return max(available, key=lambda device: device.is_default)
    partial = [device for device in available if name.lower() in device.name.lower()]
    matches = [device for device in partial if name.lower() == device.name.lower()] or partial
    matches = matches or (available if like else [])
    if len({device.name for device in matches}) != 1:
        choices = ", ".join(repr(device.name) for device in matches or available)
        raise AudioError(f"{'several inputs match' if matches else 'no input matches'} {name!r}. Choose from {choices}")
    return matches[0]


def _model(name: str) -> str:
    """ALSA's number for a card can change when it is plugged in again."""
    return re.sub(r" \(hw:\d+,", " (hw:", name)
