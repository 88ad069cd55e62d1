"""The pictures of the scan report, as JPEGs and SVG paths. Matplotlib would take longer than the analysis."""

import io
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from PIL import Image

from ctlung.boxes import bounding_box
from ctlung.nodules.nodule import Nodule
from ctlung.preprocessing import LUNG_WINDOW_HU, apply_window, resize
from ctlung.report.rendering import data_url
from ctlung.report.views import AXIAL, LUNG_COLOURS, NODULE_COLOUR, Plane, nearest_voxel, outlines
from ctlung.scan import Scan

WINDOWS_HU = {"lung": LUNG_WINDOW_HU, "tissue": (-160.0, 240.0)}

_CHEST_WALL_MM = 25
_LABEL_ROOM_MM = 15
_MIN_FIELD_MM = 48
_MAX_PIXELS = 512  # along a side of one picture
_PROJECTED_EVERY_MM = 2.5


@dataclass(frozen=True)
class Mark:
    number: int
    centre: list[float]
    radius: float
    label: list[float]


@dataclass(frozen=True)
class Frame:
    caption: str
    outlines: dict[str, str]  # SVG paths by colour


@dataclass(frozen=True)
class Panel:
    """Frames of one size, of which one shows at a time. Lengths are mm from a frame's top left corner."""

    title: str
    sides: str
    size: list[float]
    view: list[float]  # left, top, width and height of the part that shows
    images: dict[str, str]  # by window: the frames, one below the other
    frames: list[Frame]
    start: int = 0
    marks: list[Mark] = field(default_factory=list)

    @property
    def scale_bar_mm(self) -> int:
        return max(length for length in (0, 1, 2, 5, 10, 20, 50) if length <= self.view[2] / 3.5)


def projection(scan: Scan, lungs: np.ndarray, nodules: Sequence[Nodule], plane: Plane, title: str) -> Panel:
    """The scan as a radiograph would show it, with the lungs' silhouettes and every finding."""
    step = max(int(_PROJECTED_EVERY_MM / scan.spacing_mm[plane.normal]), 1)
    hu, labels = plane.pictures(scan.hu)[::step], plane.pictures(lungs)[::step]
    shadow = np.clip(hu, -1000, 1500).mean(axis=0, dtype=np.float32)
    present = np.bitwise_or.reduce(labels, axis=0)
    silhouettes = {colour: present & label > 0 for label, colour in LUNG_COLOURS.items()}
    low, high = np.percentile(shadow[present > 0] if present.any() else shadow, (0.5, 99.5))
    image = _jpeg(shadow[None], (low - 0.2 * (high - low) - 1, high + 0.25 * (high - low) + 1))
    size = plane.size_mm(scan).tolist()
    frame = Frame("", _paths(silhouettes, plane.pixel_mm(scan)))
    marks = _marks(scan, plane, nodules)
    return Panel(title, plane.sides, size, [0, 0, *size], {"any": image}, [frame], marks=marks)


def whole_slice(scan: Scan, lungs: np.ndarray, number: int = 0, nodule: Nodule | None = None) -> Panel:
    """The axial slice through a finding, or else through the middle of the lungs, with the lungs outlined."""
    if nodule is None:
        slices = bounding_box(lungs)[0] if lungs.any() else slice(0, len(lungs))
        index, marks = (slices.start + slices.stop) // 2, []
    else:
        index, marks = nearest_voxel(scan, nodule.center_mm)[0], _marks(scan, AXIAL, [nodule], number)
    masks = {colour: lungs[index] == label for label, colour in LUNG_COLOURS.items()}
    frame = Frame(AXIAL.position(scan, index), _paths(masks, AXIAL.pixel_mm(scan)))
    images = {name: _jpeg(scan.hu[index, None], window, quality=80) for name, window in WINDOWS_HU.items()}
    size = AXIAL.size_mm(scan).tolist()
    return Panel("Slice", AXIAL.sides, size, _around_lungs(scan, lungs), images, [frame], marks=marks)


def _around_lungs(scan: Scan, lungs: np.ndarray) -> list[float]:
    """An axial square that shows the lungs and the chest wall, however wide the scanner's field was."""
    shadow = lungs[:: len(lungs) // 16 + 1].max(axis=0) > 0
    rows, columns = bounding_box(shadow if shadow.any() else ~shadow)
    low, high = np.array([[columns.start, rows.start], [columns.stop, rows.stop]]) * AXIAL.pixel_mm(scan)
    side = float(min((high - low).max() + 2 * _CHEST_WALL_MM, AXIAL.size_mm(scan).max()))
    return [*((low + high - side) / 2).tolist(), side, side]


def close_up(scan: Scan, nodule: Nodule, plane: Plane, most_frames: int) -> Panel:
    """A square around a finding, in every picture that cuts it and one more on each side."""
    shape, spacing = np.array(scan.hu.shape), np.array(scan.spacing_mm)
    centre = np.array(nearest_voxel(scan, nodule.center_mm))
    cut = np.argwhere(nodule.mask) + [part.start for part in nodule.box]
    side = max(_MIN_FIELD_MM, 3 * float((np.abs(cut - centre) * spacing).max(initial=0)))
    # The margin keeps neighbouring frames, which the browser blends at their seam, out of view.
    reach = np.ceil(side / 2 / spacing).astype(int) + 2
    low, high = np.maximum(centre - reach, 0), np.minimum(centre + reach + 1, shape)
    part = scan.crop(tuple(map(slice, low, high)))
    mask = np.zeros(part.hu.shape, bool)
    mask[tuple((cut - low).T)] = True

    middle = int((centre - low)[plane.normal])
    depths = np.append(cut[:, plane.normal] - low[plane.normal], middle)
    first, last = max(depths.min() - 1, 0), min(depths.max() + 1, part.hu.shape[plane.normal] - 1)
    step = -(-(last - first + 1) // most_frames)
    shown = [index for index in range(first, last + 1) if (index - middle) % step == 0]

    hu, masks = plane.pictures(part.hu)[shown], plane.pictures(mask)
    size = plane.size_mm(part)
    return Panel(
        plane.name,
        plane.sides,
        size.tolist(),
        [*(plane.place_mm(part, nodule.center_mm) - side / 2).tolist(), side, side],
        {name: _jpeg(hu, window) for name, window in WINDOWS_HU.items()},
        [
            Frame(plane.position(part, i), _paths({NODULE_COLOUR: masks[i]}, plane.pixel_mm(part)))
            for i in shown
        ],
        shown.index(middle),
    )


def _marks(scan: Scan, plane: Plane, nodules: Sequence[Nodule], first: int = 1) -> list[Mark]:
    """Circles around findings, each numbered at the corner that is clearest of the numbers before it."""
    marks: list[Mark] = []
    for number, nodule in enumerate(nodules, first):
        centre, radius = plane.place_mm(scan, nodule.center_mm), nodule.diameter_mm / 2 + 4
        corners = centre + (0.7 * radius + 5) * np.array([(1, -1), (-1, -1), (1, 1), (-1, 1)])
        taken = np.array([mark.label for mark in marks]).reshape(-1, 1, 2)
        room = np.linalg.norm(corners - taken, axis=2).min(axis=0, initial=_LABEL_ROOM_MM)
        marks.append(Mark(number, centre.round(2).tolist(), radius, corners[room.argmax()].round(2).tolist()))
    return marks


def _paths(masks: dict[str, np.ndarray], pixel_mm: np.ndarray) -> dict[str, str]:
    return {
        colour: "".join(
            "M" + " ".join(f"{value:.1f}" for value in line.ravel().tolist()) + "Z"
            for line in outlines(mask, pixel_mm)
        )
        for colour, mask in masks.items()
    }


def _jpeg(frames: np.ndarray, window: tuple[float, float], quality: int = 93) -> str:
    if max(frames.shape[1:]) > _MAX_PIXELS:
        frames = resize(frames, np.minimum(frames.shape[1:], _MAX_PIXELS).tolist())
    grey = (apply_window(frames, window) * 255 + 0.5).astype(np.uint8)
    content = io.BytesIO()
    Image.fromarray(grey.reshape(-1, grey.shape[2])).save(content, "JPEG", quality=quality)
    return data_url(content.getvalue(), "image/jpeg")
