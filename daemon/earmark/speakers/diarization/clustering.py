"""Online clustering of one stream's speech: hops into blocks, blocks into clusters, and clusters into voices.

One person can need several clusters, as when they laugh or shout. Positions are in hops of speech.
"""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import reduce
from itertools import groupby, islice, takewhile
from typing import NamedTuple, TypeAlias

import numpy as np

from earmark.common.units import Floats
from earmark.speakers.diarization.beam import REVISED_BLOCKS, Beam
from earmark.speakers.diarization.model import DiarizationModel, model_outputs
from earmark.speakers.diarization.resegmentation import resegment, split
from earmark.speakers.gallery import Evidence
from earmark.speakers.scoring import Embedding, ScoreCalibration
from earmark.speakers.settings import MOST_VOICES

TRAITS, SHIPPED_TRAITS = "traits", "shipped traits"
"""The keys of the voice model's evidence, beside the speaker models' ids. The second is there if a user's is first."""

FIRST_BLOCK_HOPS, _BLOCK_HOPS, _DOUBTFUL_BLOCK_HOPS, _SURE = 3, 4, 2, 0.95
"""The first gives the first gender. After a pause and in doubt they are shorter, so that a change shows sooner."""
_KEPT_BLOCKS = 2000
"""About ten minutes, for the second pass. It bounds that pass's time and a stream's memory."""
MOST_KEPT_HOPS = _KEPT_BLOCKS * _BLOCK_HOPS
_KEPT_RUNS = 10_000
_TELLING_HOPS = 50
"""With less among the kept blocks, a voice has only a few strays there, which say nothing of its older speech."""
_IS_PAIR = ~np.tri(2 * MOST_VOICES, dtype=bool)
"""The second pass may add as many clusters as the first has."""


@dataclass(eq=False)
class Cluster:
    """The speech of one state of the hidden Markov model."""

    evidence: Evidence = field(default_factory=dict)
    hops: int = 0
    end: int = 0
    label: str | None = None
    """`unknown-N`, once it has needed one."""


class Voice(NamedTuple):
    clusters: tuple[Cluster, ...]
    evidence: Evidence

    @property
    def hops(self) -> int:
        return sum(cluster.hops for cluster in self.clusters)


@dataclass(slots=True)
class Block:
    start: int
    pause: int
    """The hops of silence before it."""
    hops: int = 0
    evidence: Evidence = field(default_factory=dict)
    features: Floats = field(init=False)
    cluster: Cluster | None = None

    def outputs(self, shipped: str) -> Floats:
        """Of the shipped models. `shipped` is the speaker model's id."""
        return model_outputs(self.evidence[shipped], self.evidence.get(SHIPPED_TRAITS, self.evidence[TRAITS]))


Run: TypeAlias = tuple[int, Cluster]
"""From which position on it is that cluster's speech."""
Review: TypeAlias = Callable[[Sequence[Block], str, int | None], np.ndarray]
"""From the blocks, the shipped speaker model's id and any known number of speakers to each block's voice, from 0."""


class Clustering:
    def __init__(
        self, model: DiarizationModel, shipped: str, merging: tuple[str, ScoreCalibration], speakers: int | None = None
    ) -> None:
        """`shipped` is the shipped speaker model's id. `merging` is the id and calibration of the one that merges."""
        self._model, self._shipped, self._merging, self._speakers = model, shipped, merging, speakers
        self._beam = Beam(model, speakers)
        self._clusters: list[Cluster] = []
        """One for each of the beam's states."""
        self._blocks: deque[Block] = deque()
        self._old_runs: deque[Run] = deque(maxlen=_KEPT_RUNS)
        self._retired_labels: set[str | None] = set()
        self._open = Block(0, 0)
        self._closed: Block | None = None
        self.voices: list[Voice] = []
        self.posterior: Floats = np.ones(1)
        """Of each voice at the latest block, and then of one that has not spoken."""

    @property
    def position(self) -> int:
        return self._open.start + self._open.hops

    @property
    def latest(self) -> Voice | None:
        return self.voice_of(self._blocks[-1].cluster) if self._blocks else None

    def voice_of(self, cluster: Cluster | None) -> Voice | None:
        return next((voice for voice in self.voices if cluster in voice.clusters), None)

    def labels(self) -> set[str | None]:
        """Those in use, or retired with their voices."""
        return self._retired_labels | {cluster.label for cluster in self._clusters}

    def add(self, evidence: Evidence) -> bool:
        """Take in a hop, which has no evidence unless it is speech. Returns whether a block has been clustered."""
        self.offer(evidence)
        return self.settle()

    def offer(self, evidence: Evidence) -> Beam | None:
        """The first half of `add`. If a block is complete, it returns the beam, which may then step with others."""
        block = self._open
        if not evidence:
            self._close()
            self._open.pause += 1
        else:
            block.evidence, block.hops = _sum(block.evidence, evidence), block.hops + 1
            length = 1 if block.pause else _BLOCK_HOPS if max(self.posterior) >= _SURE else _DOUBTFUL_BLOCK_HOPS
            if block.hops >= (length if self._blocks else FIRST_BLOCK_HOPS):
                self._close()
        return self._beam if self._closed else None

    def settle(self) -> bool:
        """The second half of `add`."""
        block, self._closed = self._closed, None
        if block:
            self._step(block)
            self._group()
        return bool(block)

    def flush(self) -> bool:
        """Cluster the block under way, if there is one."""
        self._close()
        return self.settle()

    def change_at(self, position: int) -> None:
        """Another voice is known to have begun then."""
        self.flush()
        again: list[Block] = []
        while len(self._beam.path) > 1 and (block := self._blocks[-1]).start + block.hops // 2 >= position:
            self._beam.undo(block.features, block.hops)
            self._assign(self._blocks.pop(), None)
            again.insert(0, block)
        for block in again:
            self._beam.offer(block.features, block.hops, block.pause, is_change=block is again[0])
            self._step(block)
        self._group()

    def began(self, voice: Voice) -> int:
        """Where the latest blocks became that voice's, if that is within the beam's reach."""
        recent = islice(reversed(self._blocks), REVISED_BLOCKS)
        return min((b.start for b in takewhile(lambda b: b.cluster in voice.clusters, recent)), default=self.position)

    def last_blocks(self) -> list[Block]:
        """After the last hop: those that a second pass may give to another voice."""
        self.flush()
        return [block for block in self._blocks if block.cluster in self._clusters]

    def finish(self, review: Review | None = None) -> list[Run]:
        """Make the second pass, or have the `review` make it. Nothing may be added afterwards."""
        if (blocks := self.last_blocks()) and review:
            self._review(blocks, review)
        elif blocks:
            self._refine(blocks)
        runs = [*self._old_runs, *((block.start, block.cluster) for block in self._blocks if block.cluster)]
        self._blocks.clear()
        return [next(run) for _, run in groupby(runs, lambda run: run[1])]

    def _review(self, blocks: Sequence[Block], review: Review) -> None:
        """Each voice so far becomes the one that gets most of its blocks, which keeps its label and older speech."""
        present, gone = [], []
        for voice in sorted(self.voices, key=lambda voice: -voice.hops):
            hops = [block.hops * (block.cluster in voice.clusters) for block in blocks]
            if sum(hops) >= min(voice.hops, _TELLING_HOPS):
                present.append((voice, hops))
            else:
                gone.append([*voice.clusters])
        numbers = review(blocks, self._shipped, self._speakers and max(1, self._speakers - len(gone)))
        groups: list[list[Cluster]] = [[] for _ in range(numbers.max() + 1)]
        for voice, hops in present:
            groups[np.bincount(numbers, hops).argmax()] += voice.clusters
        for block, number in zip(blocks, numbers.tolist(), strict=True):
            if not (group := groups[number]):
                group.append(Cluster())
            self._assign(block, block.cluster if block.cluster in group else group[0])
        spoken = filter(None, (tuple(cluster for cluster in group if cluster.hops) for group in groups + gone))
        self.voices = [Voice(own, reduce(_sum, (cluster.evidence for cluster in own))) for own in spoken]
        self._clusters = [cluster for voice in self.voices for cluster in voice.clusters]

    def _refine(self, blocks: Sequence[Block]) -> None:
        self._resegment(blocks, splits=False)
        while len(self.voices) < (self._speakers or MOST_VOICES):
            before, count = [block.cluster for block in blocks], len(self.voices)
            self._resegment(blocks, splits=True)
            self._group(self._model.card.parameters.split_margin)
            if len(self.voices) <= count:  # The halves are one voice, or one of them has vanished.
                self._reassign(blocks, before)
                break
        self._group()

    def _resegment(self, blocks: Sequence[Block], *, splits: bool) -> None:
        features = np.array([block.features for block in blocks])
        hops, pauses = np.array([(block.hops, block.pause) for block in blocks], np.float32).T
        clusters = [*dict.fromkeys(block.cluster for block in blocks)]
        states = np.array([clusters.index(block.cluster) for block in blocks])
        if splits:
            self._clusters.append(new := Cluster())
            states, clusters = split(features, hops, states), [*clusters, new]
        self._reassign(blocks, [clusters[state] for state in resegment(self._model, features, hops, pauses, states)])

    def _reassign(self, blocks: Sequence[Block], clusters: Sequence[Cluster | None]) -> None:
        for block, cluster in zip(blocks, clusters, strict=True):
            self._assign(block, cluster)
        self._group()

    def _close(self) -> None:
        if (block := self._open).hops:
            block.features = self._model.features(block.outputs(self._shipped))
            self._closed, self._open = block, Block(self.position, 0)
            self._beam.offer(block.features, block.hops, block.pause)

    def _step(self, block: Block) -> None:
        Beam.step([self._beam])
        self._blocks.append(block)
        self._clusters += [Cluster() for _ in self._beam.posterior[len(self._clusters) :]]
        path = self._beam.path
        for recent, state in zip(reversed(self._blocks), reversed(path), strict=False):
            self._assign(recent, self._clusters[state])
        # An emptied state may become another voice, which must not get what was learnt of this one.
        self._clusters = [Cluster() if cluster.end and not cluster.hops else cluster for cluster in self._clusters]
        if not self._speakers and sum(cluster.hops > 0 for cluster in self._clusters) == MOST_VOICES:
            state = min(range(MOST_VOICES), key=lambda state: self._clusters[state].end)
            if state not in path:  # The voice that spoke longest ago makes room.
                self._beam.free(state)
                self._retired_labels.add(self._clusters[state].label)
                self._clusters[state] = Cluster()
        if len(self._blocks) > _KEPT_BLOCKS:
            old = self._blocks.popleft()
            if old.cluster and not (self._old_runs and self._old_runs[-1][1] is old.cluster):
                self._old_runs.append((old.start, old.cluster))

    def _assign(self, block: Block, cluster: Cluster | None) -> None:
        if cluster is block.cluster:
            return
        if old := block.cluster:
            old.hops -= block.hops
            old.evidence, old.label = (_sum(old.evidence, block.evidence, -1), old.label) if old.hops else ({}, None)
        if cluster:
            cluster.evidence, cluster.hops = _sum(cluster.evidence, block.evidence), cluster.hops + block.hops
            cluster.end = max(cluster.end, block.start + block.hops)
        block.cluster = cluster

    def _group(self, margin: float = 0) -> None:
        """Agglomerative clustering of the clusters. Voices stay apart if they differ by more than the margin."""
        voices, (key, calibration) = [Voice((c,), c.evidence) for c in self._clusters if c.hops], self._merging
        sums = np.array([voice.evidence[key] for voice in voices])
        while len(voices) > (self._speakers or 1):
            embeddings = Embedding.of(sums[: (count := len(voices))])
            ratios = calibration.same_voice(embeddings.rows(np.s_[:, None]), embeddings)
            prior = self._model.card.parameters.crowd_margin if count > 2 and not self._speakers else 0
            ratios = (ratios + (margin + prior) * calibration.slope) * _IS_PAIR[:count, :count]
            first, second = divmod(int(ratios.argmax()), count)
            if ratios[first, second] <= 0:
                break
            one, other = voices[first], voices.pop(second)
            voices[first] = Voice(one.clusters + other.clusters, _sum(one.evidence, other.evidence))
            sums[first], sums[second:-1] = voices[first].evidence[key], sums[second + 1 :]
        by_cluster = dict(zip(self._clusters, self._beam.posterior.tolist(), strict=False))
        shares = [sum(by_cluster.pop(cluster, 0) for cluster in voice.clusters) for voice in voices]
        self.voices, self.posterior = voices, np.array([*shares, sum(by_cluster.values())])


def _sum(one: Evidence, other: Evidence, sign: int = 1) -> Evidence:
    """A model that joined the stream late knows nothing of its earlier speech."""
    return {**one, **{key: one.get(key, 0) + sign * part for key, part in other.items()}}
