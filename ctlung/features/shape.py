"""IBSI's shape features, from the marching-cubes surface of the mask.

The surface is never built. Each cell of eight voxel centres is one of 256 patterns whose triangles are
known beforehand, so area and volume follow from how often each pattern occurs.
"""

import math
from functools import cache, lru_cache

import numpy as np

from ctlung._compiling import compiled
from ctlung.features.column import Column, known_as
from ctlung.features.patch import Patch
from ctlung.scan import equal_diameter_mm

_DEFINITIONS = [
    ("volume_mm3", "mm³", "Number of voxels times their volume", "YEKZ", "VoxelVolume"),
    ("diameter_mm", "mm", "Diameter of the sphere of that volume", "", ""),
    ("mesh_volume_mm3", "mm³", "Volume V inside the marching-cubes surface", "RNU0", "MeshVolume"),
    ("surface_mm2", "mm²", "Area A of that surface", "C0JK", "SurfaceArea"),
    ("surface_to_volume", "1/mm", "A / V", "2PR5", "SurfaceVolumeRatio"),
    ("sphericity", "", "(36π·V²)^(1/3) / A", "QCFX", "Sphericity"),
    ("largest_diameter_mm", "mm", "Longest distance within the surface", "L0JK", "Maximum3DDiameter"),
    ("largest_axial_diameter_mm", "mm", "The same within one slice", "", "Maximum2DDiameterSlice"),
    ("major_axis_mm", "mm", "4·√λ1, for the voxel centres' sample covariance", "TDIC", "MajorAxisLength"),
    ("minor_axis_mm", "mm", "4·√λ2", "P9VJ", "MinorAxisLength"),
    ("least_axis_mm", "mm", "4·√λ3; 0 for one slice", "7J51", "LeastAxisLength"),
    ("elongation", "", "Minor over major axis", "Q3CK", "Elongation"),
    ("flatness", "", "Least over major axis", "N17B", "Flatness"),
]
COLUMNS = tuple(Column(name, unit, meaning, known_as(*names)) for name, unit, meaning, *names in _DEFINITIONS)


def shape_values(patch: Patch) -> list[float]:
    dz, dy, dx = spacing = tuple(map(float, patch.spacing_mm))
    padded = np.zeros([size + 2 for size in patch.mask.shape], np.uint8)
    padded[1:-1, 1:-1, 1:-1] = patch.mask
    patterns, moments = np.zeros(256), np.zeros((4, 4))
    tips = np.empty((int(np.count_nonzero(patch.mask)), 4), np.int32)
    tips = tips[: _survey(padded.ravel(), padded.shape[1], padded.shape[2], patterns, moments, tips)]

    count = float(moments[0, 0])
    volume = count * dz * dy * dx
    mesh_volume = float(patterns @ _pattern_triangles()[2]) * dz * dy * dx
    surface = float(patterns @ _pattern_areas(spacing))
    scatter = moments[1:, 1:] - moments[1:, :1] * moments[1:, 0] / count
    variances = np.linalg.eigvalsh(scatter * np.multiply.outer(spacing, spacing) / max(count - 1, 1))
    least, minor, major = (4 * math.sqrt(max(value, 0)) for value in variances.tolist())
    return [
        volume,
        equal_diameter_mm(volume),
        mesh_volume,
        surface,
        surface / mesh_volume,
        (36 * math.pi * mesh_volume**2) ** (1 / 3) / surface,
        _longest(tips[tips[:, 3] == 1], dz, dy, dx, False),
        _longest(tips, 0.0, dy, dx, True),
        major,
        minor,
        least,
        minor / major if major else patch.undefined("one voxel has no axes"),
        least / major if major else math.nan,
    ]


@compiled()
def _survey(
    mask: np.ndarray, rows: int, columns: int, patterns: np.ndarray, moments: np.ndarray, tips: np.ndarray
) -> int:
    """Count the cell patterns of a flat, padded mask, add up its moments, and list its tips.

    A voxel midway between two others cannot end a diameter. A tip is midway along no line within its
    slice; it is listed as (z, y, x, whether that also holds across slices). Returns their number.
    """
    plane = rows * columns
    found = 0
    for z in range(mask.size // plane - 1):
        for y in range(rows - 1):
            start = z * plane + y * columns
            pattern = count = sum_x = sum_xx = 0
            for x in range(1, columns):
                at = start + x
                here = mask[np.uint64(at)]
                face = here + 2 * mask[np.uint64(at + columns)] + 4 * mask[np.uint64(at + plane)]
                pattern = pattern // 16 + 16 * (face + 8 * mask[np.uint64(at + plane + columns)])
                if pattern != 0:
                    patterns[np.uint64(pattern)] += 1.0
                if here == 0:
                    continue
                count += 1
                sum_x += x
                sum_xx += x * x
                midway = mask[at - 1] * mask[at + 1] + 0
                if midway:
                    continue
                for step in range(columns - 1, columns + 2):
                    midway += mask[at - step] * mask[at + step]
                if midway:
                    continue
                for k in range(9):
                    step = plane + (k // 3 - 1) * columns + k % 3 - 1
                    midway += mask[at - step] * mask[at + step]
                tips[found, 0], tips[found, 1], tips[found, 2], tips[found, 3] = z, y, x, midway == 0
                found += 1
            # The lower triangle of Σ (1, z, y, x)ᵀ(1, z, y, x).
            moments[0, 0] += count
            moments[1, 0] += count * z
            moments[1, 1] += count * z * z
            moments[2, 0] += count * y
            moments[2, 1] += count * y * z
            moments[2, 2] += count * y * y
            moments[3, 0] += sum_x
            moments[3, 1] += sum_x * z
            moments[3, 2] += sum_x * y
            moments[3, 3] += sum_xx
    return found


@compiled()
def _longest(tips: np.ndarray, dz: float, dy: float, dx: float, within_slice: bool) -> float:
    """The longest distance between the surface's corners, each half a step along one axis from a tip."""
    best = 0.0
    for a in range(len(tips)):
        for b in range(a, len(tips)):
            if within_slice and tips[a, 0] != tips[b, 0]:
                break
            z = abs(tips[a, 0] - tips[b, 0]) * dz
            y = abs(tips[a, 1] - tips[b, 1]) * dy
            x = abs(tips[a, 2] - tips[b, 2]) * dx
            gain, along_y, along_x = (2 * z + dz) * dz, (2 * y + dy) * dy, (2 * x + dx) * dx
            gain = along_y if along_y > gain else gain
            squared = z * z + y * y + x * x + (along_x if along_x > gain else gain)
            best = squared if squared > best else best
    return math.sqrt(best)


@cache
def _pattern_triangles() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each triangle's pattern and area vector in a unit cell, and the volume that each pattern encloses."""
    from skimage.measure import marching_cubes

    # All patterns in a row along the first axis; bit 4·x + 2·z + y of a pattern is its corner (z, y, x).
    corners = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1, bitorder="little")
    cells = corners.reshape(256, 2, 2, 2).transpose(0, 2, 3, 1)
    # Just above one half, voxels that share only an edge are apart in every cell, so the surface is closed.
    vertices, faces, *_ = marching_cubes(cells.reshape(512, 2, 2).astype(np.float32), 0.5001)
    triangles = vertices[faces].astype(np.float64).round(3)
    cell = triangles[:, :, 0].mean(axis=1)
    triangles, pattern = triangles[cell % 2 < 1], (cell[cell % 2 < 1] // 2).astype(np.intp)
    normals = np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0]) / 2
    normals *= np.sign(normals[pattern == 1].sum())

    # The divergence theorem along z, with the cell's top closed by what the surface leaves open there.
    height = triangles[:, :, 0].mean(axis=1) - 2 * pattern
    open_top = np.bincount(pattern, normals[:, 0], 256)
    top_area = open_top[(np.arange(256) & 0b11001100) >> 2]
    return pattern, normals, np.bincount(pattern, normals[:, 0] * height, 256) + top_area


@lru_cache(maxsize=16)
def _pattern_areas(spacing_mm: tuple[float, ...]) -> np.ndarray:
    pattern, normals, _ = _pattern_triangles()
    scale = math.prod(spacing_mm) / np.array(spacing_mm)
    return np.bincount(pattern, np.sqrt(normals**2 @ scale**2), 256)
