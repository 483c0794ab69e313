"""Plots for the reports. They are SVG, so the browser draws every alphabet."""

import io
import warnings
from collections.abc import Callable
from functools import wraps
from typing import Concatenate, ParamSpec

import matplotlib as mpl
import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from earmark.common.text import printable
from earmark.common.units import HOPS_PER_SECOND
from earmark.custom.features import MEL_BANDS, mel, mel_filters
from earmark_training.custom.recordings import Recording

Arguments = ParamSpec("Arguments")

# Okabe and Ito's hues, which colour-blind readers can tell apart, and three more.
HUES = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#7a5195", "#8c8c00", "#808080", "#8b4513")
SHOWN_HOPS = 100
_LONGEST_LEGEND = 22
_MOST_LEGENDS = 12


def plot(
    width: float, height: float
) -> Callable[[Callable[Concatenate[Axes, Arguments], None]], Callable[Arguments, Markup]]:
    """Turns a function that draws on axes into one that gives an `<svg>`."""

    def decorate(draw: Callable[Concatenate[Axes, Arguments], None]) -> Callable[Arguments, Markup]:
        @wraps(draw)
        def svg(*arguments: Arguments.args, **options: Arguments.kwargs) -> Markup:
            with mpl.rc_context(), warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
                mpl.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "earmark", "text.parse_math": False})
                mpl.rcParams.update({"font.size": 9, "axes.spines.top": False, "axes.spines.right": False})
                figure, text = Figure((width, height), layout="constrained"), io.StringIO()
                axes = figure.add_subplot()
                axes.set_prop_cycle(color=HUES)
                draw(axes, *arguments, **options)
                metadata = dict.fromkeys(("Date", "Creator", "Format", "Type"))
                figure.savefig(text, format="svg", transparent=True, metadata=metadata)
            # The axes take the page's text colour, light or dark.
            markup = text.getvalue().replace("stroke: #000000", "stroke: currentColor")
            return Markup(markup[markup.index("<svg") :])

        return svg

    return decorate


def legend(axes: Axes, names: list[str]) -> None:
    """Beside the axes, for their lines in order."""
    if len(names) <= _MOST_LEGENDS:
        short = [name if len(name) <= _LONGEST_LEGEND else name[: _LONGEST_LEGEND - 1] + "…" for name in names]
        axes.legend(axes.lines, map(printable, short), loc="upper left", bbox_to_anchor=(1, 1), frameon=False)


@plot(4.6, 1.4)
def spectrogram(axes: Axes, recording: Recording, rate: int) -> None:
    hops, filters = recording.read(rate)[:SHOWN_HOPS], mel_filters(rate, MEL_BANDS)
    extent = (0, len(hops) / HOPS_PER_SECOND, 0, MEL_BANDS)
    axes.imshow(mel(hops.ravel(), rate).T, "magma", origin="lower", aspect="auto", extent=extent)
    centres = np.linspace(0, rate / 2000, len(filters)) @ filters
    ticks = [kilohertz for kilohertz in (1, 4, 8, 16) if kilohertz < centres[-1]]
    axes.set_yticks(np.interp(ticks, centres, np.arange(MEL_BANDS) + 0.5), [f"{tick} kHz" for tick in ticks])
    axes.set(xlabel="Seconds")
