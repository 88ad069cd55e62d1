"""Paint solids into a scan with the partial-volume edges that a scanner gives them."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from ctlung.boxes import Box, box_between
from ctlung.scan import Scan

# Roughly the signed distance in mm from a solid's surface, negative inside, at patient x, y and z.
Solid = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]

EVERYWHERE = ((-1e4,) * 3, (1e4,) * 3)


def coordinates(scan: Scan, box: Box = (slice(None),) * 3) -> list[np.ndarray]:
    """Patient x, y and z of the voxel centers in ``box``, shaped to broadcast together."""
    z, y, x = (
        (origin + step * np.arange(*part.indices(size))).astype(np.float32)
        for origin, step, size, part in zip(
            scan.origin_mm[::-1], scan.spacing_mm, scan.hu.shape, box, strict=True
        )
    )
    return [x[None, None], y[None, :, None], z[:, None, None]]


def box_around(scan: Scan, low_mm: ArrayLike, high_mm: ArrayLike) -> Box:
    """The voxels that a solid between two corners can touch."""
    low, high = np.floor(scan.to_index([np.asarray(low_mm), np.asarray(high_mm)]))
    # The stop lies past the voxel above the upper corner, which the solid's blurred edge reaches.
    return box_between(np.clip(low, 0, scan.hu.shape), np.clip(high + 2, 0, scan.hu.shape))


def paint(
    scan: Scan, solid: Solid, hu: float, bounds: tuple[ArrayLike, ArrayLike], *, over: bool = True
) -> None:
    """Mix ``hu`` into each voxel by the fraction of it that the solid fills.

    With ``over=False``, what is denser already stays as it is.
    """
    box = box_around(scan, *bounds)
    x, y, z = coordinates(scan, box)
    thickness, pixel = scan.spacing_mm[0], max(scan.spacing_mm[1:])
    layers = max(round(thickness / pixel), 1)
    offsets = (np.arange(layers, dtype=np.float32) + 0.5) / layers - 0.5
    distance = solid(x, y, z + offsets[:, None, None, None] * thickness)
    fraction = np.clip(0.5 - distance / pixel, 0, 1)
    if fraction.ndim == 4:  # a solid that ignores z has no layers
        fraction = fraction.sum(axis=0) / layers
    change = hu - scan.hu[box]
    scan.hu[box] += fraction * (change if over else np.maximum(change, 0))


def ellipsoid(center_mm: ArrayLike, radii_mm: ArrayLike) -> Solid:
    (cx, cy, cz), (a, b, c) = np.asarray(center_mm).tolist(), np.broadcast_to(radii_mm, 3).tolist()
    return lambda x, y, z: (
        (np.sqrt(((x - cx) / a) ** 2 + ((y - cy) / b) ** 2 + ((z - cz) / c) ** 2) - 1) * min(a, b, c)
    )


def paint_ellipsoid(
    scan: Scan, center_mm: ArrayLike, radii_mm: ArrayLike, hu: float, *, over: bool = True
) -> None:
    bounds = np.subtract(center_mm, radii_mm), np.add(center_mm, radii_mm)
    paint(scan, ellipsoid(center_mm, radii_mm), hu, bounds, over=over)


def paint_tube(
    scan: Scan, start_mm: ArrayLike, end_mm: ArrayLike, radii_mm: tuple[float, float], hu: float
) -> None:
    """A straight tube with round ends, whose radius goes from the first of ``radii_mm`` to the second."""
    (sx, sy, sz), (dx, dy, dz) = np.asarray(start_mm).tolist(), np.subtract(end_mm, start_mm).tolist()
    first, last = map(float, radii_mm)

    def tube(x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
        x, y, z = x - sx, y - sy, z - sz
        along = np.clip((x * dx + y * dy + z * dz) / (dx * dx + dy * dy + dz * dz + 1e-9), 0, 1)
        away = np.sqrt((x - along * dx) ** 2 + (y - along * dy) ** 2 + (z - along * dz) ** 2)
        return away - (first + along * (last - first))

    reach = max(radii_mm)
    paint(scan, tube, hu, (np.minimum(start_mm, end_mm) - reach, np.maximum(start_mm, end_mm) + reach))
