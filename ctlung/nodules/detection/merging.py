"""One finding for each lesion, although several candidates may lie in it."""

import math

import numpy as np

from ctlung.boxes import Box
from ctlung.nodules.nodule import Nodule
from ctlung.scan import Scan
from ctlung.segmentation.morphology import binary_dilation

_MASS_MM = 25.0
_TOUCHING_MM = 3.0


def covers(scan: Scan, nodule: Nodule, index: np.ndarray) -> bool:
    """Whether a point is in a nodule's outline, or about as near to its centre."""
    local = [round(place) - part.start for place, part in zip(index.tolist(), nodule.box, strict=True)]
    if not all(0 <= place < size for place, size in zip(local, nodule.mask.shape, strict=True)):
        return False
    near = math.dist(scan.to_world(index), nodule.center_mm) < 0.45 * nodule.diameter_mm
    return near or bool(nodule.mask[tuple(local)])


def are_one(scan: Scan, one: Nodule, other: Nodule) -> bool:
    """Nodules are one if they overlap much. A mass has lobes, so whatever touches it is part of it."""
    reach_mm = max(_TOUCHING_MM, scan.spacing_mm[0]) if is_mass(one) or is_mass(other) else 0.0
    margins = [math.ceil(reach_mm / step) for step in scan.spacing_mm]
    common = tuple(
        slice(max(a.start, b.start) - margin, min(a.stop, b.stop) + margin)
        for a, b, margin in zip(one.box, other.box, margins, strict=True)
    )
    if any(part.start >= part.stop for part in common):
        return False
    first, second = _on(common, one), _on(common, other)
    if reach_mm:
        return bool((binary_dilation(first, reach_mm, scan.spacing_mm) & second).any())
    return bool(np.count_nonzero(first & second) > 0.3 * min(one.mask.sum(), other.mask.sum()))


def is_mass(nodule: Nodule) -> bool:
    return nodule.diameter_mm >= _MASS_MM


def union(nodules: list[Nodule]) -> tuple[Box, np.ndarray]:
    box = tuple(
        slice(min(part.start for part in parts), max(part.stop for part in parts))
        for parts in zip(*(nodule.box for nodule in nodules), strict=True)
    )
    return box, np.logical_or.reduce([_on(box, nodule) for nodule in nodules])


def _on(box: Box, nodule: Nodule) -> np.ndarray:
    """The nodule's mask on another box."""
    mask = np.zeros([part.stop - part.start for part in box], bool)
    ends = [(max(a.start, b.start), min(a.stop, b.stop)) for a, b in zip(box, nodule.box, strict=True)]
    if all(start < stop for start, stop in ends):
        target, source = (
            tuple(slice(a - part.start, b - part.start) for (a, b), part in zip(ends, frame, strict=True))
            for frame in (box, nodule.box)
        )
        mask[target] = nodule.mask[source]
    return mask
