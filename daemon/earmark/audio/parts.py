"""Finds where each part of a file ends, when recordings were joined end to end or a WAV's header is wrong.

FFmpeg would stop after the first part, or decode the next one's header as audio.
"""

import io
import os
import re
from collections.abc import Generator, Iterator
from typing import BinaryIO

_HEAD_BYTES = 4096
_OVERLAP_BYTES = 80
"""More than any signature's length."""
_FILE_STEP_BYTES, _PIPE_STEP_BYTES = 2**16, 2**12


def _signature(pattern: bytes) -> re.Pattern[bytes]:
    return re.compile(pattern, re.DOTALL)


_WAV = _signature(rb"RIFF....WAVE")
_OGG = _signature(rb"OggS\0\x02\0{8}")
_MATROSKA = _signature(rb"\x1aE\xdf\xa3.{1,48}B\x82.{1,8}(webm|matroska)")
_MP4 = _signature(rb"....ftyp")
_SIGNATURES = (
    _WAV,
    _OGG,
    _MATROSKA,
    _MP4,
    _signature(rb"FORM....AIF[FC]"),
    _signature(rb"fLaC[\0\x80]\0\0\x22"),
    _signature(rb"\.snd\0\0.{6}\0\0\0"),
    _signature(rb"#!AMR(-WB)?\n"),
    _signature(rb"RF64....WAVE"),
    _signature(rb"riff\.\x91\xcf\x11"),
    _signature(rb"caff\0\x01\0\0desc"),
    _signature(rb"0&\xb2u\x8ef\xcf\x11\xa6\xd9"),
)
"""Each starts a file, and is too long to occur in audio by chance."""
_OTHER_HEADER = _signature(rb"RIFX|NIST_1A|#!iLBC|ID3[\2-\4]\0")
_ID3 = _signature(rb"ID3[\2-\4]\0")
_ID3_HEADER_BYTES = 10
_MPEG_FRAME = _signature(rb"\xff[\xe0-\xff]")
_WAV_TAGS = tuple(map(_signature, (rb"LIST....(INFO|adtl)", rb"id3 ....ID3", rb"ID3 ....ID3", rb"APETAGEX")))
_CHUNK_NAME = _signature(rb"[\w ]{4}")
_SMALL_CHUNK_BYTES = 2**16
_MOST_JUNK_BYTES = 256
"""After a WAV's audio, this little is padding or an ID3v1 tag."""


class _Bytes:
    """A file's bytes by their offset. A pipe's are held until they are released."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.size = file.seek(0, os.SEEK_END) if file.seekable() else None
        self._held, self._released = bytearray(), 0

    def at(self, offset: int, size: int) -> bytes:
        if self.size is not None:
            self._file.seek(min(offset, self.size))
            return self._file.read(size)
        start = offset - self._released
        while (lacking := start + size - len(self._held)) > 0 and (more := self._file.read(min(lacking, 2**20))):
            self._held += more
        return bytes(self._held[start : start + size])

    def number(self, offset: int, size: int = 4) -> int:
        return int.from_bytes(self.at(offset, size), "little")

    def release(self, offset: int) -> None:
        count = max(min(offset - self._released, len(self._held)), 0)
        del self._held[:count]
        self._released += count


class Part:
    """One recording, as a file for FFmpeg. In a pipe, its end is found as it is read."""

    def __init__(self, data: _Bytes, start: int) -> None:
        self.name = ""
        """What FFmpeg is to know it by."""
        self._data, self._start = data, start
        self._position = self._known_end = start
        head = data.at(start, _OVERLAP_BYTES)
        self._signature = next((signature for signature in _SIGNATURES if signature.match(head)), None)
        self.has_header = bool(self._signature or _OTHER_HEADER.match(head))
        wav_chunk = _wav_data_chunk(data, start) if self._signature is _WAV else None
        self.ends_with_wav_audio = wav_chunk is not None
        self._ends = self._find_end() if wav_chunk is None else _wav_end(data, start, wav_chunk)
        """Offsets that the part reaches. The last is its end."""
        if data.size is not None:
            self._known_end = min(max(self._ends, default=start), data.size)

    def seekable(self) -> bool:
        return self._data.size is not None

    def tell(self) -> int:
        return self._position - self._start

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = max((self._start, self._position, self._known_end)[whence] + offset, self._start)
        return self.tell()

    def read(self, size: int) -> bytes:
        while self._known_end < self._position + size and (end := next(self._ends, None)) is not None:
            self._known_end = end
        content = self._data.at(self._position, max(min(size, self._known_end - self._position), 0))
        self._position += len(content)
        self._data.release(self._position)
        return content

    def following(self) -> "Part | None":
        """The next part, past any tags: one of the same format, a WAV, or a tagged MP3."""
        if not self._signature:
            return None
        self._skip(self._ends)
        while True:
            self._skip(_search(self._data, self._known_end, self._signature, _WAV, _ID3))
            head = self._data.at(self._known_end, _ID3_HEADER_BYTES)
            if not _ID3.match(head) or _MPEG_FRAME.match(self._data.at(self._known_end + _id3_bytes(head), 2)):
                return Part(self._data, self._known_end) if head else None
            self._known_end += 1

    def _skip(self, offsets: Iterator[int]) -> None:
        for offset in offsets:
            self._known_end = offset
            self._data.release(offset)

    def _find_end(self) -> Iterator[int]:
        data, start = self._data, self._start
        if self._signature is _MP4:
            yield _mp4_end(data, start)
        elif self._signature:
            yield (undivided := start + _undivided_bytes(self._signature, data.at(start, _HEAD_BYTES), data.size))
            yield from _search(data, undivided, self._signature, _WAV)
        else:
            yield 2**63


def first_part(file: BinaryIO) -> Part | None:
    """None for an empty file."""
    data = _Bytes(file)
    head = data.at(0, _OVERLAP_BYTES)
    if data.size is None and _MP4.match(head):  # Its index may come last.
        data = _Bytes(io.BytesIO(head + file.read()))
    return Part(data, 0) if head else None


def _search(data: _Bytes, start: int, *signatures: re.Pattern[bytes], stop: int = 2**63) -> Generator[int, None, bool]:
    """Rising offsets, up to the first signature, the end of the file or `stop`. Returns whether it got to `stop`."""
    while start < stop:
        step = min(_PIPE_STEP_BYTES if data.size is None else _FILE_STEP_BYTES, stop - start)
        block = data.at(start, step + _OVERLAP_BYTES)
        clear = min([len(block), *(match.start() for signature in signatures if (match := signature.search(block)))])
        yield (start := start + min(clear, step))
        if clear < step:
            return False
    return True


def _undivided_bytes(signature: re.Pattern[bytes], head: bytes, size: int | None) -> int:
    """How much of a part need not, or must not, be searched for the next."""
    if signature is _OGG and (page := re.search(rb"OggS\0[^\x02]", head)):
        return page.start()  # Each of its tracks begins with the signature.
    if signature is _MATROSKA and (segment := re.search(rb"\x18S\x80g\x01(.{7})", head, re.DOTALL)):
        end = segment.end() + int.from_bytes(segment[1])
        return end if size is not None and end <= size else 1  # A live recorder leaves the length open.
    return 1


def _id3_bytes(header: bytes) -> int:
    """Its length is written in seven bits of each of four bytes."""
    return _ID3_HEADER_BYTES + sum((byte & 0x7F) << 7 * place for place, byte in enumerate(reversed(header[6:])))


def _mp4_end(data: _Bytes, start: int) -> int:
    assert data.size is not None
    offset = start
    while offset < data.size and (offset == start or not _MP4.match(data.at(offset, 8))):
        length = int.from_bytes(data.at(offset, 4))
        length = int.from_bytes(data.at(offset + 8, 8)) if length == 1 else length
        offset = offset + length if length >= 8 else data.size
    return offset


def _wav_data_chunk(data: _Bytes, start: int) -> int | None:
    """None if the header is out of order. FFmpeg may still make sense of it."""
    chunk, has_format = start + 12, False
    while (name := data.at(chunk, 4)) != b"data":
        if name == b"RIFF" or not _CHUNK_NAME.match(name):
            return None
        has_format |= name == b"fmt "
        chunk += 8 + (data.number(chunk + 4) + 1) // 2 * 2
    return chunk if has_format else None


def _wav_end(data: _Bytes, start: int, chunk: int) -> Iterator[int]:
    """The end of its audio. A recorder that was stopped, or that writes to a pipe, never corrected the lengths."""
    riff_end = start + 8 + data.number(start + 4)
    claimed_end = chunk + 8 + data.number(chunk + 4)
    if riff_end == data.size and claimed_end <= riff_end and _ends_audio(data, claimed_end, riff_end):
        yield claimed_end  # The usual file, which needs no search.
        return
    yield chunk + 8
    has_all = yield from _search(data, chunk + 8, _WAV, *_WAV_TAGS, stop=claimed_end)
    if has_all and not _ends_audio(data, claimed_end, riff_end):
        yield from _search(data, claimed_end, _WAV, *_WAV_TAGS)


def _ends_audio(data: _Bytes, offset: int, riff_end: int) -> bool:
    """Whether a chunk, a tag or next to nothing of this WAV follows. Not every writer pads an odd length."""
    rest = data.at(offset, _MOST_JUNK_BYTES + 1)
    for after in (rest, rest[1:]) if rest.startswith(b"\0") else (rest,):
        length = int.from_bytes(after[4:8], "little")
        is_chunk = _CHUNK_NAME.match(after) and (length < _SMALL_CHUNK_BYTES or offset + length < riff_end < 2**31)
        if is_chunk or _ID3.match(after):
            return True
    return len(rest) <= _MOST_JUNK_BYTES or bool(_WAV.search(rest))
