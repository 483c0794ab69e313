"""Files without a header, by the suffixes that Asterisk, FreeSWITCH and others give them."""

from typing import NamedTuple

import av


class RawFormat(NamedTuple):
    demuxer: str
    options: dict[str, str]
    decoder: str | None = None
    """For an encoding that FFmpeg decodes and has no demuxer for."""

    def make_decoder(self) -> av.AudioCodecContext | None:
        if not self.decoder:
            return None
        decoder = av.CodecContext.create(self.decoder, "r")
        assert isinstance(decoder, av.AudioCodecContext)
        decoder.rate, decoder.layout = 8000, "mono"
        return decoder


def _pcm(demuxer: str, rate: int = 8000) -> RawFormat:
    return RawFormat(demuxer, {"sample_rate": str(rate)})


_LINEAR_RATES = {"": 8000, "44": 44_100} | {str(kHz): 1000 * kHz for kHz in (8, 12, 16, 24, 32, 48, 96, 192)}

HEADERLESS: dict[str, RawFormat] = {
    **dict.fromkeys((".ul", ".ulaw", ".ulw", ".mu", ".mulaw", ".pcmu", ".g711u"), _pcm("mulaw")),
    **dict.fromkeys((".al", ".alaw", ".alw", ".pcma", ".g711a"), _pcm("alaw")),
    **{f".{stem}{kHz}": _pcm("s16le", rate) for stem in ("sln", "slin") for kHz, rate in _LINEAR_RATES.items()},
    # FreeSWITCH's. The number is the rate, and for the last two also the width.
    ".r8": _pcm("s16le"),
    ".r16": _pcm("s16le", 16_000),
    ".r24": _pcm("s24le", 24_000),
    ".r32": _pcm("s32le", 32_000),
    # RFC 3551 packs G.726 from the low bits, and AAL2 from the high ones.
    **{f".g726-{8 * bits}": RawFormat("g726le", {"code_size": str(bits)}) for bits in (2, 3, 4, 5)},
    **{f".aal2-g726-{8 * bits}": RawFormat("g726", {"code_size": str(bits)}) for bits in (2, 3, 4, 5)},
    ".g722": RawFormat("g722", {}),
    ".g729": RawFormat("g729", {}),
    ".gsm": RawFormat("gsm", {}),
    ".vox": RawFormat("u8", {"sample_rate": "4000"}, "adpcm_ima_oki"),  # Two samples to a byte.
}

UNREADABLE: dict[str, str] = {
    **dict.fromkeys(
        (".raw", ".pcm", ".l16"),
        "does not say its rate and encoding; save it as WAV, or name it .ulaw, .alaw, .sln or .sln16",
    ),
    ".g711": "does not say whether it is μ-law or A-law; name it .ulaw or .alaw",
    ".g726": "does not say its bit rate and packing; name it .g726-32 (or -16, -24, -40), or .aal2-g726-32",
    **dict.fromkeys(
        (".adpcm", ".g719", ".g723", ".g723sf", ".ilbc", ".siren7", ".siren14"),
        "is in an encoding that Earmark cannot read without a header; save it as WAV",
    ),
}
"""Why a file of this name is refused, if it has no header."""
