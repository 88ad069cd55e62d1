"""The edge of a nodule and the lung around it, measured within axial slices."""

import math

import numpy as np

from ctlung.boxes import bounding_box
from ctlung.features.column import Column
from ctlung.features.intensity import SOLID_HU
from ctlung.features.patch import REACH_MM, Patch

_EDGE_MM = 1.0
_NEAR_MM = 2.0
_MAX_DISC_MM = 8.0
_EMPHYSEMA_HU = -950
_NO_OUTSIDE = "the region fills its slices"

MARGIN_COLUMNS = (
    Column("sharpness", "HU/mm", "Mean fall of HU outward, within 1 mm of the outline"),
    Column("sharpness_sd", "HU/mm", "Standard deviation of that fall"),
    Column("contrast", "HU", "Mean of the 2 mm inside the outline minus that of the 2 mm outside"),
    Column("radial_gradient", "", "Outward fall over the gradient's whole size there; 1 for a clean edge"),
    Column(
        "spiculation",
        "",
        "Share of notches in the sections once closed by a disc of the inner radius, to 8 mm",
    ),
    Column("radial_variation", "", "Deviation over mean of the largest section's radius"),
    Column("streaks", "HU/mm", "Root mean square gradient along the outline, 1 to 3 mm outside it"),
)
SURROUND_COLUMNS = (
    Column("mean", "HU", "Mean of the ring 2 to 5 mm outside the outline"),
    Column("sd", "HU", "Standard deviation of the ring"),
    Column("lung_fraction", "", f"Share of the ring that is lung: below {SOLID_HU} HU"),
    Column("lung_median", "HU", "Median of that lung"),
    Column("emphysema_fraction", "", f"Share of the ring below {_EMPHYSEMA_HU} HU"),
    Column("contact_fraction", "", f"Share of the first 2 mm outside the outline at {SOLID_HU} HU or more"),
)


def margin_values(patch: Patch) -> list[float]:
    hu, distance = patch.rim
    if distance.max() < 0 or min(hu.shape[1:]) < 2:
        return [patch.undefined(_NO_OUTSIDE)] * len(MARGIN_COLUMNS)
    pixel_mm = patch.spacing_mm[1:]
    # Coarse pixels must still leave one ring of them in each band.
    edge_mm, near_mm = (max(width, max(pixel_mm)) for width in (_EDGE_MM, _NEAR_MM))
    down, across = np.gradient(hu, *pixel_mm, axis=(1, 2))
    out_down, out_across = np.gradient(distance, *pixel_mm, axis=(1, 2))
    length = np.maximum(np.hypot(out_down, out_across), 1e-9)
    edge = np.abs(distance) <= edge_mm
    fall = -((down * out_down + across * out_across) / length)[edge]
    along = ((down * out_across - across * out_down) / length)[
        (distance > edge_mm) & (distance <= 3 * edge_mm)
    ]
    steepness = np.hypot(down[edge], across[edge]).sum()
    near = np.abs(distance) <= near_mm
    return [
        float(fall.mean()),
        float(fall.std()),
        float(hu[near & (distance < 0)].mean() - hu[near & (distance > 0)].mean()),
        float(fall.sum() / steepness) if steepness else 0.0,
        *_outline_irregularity(patch),
        math.sqrt(along @ along / along.size) if along.size else patch.undefined(_NO_OUTSIDE),
    ]


def _outline_irregularity(patch: Patch) -> tuple[float, float]:
    from scipy.ndimage import distance_transform_edt

    pixel_mm = patch.spacing_mm[1:]
    section = np.pad(patch.mask[patch.largest_slice], 1)
    depth = distance_transform_edt(section, pixel_mm)
    points = np.argwhere(section) * pixel_mm
    radii = np.linalg.norm(points[depth[section] <= max(pixel_mm)] - points.mean(axis=0), axis=1)

    radius = min(depth.max(), _MAX_DISC_MM)
    room = [(math.ceil(radius / step) + 1,) * 2 for step in pixel_mm]
    area = closed = 0
    for plane in patch.mask[patch.rim_slices]:
        plane = np.pad(plane[bounding_box(plane)], room)
        within_reach = distance_transform_edt(~plane, pixel_mm) <= radius
        closed += int((distance_transform_edt(within_reach, pixel_mm) > radius).sum())
        area += int(plane.sum())
    return float(1 - area / closed), float(radii.std() / max(radii.mean(), 1e-9))


def surround_values(patch: Patch) -> list[float]:
    hu, distance = patch.rim
    ring = hu[(distance > _NEAR_MM) & (distance <= REACH_MM)]
    touching = hu[(distance > 0) & (distance <= _NEAR_MM)]
    if not ring.size or not touching.size:
        return [patch.undefined("no pixels 2 to 5 mm around the region")] * len(SURROUND_COLUMNS)
    lung = ring[ring < SOLID_HU]
    return [
        float(ring.mean()),
        float(ring.std()),
        lung.size / ring.size,
        float(np.median(lung)) if lung.size else patch.undefined("no lung around the region"),
        float(np.mean(ring < _EMPHYSEMA_HU)),
        float(np.mean(touching >= SOLID_HU)),
    ]
