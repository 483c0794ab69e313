"""`earmark explore`: a look at recordings, labelled or not, before any training."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from earmark.common.units import HOPS_PER_SECOND, Floats
from earmark.custom.card import Segmentation
from earmark.custom.features import MEL_BANDS, mel, mel_filters, statistics
from earmark.errors import EarmarkError
from earmark.reports.pages import render
from earmark_training.custom.catalogue import Unusable, announce
from earmark_training.custom.duplicates import without_duplicates
from earmark_training.custom.examples import Encoder, Hearing
from earmark_training.custom.folder import Destination
from earmark_training.custom.listening import Wishes, choose_listening, describe
from earmark_training.custom.pages import HUES, legend, plot
from earmark_training.custom.structure import Structure
from earmark_training.custom.study import Selection
from earmark_training.custom.takes import Take, survey
from earmark_training.custom.workshop import Workshop, say

UNLABELLED = "no label"
_FEWEST, _MOST_ANALYSED, _MOST_SHOWN = 4, 3000, 12
_SHOWN_HOPS, _WAVE_POINTS = 100, 400


def explore(selection: Selection, out: Path, workshop: Workshop, seed: int, *, overwrite: bool) -> None:
    destination = Destination(out.parent, [out.name], overwrite=overwrite)
    entries, unusable = selection.entries(seed, needs_labels=False)
    takes, unreadable = survey([replace(entry, label=entry.label or UNLABELLED) for entry in entries], workshop)
    takes, duplicates = without_duplicates(takes)
    announce(unusable := unreadable + duplicates + unusable)
    segmentation = choose_listening(takes, Wishes()) if takes else Segmentation()
    heard = [take for take in takes if take.activity(segmentation).any()]
    if len(heard) < _FEWEST:
        raise EarmarkError(f"{selection.data}: needs at least {_FEWEST} usable recordings, and has {len(heard)}")
    why = "has no speech" if segmentation.is_for_speech else "is too quiet"
    unusable += [Unusable(take.path, why) for take in takes if not take.activity(segmentation).any()]
    analysed = [heard[row] for row in sorted(np.random.default_rng(seed).permutation(len(heard))[:_MOST_ANALYSED])]
    labels = [take.label if take.label != UNLABELLED else None for take in analysed]
    structure = Structure(_summaries(analysed, segmentation, workshop), labels, [t.source for t in analysed], seed)

    classes: defaultdict[str, list[Take]] = defaultdict(list)
    for take in sorted(takes, key=lambda take: (take.label, take.seconds)):
        classes[take.label].append(take)
    page = render(
        "earmark_training.custom",
        "templates/exploration.html",
        name=selection.data.resolve().name,
        takes=takes,
        analysed=analysed,
        classes=classes,
        segmentation=segmentation,
        describe=describe,
        structure=structure,
        shown=_shown(classes, analysed, structure),
        unusable=unusable,
        plots={plot.__name__.lstrip("_"): plot for plot in (_durations, _waveform, _spectrogram, _scatter, _variance)},
    )
    destination.write({out.name: page.encode(errors="replace")})
    say(
        f"{len(takes)} recordings: " + ", ".join(f"{n} {label}" for label, n in Counter(t.label for t in takes).items())
    )
    say(f"Wrote {out}")


def _summaries(takes: Sequence[Take], segmentation: Segmentation, workshop: Workshop) -> Floats:
    """A row for each take: the mean of its windows' statistics."""
    labels = sorted({take.label for take in takes})
    examples = Hearing(segmentation).examples(takes, labels, Encoder("statistics", statistics), workshop)
    sums = np.zeros((len(takes), examples.features[0].shape[1]))
    np.add.at(sums, examples.takes, examples.matrix() * examples.hops[:, None])
    return sums / np.bincount(examples.takes, examples.hops)[:, None]


def _shown(classes: dict[str, list[Take]], analysed: Sequence[Take], structure: Structure) -> list[tuple[str, Take]]:
    """Each class's take of middling length or, with a single class, each cluster's most typical."""
    if len(classes) > 1:
        return [(label, takes[len(takes) // 2]) for label, takes in classes.items()][:_MOST_SHOWN]
    return [(f"cluster {n + 1}", analysed[rows[0]]) for n, rows in enumerate(structure.members[:_MOST_SHOWN])]


@plot(4.4, 2.4)
def _durations(axes: Axes, takes: Sequence[Take]) -> None:
    seconds = [take.seconds for take in takes]
    axes.hist(seconds, 30, range=(0, 1.02 * max(seconds)))
    axes.set(xlabel="Seconds", ylabel="Recordings")
    axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))


@plot(4.6, 1.4)
def _waveform(axes: Axes, take: Take, rate: int) -> None:
    hops = take.read(rate)[:_SHOWN_HOPS]
    stretches, seconds = np.array_split(hops.ravel(), _WAVE_POINTS), len(hops) / HOPS_PER_SECOND
    axes.fill_between(np.linspace(0, seconds, _WAVE_POINTS), [s.min() for s in stretches], [s.max() for s in stretches])
    axes.set(xlim=(0, seconds), xlabel="Seconds")


@plot(4.6, 1.4)
def _spectrogram(axes: Axes, take: Take, rate: int) -> None:
    hops, filters = take.read(rate)[:_SHOWN_HOPS], mel_filters(rate, MEL_BANDS)
    extent = (0, len(hops) / HOPS_PER_SECOND, 0, MEL_BANDS)
    axes.imshow(mel(hops.ravel(), rate).T, "magma", origin="lower", aspect="auto", extent=extent)
    centres = np.linspace(0, rate / 2000, len(filters)) @ filters
    ticks = [kilohertz for kilohertz in (1, 4, 8, 16) if kilohertz < centres[-1]]
    axes.set_yticks(np.interp(ticks, centres, np.arange(MEL_BANDS) + 0.5), [f"{tick} kHz" for tick in ticks])
    axes.set(xlabel="Seconds")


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
