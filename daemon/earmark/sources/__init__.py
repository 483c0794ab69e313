"""The audio that the daemon opens by itself: microphones, files, URLs and the demo."""

from collections.abc import Iterable
from pathlib import Path

from earmark.audio.files import Recording
from earmark.errors import AudioError, SettingsError
from earmark.server.services import Services
from earmark.sources.demo import start_demo
from earmark.sources.microphone import MicrophoneSource
from earmark.sources.playback import play_file
from earmark.sources.url import follow, is_url, url_name


def is_microphone(source: str) -> bool:
    return source == "mic" or source.startswith("mic:")


def check_sources(sources: Iterable[str]) -> None:
    """A file that cannot be played is a mistake in the settings, and stops the start."""
    for source in sources:
        if is_url(source):
            url_name(source)
        elif source not in ("none", "demo") and not is_microphone(source):
            try:
                with Recording(Path(source).expanduser()):
                    pass
            except AudioError as error:
                raise SettingsError(
                    f"source {error}. A source is mic, mic:NAME, demo, none, a file or a URL"
                ) from error


def start_sources(services: Services) -> None:
    taken = {"demo"}
    for source in dict.fromkeys(services.settings.sources):
        if source == "demo":
            start_demo(services, repeat=True)
        elif is_microphone(source):
            stream = _stream_id(source, taken)
            services.spawn_source(stream, MicrophoneSource(services, stream, source.partition(":")[2]).run())
        elif is_url(source):
            stream = _stream_id(url_name(source), taken)
            services.spawn_source(stream, follow(services, stream, source))
        elif source != "none":
            path = Path(source).expanduser()
            stream = _stream_id(path.name, taken)
            services.spawn_source(stream, play_file(services, stream, path))


def _stream_id(name: str, taken: set[str]) -> str:
    stem = "".join(character if character.isprintable() and character != "/" else "_" for character in name[:120])
    numbered = (f"{stem}-{number}" for number in range(2, len(taken) + 3))
    stream = next(candidate for candidate in (stem, *numbered) if candidate not in taken)
    taken.add(stream)
    return stream
