"""Matplotlib figures for scripts. They need no display: call ``savefig``, or show them in a notebook."""

import io
import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from ctlung.errors import InputError
from ctlung.preprocessing import LUNG_WINDOW_HU
from ctlung.report.views import AXIAL, LUNG_COLOURS, NODULE_COLOUR, PLANES, nearest_voxel, outlines
from ctlung.scan import Scan, Triple

if TYPE_CHECKING:
    from ctlung.evaluation.froc import Froc
    from ctlung.evaluation.roc import Roc
    from ctlung.nodules.nodule import Nodule


class _ShownFigure(Figure):
    """Notebooks draw a plain Figure only after pyplot has been imported."""

    def _repr_png_(self) -> bytes:
        content = io.BytesIO()
        self.savefig(content, format="png")
        return content.getvalue()


def new_figure(rows: int = 1, columns: int = 1, size: tuple[float, float] = (5, 4.2)) -> tuple[Figure, Any]:
    """A figure of ``size`` inches and its axes, as ``pyplot.subplots`` gives them, without pyplot's state."""
    figure = _ShownFigure(size, dpi=120, layout="constrained")
    axes = figure.subplots(rows, columns)
    for plot in figure.axes:
        plot.spines[["top", "right"]].set_visible(False)
    return figure, axes


def plain(text: object) -> str:
    """A user's text as Matplotlib shows it unchanged, not as mathematics."""
    # A legend drops a label that starts with an underscore.
    return re.sub("^_", " _", str(text).replace("$", r"\$"))


def plot_scan(
    scan: Scan,
    lungs: np.ndarray | None = None,
    nodules: Sequence["Nodule"] = (),
    *,
    mask: np.ndarray | None = None,
    point_mm: Triple | None = None,
    window_hu: tuple[float, float] = LUNG_WINDOW_HU,
) -> Figure:
    """Axial, coronal and sagittal slices through one point, in radiological orientation, with outlines.

    Parameters
    ----------
    lungs : ndarray, optional
        Labels as `segment_lungs` gives them.
    nodules : sequence of Nodule
        Those that the slices cut are outlined, and numbered from 1.
    mask : ndarray, optional
        Any other region on the scan's grid.
    point_mm : tuple of float, optional
        Patient (x, y, z). By default the centre of the first nodule, else of ``mask``, else of the scan.
    """
    layers = [(lungs, label, colour) for label, colour in LUNG_COLOURS.items() if lungs is not None]
    if mask is not None:
        layers.append((np.asarray(mask, bool), True, "#f472b6"))
    for volume, *_ in layers:
        if volume.shape != scan.hu.shape:
            raise InputError(f"An overlay's shape is {volume.shape}, but the scan's is {scan.hu.shape}.")
    if point_mm is None and nodules:
        point_mm = nodules[0].center_mm
    elif point_mm is None:
        marked = np.argwhere(mask) if mask is not None and np.any(mask) else np.array([scan.hu.shape]) // 2
        point_mm = tuple(scan.to_world(marked.mean(axis=0)))
    voxel = nearest_voxel(scan, point_mm)

    planes = PLANES if len(scan.hu) > 1 else (AXIAL,)
    # All equally high, unless the scan is so thin a slab that they would not fit.
    aspects = [float(np.clip(np.divide(*plane.size_mm(scan)), 0.5, 2)) for plane in planes]
    figure, _ = new_figure(1, len(planes), (3.5 * sum(aspects), 3.8))
    figure.axes[0].get_gridspec().set_width_ratios(aspects)  # type: ignore[union-attr]
    for plot, plane in zip(figure.axes, planes, strict=True):
        index, pixel, (width, height) = voxel[plane.normal], plane.pixel_mm(scan), plane.size_mm(scan)
        low, high = window_hu
        picture = plane.pictures(scan.hu)[index]
        plot.imshow(
            picture, "gray", vmin=low, vmax=high, extent=(0, width, height, 0), interpolation="bilinear"
        )
        for volume, label, colour in layers:
            _outline(plot, outlines(plane.pictures(volume)[index] == label, pixel), colour)
        for number, nodule in enumerate(nodules, 1):
            if nodule.box[plane.normal].start <= index < nodule.box[plane.normal].stop:
                _outline(plot, outlines(plane.pictures(nodule.full_mask(scan))[index], pixel), NODULE_COLOUR)
                x, y = plane.place_mm(scan, nodule.center_mm) + np.array([1, -1]) * (nodule.diameter_mm / 2)
                plot.text(x, y, str(number), color=NODULE_COLOUR, weight="bold")
        box = {"facecolor": "black", "alpha": 0.6, "linewidth": 0, "pad": 1.5}
        for letter, (x, y) in zip(
            plane.sides, [(0.04, 0.5), (0.96, 0.5), (0.5, 0.95), (0.5, 0.05)], strict=True
        ):
            plot.text(
                x, y, letter, color="white", ha="center", va="center", transform=plot.transAxes, bbox=box
            )
        plot.set_title(f"{plane.name}, {plane.position(scan, index)}", size=11)
        plot.set_axis_off()
    return figure


def _outline(plot: Axes, lines: list[np.ndarray], colour: str) -> None:
    plot.add_collection(LineCollection(lines, colors=colour, linewidths=1), autolim=False)


def plot_kapur_steps(
    image: ArrayLike,
    threshold: float,
    kapur_mask: ArrayLike,
    cleaned_mask: ArrayLike,
    region: ArrayLike | None = None,
) -> Figure:
    """Shan and Rezaei's four panels: a slice, its histogram, its Kapur mask, and that after morphology.

    ``region`` is the mask that `threshold_kapur` was given: the histogram counts only its pixels.
    """
    image = np.asarray(image)
    if image.ndim != 2:
        raise InputError(f"image: its shape is {image.shape}. Pass one slice.")
    figure, (original, histogram, raw, cleaned) = new_figure(1, 4, (13, 3.5))
    for plot, picture, title in [
        (original, image, "(a) Image"),
        (raw, kapur_mask, "(c) Kapur mask"),
        (cleaned, cleaned_mask, "(d) After morphology"),
    ]:
        plot.imshow(picture, "gray", vmin=None if plot is original else 0)
        plot.set_title(title)
        plot.set_axis_off()
    values = image.ravel() if region is None else image[np.asarray(region, bool)]
    histogram.stairs(*np.histogram(values, 100), fill=True, color="#64748b")
    histogram.axvline(threshold, color="#dc2626")
    histogram.set(title=f"(b) Histogram, threshold {threshold:.4g}", xlabel="Value", ylabel="Pixels")
    return figure


def plot_glcm(matrix: ArrayLike) -> Figure:
    """A grey-level co-occurrence matrix as probabilities, with levels from 1. A stack of them is summed."""
    matrix = np.asarray(matrix, float)
    if matrix.ndim not in (2, 3) or matrix.shape[-1] != matrix.shape[-2] or not matrix.sum() > 0:
        raise InputError(f"matrix: its shape is {matrix.shape}. Pass a square matrix with some counts in it.")
    levels = matrix.shape[-1]
    probability = matrix.reshape(-1, levels, levels).sum(axis=0) / matrix.sum()
    figure, plot = new_figure()
    # One cell often holds most pairs; the root keeps the rest visible.
    drawn = plot.imshow(
        probability, "magma", norm=PowerNorm(0.5, 0), extent=(0.5, levels + 0.5, levels + 0.5, 0.5)
    )
    plot.set(xlabel="Neighbour's grey level", ylabel="Grey level")
    for axis in (plot.xaxis, plot.yaxis):
        axis.set_major_locator(MaxNLocator(integer=True))
    figure.colorbar(drawn, label="Probability")
    return figure


def plot_roc(curves: "Roc | Mapping[str, Roc]") -> Figure:
    """One ROC curve or several named ones, with the convex hull of the first."""
    figure, plot = new_figure(size=(5, 4.8))
    plot.plot([0, 1], [0, 1], ":", color="#94a3b8")
    for order, (name, curve) in enumerate(
        (curves if isinstance(curves, Mapping) else {"ROC": curves}).items()
    ):
        x, y = curve.false_positive_rate, curve.true_positive_rate
        plot.plot(x, y, color=f"C{order}", label=f"{plain(name)} (AUC {curve.auc:.3f})")
        if order == 0:
            label = f"Its convex hull (AUC {curve.hull_auc:.3f})"
            plot.plot(x[curve.hull], y[curve.hull], "--", color="C0", linewidth=0.8, label=label)
    plot.set(xlabel="False positive rate", ylabel="True positive rate", aspect="equal")
    plot.legend(loc="lower right", frameon=False, fontsize=9)
    return figure


def plot_froc(curves: "Froc | Mapping[str, Froc]") -> Figure:
    """One FROC curve or several named ones, from 1/8 to 8 false positives a scan."""
    figure, plot = new_figure()
    for name, curve in (curves if isinstance(curves, Mapping) else {"FROC": curves}).items():
        rates = np.geomspace(1 / 8, 8, 400)
        sensitivity = curve.sensitivity_at(rates.tolist())
        plot.plot(rates, sensitivity, label=f"{plain(name)} (CPM {curve.cpm:.3f})")
    plot.set(
        xscale="log", xlim=(1 / 8, 8), ylim=(0, 1.02), xlabel="False positives a scan", ylabel="Sensitivity"
    )
    plot.set_xticks(2.0 ** np.arange(-3, 4), ["1/8", "1/4", "1/2", "1", "2", "4", "8"])
    plot.minorticks_off()
    plot.grid(alpha=0.3)
    plot.legend(loc="lower right", frameon=False)
    return figure
