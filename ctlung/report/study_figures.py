"""The figures of a study, from plain arrays."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from ctlung.report.figures import GUIDE_COLOR, legend_below, new_figure, plain, wrapped

_DARK_CELL_FRACTION = 0.6  # a darker cell needs white text
# The confusion matrix grows with its classes and their names, so that these never crowd it out.
_MIN_MATRIX_INCHES, _MIN_CELL_INCHES, _TITLE_INCHES = 3.7, 0.4, 0.6
_CHARACTER_INCHES, _LINE_INCHES = 0.08, 0.2
# Areas in points². The markers of a panel share one area, so that many of them do not hide each other.
_ALL_MARKERS_AREA = 6000
_MARKER_AREA_RANGE = (2, 16)
_LEGEND_MARKER_AREA = 24


def plot_confusion(confusion: np.ndarray, classes: Sequence[str]) -> Figure:
    """Counts, shaded by their fraction of the true class."""
    names = list(map(wrapped, classes))
    longest = max(len(line) for name in names for line in name.split("\n"))
    lines = max(name.count("\n") for name in names) + 1
    cells_inches = max(_MIN_MATRIX_INCHES, len(names) * max(_MIN_CELL_INCHES, lines * _LINE_INCHES))
    are_level = longest * _CHARACTER_INCHES < cells_inches / len(names)
    side_inches = cells_inches + _TITLE_INCHES + longest * _CHARACTER_INCHES
    figure, plot = new_figure(size=(side_inches, side_inches))
    fractions = confusion / np.maximum(confusion.sum(axis=1, keepdims=True), 1)
    plot.imshow(fractions, "Blues", vmin=0, vmax=1)
    for (row, column), count in np.ndenumerate(confusion):
        color = "white" if fractions[row, column] > _DARK_CELL_FRACTION else "black"
        plot.text(column, row, str(count), ha="center", va="center", color=color)
    plot.set_xticks(range(len(names)), names, rotation=0 if are_level else 90)
    plot.set_yticks(range(len(names)), names)
    plot.set(xlabel="Predicted", ylabel="True")
    return figure


def plot_convergence(searches: Mapping[tuple[str, str], Sequence[np.ndarray]]) -> Figure:
    """A panel for each (x label, y label). Its curves are the folds' and, last, the final model's."""
    figure, _ = new_figure(1, len(searches), (5 * len(searches), 4))
    for plot, ((across, up), (*folds, final)) in zip(figure.axes, searches.items(), strict=True):
        for fold, curve in enumerate(folds):
            plot.plot(curve, color=GUIDE_COLOR, linewidth=1, label="Training folds" if fold == 0 else None)
        plot.plot(final, color="C0", linewidth=2, label="Final model")
        plot.set(xlabel=across, ylabel=up)
        plot.xaxis.set_major_locator(MaxNLocator(integer=True))
        plot.legend(frameon=False)
    return figure


def plot_scatter(panels: Sequence[tuple[str, str, str, ArrayLike]], labels: ArrayLike) -> Figure:
    """Points coloured by class. A panel is (title, x label, y label, points shaped (rows, 2))."""
    labels = np.asarray(labels)
    figure, _ = new_figure(1, len(panels), (4.4 * len(panels), 4))
    area = np.clip(_ALL_MARKERS_AREA / len(labels), *_MARKER_AREA_RANGE)
    for plot, (title, across, up, points) in zip(figure.axes, panels, strict=True):
        for name in np.unique(labels):
            x, y = np.asarray(points)[labels == name].T
            plot.scatter(x, y, s=area, alpha=0.6, linewidths=0)
        plot.set(title=plain(title), xlabel=plain(across), ylabel=plain(up))
        # Longer numbers would run into each other.
        plot.ticklabel_format(scilimits=(-2, 4))
        plot.locator_params(axis="x", nbins=5)
    names = list(map(wrapped, np.unique(labels)))
    legend_below(figure, figure.axes[0].collections, names, markerscale=np.sqrt(_LEGEND_MARKER_AREA / area))
    return figure
