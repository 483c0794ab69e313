"""Removes from one stream whatever the outbound leg or a known prompt explains."""

from typing import NamedTuple

import numpy as np

from earmark.audio.level import is_audible
from earmark.common.units import FRAME_SAMPLES, HOP_FRAMES, HOP_SAMPLES, Floats
from earmark.vad.echo_cancellation import SLACK_SAMPLES, Cancelled, cancel
from earmark.vad.echo_matching import FINGERPRINT_SIZE, PAST_SAMPLES, Alignments, fingerprints
from earmark.vad.prompts import Prompts

_HEARD_HOPS = 12
"""The echo's path is estimated over so many."""
_LONGEST_DELAY_HOPS = 15
"""A satellite link's round trip, with its jitter buffers."""
_LOUDEST_ECHO = 10.0
"""A sound that is 10 dB stronger on the way in is the caller's, and has leaked into the outbound leg."""


class EchoFree(NamedTuple):
    samples: Floats
    """Without the echo."""
    is_playing: bool = False
    """A prompt or the outbound leg is being played to the caller."""
    missed: tuple[int, ...] = ()
    """How many hops ago there was only echo, in the moment that it took to recognise."""


class EchoFilter:
    def __init__(self, prompts: Prompts | None) -> None:
        self._prompts = prompts
        self._in_prompts = prompts and Alignments(len(prompts.fingerprints))
        self._outbound: _Outbound | None = None
        self._heard = np.zeros(_HEARD_HOPS * HOP_SAMPLES, np.float32)
        self._was_matched = False

    def filter(self, samples: Floats, outbound: Floats | None) -> EchoFree:
        """Take in a hop, with the outbound leg's hops up to the same moment, if the stream has such a leg."""
        if outbound is None and self._prompts is None:
            return EchoFree(samples)
        self._heard = np.concatenate([self._heard[HOP_SAMPLES:], samples])
        hop = fingerprints(self._heard[-PAST_SAMPLES - HOP_SAMPLES :])
        of_outbound, of_prompt = self._against_outbound(hop, outbound), self._against_prompts(hop)
        is_playing = bool(of_prompt) or (outbound is not None and is_audible(outbound))
        was_matched, self._was_matched = self._was_matched, bool(cancelled := of_prompt or of_outbound)
        if cancelled is None:
            return EchoFree(samples, is_playing)
        missed = () if was_matched else tuple((np.flatnonzero(cancelled.is_echo[-2::-1]) + 1).tolist())
        return EchoFree(cancelled.samples[-HOP_SAMPLES:] * ~cancelled.is_echo[-1], is_playing, missed)

    def _against_outbound(self, hop: Floats, samples: Floats | None) -> Cancelled | None:
        if samples is None:
            return None
        outbound = self._outbound = self._outbound or _Outbound()
        outbound.add(samples)
        place = outbound.alignments.match(hop, outbound.fingerprints)
        cancelled = self._cancel(outbound.samples, None if place is None else place + _HEARD_HOPS * HOP_FRAMES)
        return cancelled if cancelled and cancelled.gain < _LOUDEST_ECHO else None

    def _against_prompts(self, hop: Floats) -> Cancelled | None:
        if not (self._prompts and self._in_prompts):
            return None
        self._in_prompts.move(HOP_FRAMES)
        return self._cancel(self._prompts.samples, self._in_prompts.match(hop, self._prompts.fingerprints))

    def _cancel(self, reference: Floats, place: int | None) -> Cancelled | None:
        if place is None:
            return None
        end = place * FRAME_SAMPLES + HOP_SAMPLES + SLACK_SAMPLES
        start = end - len(self._heard) - 2 * SLACK_SAMPLES
        aligned = np.pad(reference[max(start, 0) : end], (max(-start, 0), max(end - len(reference), 0)))
        return cancel(self._heard, aligned.astype(np.float32)) if is_audible(aligned) else None


class _Outbound:
    """The leg's latest audio. The fingerprints are of all but the first `_HEARD_HOPS` of the samples."""

    def __init__(self) -> None:
        self.fingerprints = np.zeros(((_LONGEST_DELAY_HOPS + 1) * HOP_FRAMES, FINGERPRINT_SIZE), np.float32)
        self.samples = np.zeros(len(self.fingerprints) * FRAME_SAMPLES + _HEARD_HOPS * HOP_SAMPLES, np.float32)
        self.alignments = Alignments(len(self.fingerprints))

    def add(self, samples: Floats) -> None:
        """Mostly one hop; none while the leg is late, and several when it catches up."""
        frames = len(samples) // FRAME_SAMPLES
        self.alignments.move(HOP_FRAMES - frames)
        if new := min(frames, len(self.fingerprints)):
            self.samples = np.concatenate([self.samples, samples])[-len(self.samples) :]
            latest = fingerprints(self.samples[-PAST_SAMPLES - new * FRAME_SAMPLES :])
            self.fingerprints = np.concatenate([self.fingerprints[new:], latest])
