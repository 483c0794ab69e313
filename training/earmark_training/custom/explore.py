"""`earmark explore`: charts of recordings, labelled or not, before any training."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from earmark.common.units import HOPS_PER_SECOND, Floats
from earmark.custom.card import Segmentation
from earmark.custom.features import statistics
from earmark.errors import EarmarkError
from earmark.reports.pages import render
from earmark_training.custom.dataset import Selection
from earmark_training.custom.discovery import Unusable, announce
from earmark_training.custom.duplicates import without_duplicates
from earmark_training.custom.examples import Encoder, Preprocessing
from earmark_training.custom.feature_space import FeatureSpace
from earmark_training.custom.output import Destination
from earmark_training.custom.plots import HUES, SHOWN_HOPS, legend, plot, spectrogram
from earmark_training.custom.recordings import Recording, analyse
from earmark_training.custom.segmentation import Overrides, choose_segmentation, describe
from earmark_training.custom.tables import as_csv
from earmark_training.custom.workspace import Workspace, echo

UNLABELLED = "no label"
_FEWEST, _MOST_ANALYSED, _MOST_SHOWN = 4, 3000, 12
_WAVE_POINTS = 400


def explore(selection: Selection, out: Path, workspace: Workspace, seed: int, *, overwrite: bool) -> None:
    destination = Destination(out.parent, [out.name, table := f"{out.stem}-embeddings.csv"], overwrite=overwrite)
    entries, unusable = selection.entries(seed, needs_labels=False)
    recordings, unreadable = analyse([replace(entry, label=entry.label or UNLABELLED) for entry in entries], workspace)
    recordings, duplicates = without_duplicates(recordings)
    announce(unusable := unreadable + duplicates + unusable)
    segmentation = choose_segmentation(recordings, Overrides()) if recordings else Segmentation()
    active = [recording for recording in recordings if recording.activity(segmentation).any()]
    if len(active) < _FEWEST:
        raise EarmarkError(f"{selection.data}: needs at least {_FEWEST} usable recordings, and has {len(active)}")
    why = "has no speech" if segmentation.is_for_speech else "is too quiet"
    unusable += [
        Unusable(recording.path, why) for recording in recordings if not recording.activity(segmentation).any()
    ]
    analysed = [active[row] for row in sorted(np.random.default_rng(seed).permutation(len(active))[:_MOST_ANALYSED])]
    labels = [recording.label if recording.label != UNLABELLED else None for recording in analysed]
    embeddings = _mean_statistics(analysed, segmentation, workspace)
    space = FeatureSpace(embeddings, labels, [t.source for t in analysed], seed)

    classes: defaultdict[str, list[Recording]] = defaultdict(list)
    for recording in sorted(recordings, key=lambda recording: (recording.label, recording.seconds)):
        classes[recording.label].append(recording)
    page = render(
        "earmark_training.custom",
        "templates/exploration.html",
        name=selection.data.resolve().name,
        recordings=recordings,
        analysed=analysed,
        classes=classes,
        segmentation=segmentation,
        describe=describe,
        space=space,
        shown=_shown(classes, analysed, space),
        unusable=unusable,
        plots={plot.__name__.lstrip("_"): plot for plot in (_durations, _waveform, spectrogram, _scatter, _variance)},
    )
    destination.write({table: _table(analysed, space, embeddings), out.name: page.encode(errors="replace")})
    echo(
        f"{len(recordings)} recordings: "
        + ", ".join(f"{n} {label}" for label, n in Counter(t.label for t in recordings).items())
    )
    echo(f"Wrote {out} and {out.with_name(table)}")


def _table(recordings: Sequence[Recording], space: FeatureSpace, embeddings: Floats) -> bytes:
    parts = {"component": space.components, "feature": embeddings}
    names = [f"{kind}_{number}" for kind, rows in parts.items() for number in range(1, rows.shape[1] + 1)]
    columns = recordings, space.best.clusters.tolist(), np.hstack([*parts.values()]).round(5).tolist()
    rows = (
        (str(one.path), one.label, one.group, cluster + 1, *row) for one, cluster, row in zip(*columns, strict=True)
    )
    return as_csv(("path", "label", "group", "cluster", *names), rows)


def _mean_statistics(recordings: Sequence[Recording], segmentation: Segmentation, workspace: Workspace) -> Floats:
    """A row for each recording: the mean of its windows' statistics."""
    labels = sorted({recording.label for recording in recordings})
    examples = Preprocessing(segmentation).examples(recordings, labels, Encoder("statistics", statistics), workspace)
    sums = np.zeros((len(recordings), examples.features[0].shape[1]))
    np.add.at(sums, examples.recordings, examples.matrix() * examples.hops[:, None])
    return sums / np.bincount(examples.recordings, examples.hops)[:, None]


def _shown(
    classes: dict[str, list[Recording]], analysed: Sequence[Recording], space: FeatureSpace
) -> list[tuple[str, Recording]]:
    """Each class's recording of middling length or, with a single class, each cluster's most typical."""
    if len(classes) > 1:
        return [(label, recordings[len(recordings) // 2]) for label, recordings in classes.items()][:_MOST_SHOWN]
    return [(f"cluster {n + 1}", analysed[rows[0]]) for n, rows in enumerate(space.members[:_MOST_SHOWN])]


@plot(4.4, 2.4)
def _durations(axes: Axes, recordings: Sequence[Recording]) -> None:
    seconds = [recording.seconds for recording in recordings]
    axes.hist(seconds, 30, range=(0, 1.02 * max(seconds)))
    axes.set(xlabel="Seconds", ylabel="Recordings")
    axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))


@plot(4.6, 1.4)
def _waveform(axes: Axes, recording: Recording, rate: int) -> None:
    hops = recording.read(rate)[:SHOWN_HOPS]
    stretches, seconds = np.array_split(hops.ravel(), _WAVE_POINTS), len(hops) / HOPS_PER_SECOND
    axes.fill_between(np.linspace(0, seconds, _WAVE_POINTS), [s.min() for s in stretches], [s.max() for s in stretches])
    axes.set(xlim=(0, seconds), xlabel="Seconds")


@plot(5, 3.2)
def _scatter(axes: Axes, points: Floats, names: Sequence[str], titles: Sequence[str]) -> None:
    kinds = sorted(set(names), key=lambda name: (len(name), name) if name[-1].isdigit() else (0, name))
    for number, kind in enumerate(kinds):
        own = points[np.array(names) == kind]
        axes.plot(own[:, 0], own[:, 1], "os^v"[number // len(HUES) % 4], markersize=3.5, alpha=0.7, markeredgewidth=0)
    legend(axes, kinds)
    axes.set(xlabel=titles[0], ylabel=titles[1])


@plot(4.2, 3.2)
def _variance(axes: Axes, shares: Floats) -> None:
    numbers = np.arange(1, len(shares) + 1)
    axes.bar(numbers, shares)
    axes.plot(numbers, shares.cumsum(), ".-", color=HUES[1])
    axes.set(xlabel="Component", ylabel="Explained variance, each and in all", ylim=(0, 1.03))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
