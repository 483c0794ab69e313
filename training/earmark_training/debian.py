"""`python -m earmark_training.debian --out DIR`: manifests of the words, prompts and music in Debian's packages."""

import csv
import gzip
import re
import zlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, islice
from pathlib import Path

from earmark.audio.files import read
from earmark.common.units import RATE
from earmark.datasets.manifest import Clip
from earmark.errors import AudioError, EarmarkError
from earmark.language.codes import CODES
from earmark_training.command import log, run

_MUSIC = {
    "csmash-demosong": "games/csmash/*.ogg",
    "drascula-music": "scummvm/drascula/audio/*.ogg",
    "fretsonfire-songs-muldjord": "games/fretsonfire/data/songs/muldjord/*/song.ogg",
    "fretsonfire-songs-sectoid": "games/fretsonfire/data/songs/sectoid/*/*.ogg",
    "frozen-bubble-data": "games/frozen-bubble/snd/*zik*.ogg",
    "hyperrogue-music": "hyperrogue/music/*.ogg",
    "lincity-ng-data": "games/lincity-ng/music/default/*.ogg",
    "planetblupi-music-ogg": "planetblupi/music/*.ogg",
    "singularity-music": "games/singularity/music/*.ogg",
    "wesnoth-1.16-music": "games/wesnoth/1.16/data/core/music/[!s]*.ogg",
    "xmoto-data": "games/xmoto/Textures/Musics/*.ogg",
}
_WORDS = {
    "ktuberling-data": ("ktuberling/sounds/*/*.*", r"/sounds/(\w\w)/"),
    "tuxpaint-stamps-default": ("tuxpaint/stamps/**/*_desc_*.ogg", r"_desc_(\w\w)\.ogg"),
}
_DIGITS = {"asterisk-core-sounds-*-wav": ("asterisk/sounds/*_*_*_*/digits/[0-9]*.wav", r"/sounds/(\w\w)_(?!.*Menardi)")}
_HOLD_MUSIC = {"asterisk-moh-opsound-wav": "asterisk/moh/*.wav"}
_MOST_A_VOICE = 80
_SHORTEST_PROMPT, _LONGEST_PROMPT = 2, 5


def write(*, out: Path, share: Path = Path("/usr/share")) -> None:
    """Write train.csv, of music and words, dev.csv, of digits and hold music, and texts.csv, of prompts.

    Args:
        out: The folder for the manifests.
        share: Where the packages' files are. docs/training.md lists the packages.
    """
    out.mkdir(parents=True, exist_ok=True)
    for split, music, words in (("train", _MUSIC, _WORDS), ("dev", _HOLD_MUSIC, _DIGITS)):
        try:
            clips = [*_music(share, music), *_words(share, words)]
        except EarmarkError as error:
            log.warning("no %s.csv: %s", split, error)
            continue
        write_manifest(out / f"{split}.csv", split, clips)
    if prompts := [*_prompts(share)]:
        write_manifest(out / "texts.csv", "dev", prompts)


def write_manifest(path: Path, split: str, clips: Sequence[Clip]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, Clip.model_fields)
        writer.writeheader()
        writer.writerows(clip.model_dump() | {"split": split} for clip in clips)
    log.info("wrote %d rows to %s", len(clips), path)


def _prompts(share: Path) -> Iterator[Clip]:
    """Asterisk's sentences with their texts. A digit or a bracket would not be written as it is spoken."""
    for listing in sorted(share.resolve().glob("doc/asterisk-core-sounds-??/core-sounds-??.txt.gz")):
        language, lines = listing.parent.name[-2:], gzip.decompress(listing.read_bytes()).decode(errors="replace")
        texts = dict(re.findall(r"(?m)^([\w-]+): *([^\d\[(<\n]+)$", lines))
        found = (path for path in share.resolve().glob(f"asterisk/sounds/{language}_*_*_*/*.wav") if path.stem in texts)
        shuffled = _readable(sorted(found, key=lambda path: zlib.crc32(path.name.encode())))
        fitting = ((path, seconds) for path, seconds in shuffled if _SHORTEST_PROMPT <= seconds <= _LONGEST_PROMPT)
        for path, seconds in islice(fitting, _MOST_A_VOICE):
            text = texts[path.stem].strip()
            yield Clip(
                path=path, set="prompts", language=language, speaker=path.parent.name, seconds=seconds, text=text
            )


def _files(share: Path, package: str, pattern: str) -> list[Path]:
    if not (paths := sorted(share.resolve().glob(pattern))):
        raise EarmarkError(f"{share} lacks the files of Debian's {package}")
    return paths


def _music(share: Path, packages: dict[str, str]) -> Iterator[Clip]:
    for package, pattern in packages.items():
        for path, seconds in _readable(_files(share, package, pattern)):
            yield Clip(path=path, set=package, label="music", seconds=seconds)


def _words(share: Path, packages: dict[str, tuple[str, str]]) -> Iterator[Clip]:
    """A package has one voice for each language."""
    for package, (pattern, naming) in packages.items():
        named = ((re.search(naming, path.as_posix()), path) for path in _files(share, package, pattern))
        shuffled = sorted((found[1], zlib.crc32(path.name.encode()), path) for found, path in named if found)
        for language, rows in groupby(shuffled, lambda row: row[0]):
            if language in CODES:
                for path, seconds in islice(_readable(path for *_, path in rows), _MOST_A_VOICE):
                    speaker = f"{pattern.partition('/')[0]}-{language}"
                    yield Clip(path=path, set="words", language=language, speaker=speaker, seconds=seconds)


def _readable(paths: Iterable[Path]) -> Iterator[tuple[Path, float]]:
    for path in paths:
        try:
            yield path, round(len(read(path)) / RATE, 2)
        except AudioError as error:
            log.warning("left out %s", error)


if __name__ == "__main__":
    run(write)
