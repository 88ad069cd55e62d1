"""The air-filled part of each lung, found on a coarse grid where whole organs are cheap to handle."""

import operator
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import ndimage

from ctlung._threads import map_threads
from ctlung.boxes import Box, bounding_box
from ctlung.scan import Scan
from ctlung.segmentation.body import IN_PLANE, NARROW_FIELD_MM, TISSUE_HU, segment_body
from ctlung.segmentation.kapur import threshold_kapur
from ctlung.segmentation.morphology import binary_dilation, binary_erosion
from ctlung.segmentation.watershed import watershed

RIGHT, LEFT, GAS = 1, 2, 3

_COARSE_MM = 2.2
# Airways and bowel hold pure gas. Lung is denser on average, in emphysema too, through its vessels.
_GAS_HU = -960
_CORE_SPREAD_HU = 150
_BONE_HU = 150
_AIRWAY_REACH_MM = 55
_WIDEST_AIRWAY_MM2 = 1000
_WIDEST_BOWEL_MM2 = 4000
_SMALLEST_LUNG_MM2 = 200
_LARGE_PIECE_MM3 = 50_000


@dataclass(frozen=True, eq=False)
class Aerated:
    """``hu`` holds the means of blocks of ``block`` voxels; ``box`` is its place in the grid of blocks."""

    hu: np.ndarray
    labels: np.ndarray
    spacing_mm: np.ndarray
    block: tuple[int, ...]
    box: Box
    edge_hu: float

    def to_scan_index(self, index: np.ndarray) -> np.ndarray:
        return (index + [part.start for part in self.box] + 0.5) * self.block - 0.5


def find_aerated(scan: Scan) -> Aerated | None:
    """Label the air in the body RIGHT, LEFT or GAS. None if there is no lung."""
    block = tuple(
        min(max(round(_COARSE_MM / step), 1), size)
        for step, size in zip(scan.spacing_mm, scan.hu.shape, strict=True)
    )
    spacing = np.multiply(block, scan.spacing_mm)
    hu = _block_means(scan.hu, block)
    body = segment_body(hu, spacing)
    inside = hu[body][:: np.count_nonzero(body) // 200_000 + 1]
    if not (inside < TISSUE_HU).any():
        return None
    edge_hu = _edge_level(inside)
    air = body & (hu < edge_hu)
    if not air.any():
        return None
    box = bounding_box(air, np.ceil(40 / spacing).astype(int))
    # Masses need the wide box, whereas sharing out the air needs only the ribs around it.
    near = bounding_box(air, np.ceil(14 / spacing).astype(int))
    middle = _middle_column(hu, body, spacing[2]) - near[2].start
    near_hu, air, labels = hu[near].copy(), air[near].copy(), np.zeros(hu.shape, np.uint8)
    labels[near] = watershed(near_hu, _seeds(near_hu, air, spacing, middle), air)
    hu, labels = hu[box].copy(), labels[box].copy()
    if not _shows_lung(labels, body[box[0]], box[1].start, spacing):
        return None
    return Aerated(hu, labels, spacing, block, box, edge_hu)


def _shows_lung(labels: np.ndarray, body: np.ndarray, first_row: int, spacing: np.ndarray) -> bool:
    """A little air on one side only is bowel, unless it lies at the back, where the lungs reach lowest."""
    sides = [labels == side for side in (RIGHT, LEFT)]
    areas = [max(map(np.count_nonzero, side)) for side in sides]
    smaller, larger = np.sort(areas) * spacing[1:].prod() >= _SMALLEST_LUNG_MM2
    if smaller or not larger or max(areas) > 0.04 * np.count_nonzero(body) / len(body):
        return bool(larger)
    row, body_row = (np.nonzero(mask)[1].mean() for mask in (sides[0] | sides[1], body))
    return (first_row + row - body_row) * spacing[1] > 30


def _block_means(hu: np.ndarray, block: tuple[int, ...]) -> np.ndarray:
    depth, height, width = (size // step for size, step in zip(hu.shape, block, strict=True))
    means = np.empty((depth, height, width), np.float32)

    def fill(start: int) -> None:
        part = means[start : start + 4]
        slab = hu[start * block[0] : (start + len(part)) * block[0], : height * block[1]]
        rows = slab.reshape(len(part), block[0], height, block[1], -1).sum(axis=(1, 3), dtype=np.float32)
        part[:] = sum(rows[..., column : width * block[2] : block[2]] for column in range(block[2]))
        np.clip(part / np.float32(np.prod(block)), -1024, 400, out=part)

    map_threads(fill, range(0, depth, 4))
    return means


def _edge_level(body_hu: np.ndarray) -> float:
    """Halfway between the two classes that Kapur's threshold parts, which itself lies close to fat."""
    dark = body_hu <= threshold_kapur(body_hu)
    halfway = (np.median(body_hu[dark]) + np.median(body_hu[~dark])) / 2
    # With very little lung in view, Kapur parts fat from muscle or lung from gas instead.
    return float(np.clip(halfway, -480, -350))


def _middle_column(hu: np.ndarray, body: np.ndarray, column_mm: float) -> float:
    """The body's; or the spine's, in a narrow field, which may be far off centre."""
    if hu.shape[2] * column_mm < NARROW_FIELD_MM and (bone := hu[:, hu.shape[1] // 2 :] > _BONE_HU).any():
        return float(_column_profile(bone, column_mm).argmax())
    return float(np.average(np.arange(body.shape[2]), weights=body[::4].sum(axis=(0, 1)) + 1e-9))


def _seeds(hu: np.ndarray, air: np.ndarray, spacing: np.ndarray, middle: float) -> np.ndarray:
    """Air that is surely of one lung, or surely gas."""
    core = binary_erosion(air, 1.0, (2, 1, 1)) & (hu < np.median(hu[air][::7]) + _CORE_SPREAD_HU)
    if not core.any():
        return np.zeros(air.shape, np.uint8)
    across_mm = (np.arange(air.shape[2]) - _midline(air, spacing[2], middle)) * spacing[2]
    lateral = np.abs(across_mm) > _AIRWAY_REACH_MM
    gas, near_bone, roomy = map_threads(
        operator.call,
        [
            partial(_gas_pockets, hu, air, core, spacing, lateral),
            partial(binary_dilation, hu > _BONE_HU, 12.0, spacing),
            partial(binary_erosion, air, 13.0, (14.0, *spacing[1:])),
        ],
    )
    core &= ~gas

    # Bowel can touch a lung across the thin diaphragm, but their cores stay apart. Lung lies against ribs.
    pieces, count = ndimage.label(core)
    piece, piece_hu = pieces[core], hu[core]
    size, mean_hu = _sizes_and_means(piece, piece_hu, count)
    dark_share = _sizes_and_means(piece, piece_hu < -925, count)[1]
    rib_share = _sizes_and_means(piece, near_bone[core], count)[1]
    is_empty = (mean_hu < _GAS_HU) | ((dark_share > 0.4) & (rib_share < 0.06))
    # The lungs lie side by side, so a large piece behind or before the likeliest is a mattress or couch.
    rows = np.broadcast_to(np.arange(core.shape[1], dtype=np.int16)[:, None], core.shape)[core]
    likeliest = np.argmax(size * ~is_empty * (rib_share + 0.001) * (1.1 - dark_share))
    if len(lung_rows := rows[piece == likeliest]):
        mean_row = _sizes_and_means(piece, rows, count)[1]
        is_apart = (mean_row < lung_rows.min()) | (mean_row > lung_rows.max())
        is_empty |= is_apart & (size * spacing.prod() > _LARGE_PIECE_MM3)
    is_lung = ~is_empty & (size > 0.04 * (size * ~is_empty).max())
    is_gas = is_empty | (~is_lung & (size * spacing.prod() > 500))
    kind = np.zeros(air.shape, np.uint8)
    kind[core] = (is_lung + GAS * is_gas)[piece]

    # An airway is too narrow to be roomy, and the lungs may touch each other near the midline.
    roomy &= np.abs(across_mm) > 25
    sure = (kind == 1) & (roomy | lateral)
    seeds = sure * np.where(across_mm < 0, RIGHT, LEFT).astype(np.uint8)
    seeds[gas | (kind == GAS)] = GAS
    return seeds


def _gas_pockets(
    hu: np.ndarray, air: np.ndarray, core: np.ndarray, spacing: np.ndarray, lateral: np.ndarray
) -> np.ndarray:
    """The cores of small, dark pieces of air that stand alone in their slice: airways, and bowel low down."""
    pieces, count = ndimage.label(air, IN_PLANE)
    piece, piece_hu = pieces[core], hu[core]
    size, mean_hu = _sizes_and_means(piece, piece_hu, count)
    lung_hu = np.median(piece_hu[::7])
    area_mm2 = size * spacing[1] * spacing[2]
    is_airway = (
        (np.bincount(pieces[core & lateral], minlength=count + 1) == 0)
        & (area_mm2 < _WIDEST_AIRWAY_MM2)
        & (mean_hu < np.clip(lung_hu - 25, _GAS_HU, -880))
    )
    # The same rule higher up would take the bullae of the apices.
    middle_slice = np.searchsorted(np.cumsum(core.sum(axis=(1, 2))), size.sum() / 2)
    is_bowel = (
        (np.arange(count + 1) <= pieces[: middle_slice + 1].max())
        & (area_mm2 < _WIDEST_BOWEL_MM2)
        & (_sizes_and_means(piece, piece_hu < min(_GAS_HU, lung_hu - 50), count)[1] > 0.5)
    )
    gas = np.zeros_like(core)
    gas[core] = (is_airway | is_bowel)[piece]
    return gas


def _sizes_and_means(piece: np.ndarray, values: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    size = np.bincount(piece, minlength=count + 1)
    return size, np.bincount(piece, values, count + 1) / np.maximum(size, 1)


def _column_profile(mask: np.ndarray, column_mm: float) -> np.ndarray:
    return ndimage.uniform_filter1d(mask.sum(axis=(0, 1), dtype=float), max(round(30 / column_mm), 1))


def _midline(air: np.ndarray, column_mm: float, middle: float) -> int:
    """The column near the body's middle that has least air."""
    profile = _column_profile(air, column_mm)
    away = (np.arange(len(profile)) - middle) * column_mm / 60
    return int(np.argmin(profile / profile.max() + away**2))
