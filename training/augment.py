"""Copies of real images as other scanners and other patients would give them."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import ndimage

from ctlung.imaging.resampling import linear_weights
from ctlung.scan import Scan
from ctlung.segmentation.aerated import block_means

SLICE_AXIS, IN_SLICE_AXES = 0, [1, 2]

# A slice's sensitivity profile is about a Gaussian with this deviation, in units of its thickness.
_PROFILE_SIGMA = 0.36
# Smaller weights would be denormal numbers in the products, which are slow.
_MIN_WEIGHT = 1e-5
# CT noise is correlated between neighbouring pixels by about this much.
_NOISE_SPREAD = 0.6
_TISSUE_HU = 40

# How often a copy gets each change, and how strongly.
_THICK_PROBABILITY, _THICKNESS_RANGE_MM = 0.35, (1.5, 5)
_BREATH_PROBABILITY, _LUNG_CONTRAST_RANGE = 0.5, (0.92, 1.1)
_KERNEL_PROBABILITY, _SHARPENING_RANGE, _NOISE_RANGE_HU = 0.5, (-0.6, 1.0), (0, 65)

# The same for `reconstructed_again`.
_RESLICE_PROBABILITY, _RESLICE_RANGE_MM, _SAME_KERNEL_PROBABILITY = 0.6, (1.5, 3.8), 0.75
_SOFTER_PROBABILITY, _BLUR_RANGE_MM = 0.55, (0.4, 1.0)
_UNSHARP_RANGE, _SHARP_NOISE_RANGE_HU = (0.3, 1.2), (10, 60)

# The cubes' source stores this range in 8 bits.
_CUBE_RANGE_HU = (-1024, 300)
_CUBE_STEP_HU = (_CUBE_RANGE_HU[1] - _CUBE_RANGE_HU[0]) / 255


def on_another_scanner(scan: Scan, rng: np.random.Generator) -> Scan:
    """With some of: thicker slices, a deeper or shallower breath, and another kernel and dose."""
    if rng.random() < _THICK_PROBABILITY:
        scan = thickened(scan, rng.uniform(*_THICKNESS_RANGE_MM), rng.random())
    if rng.random() < _BREATH_PROBABILITY:
        contrast = np.float32(rng.uniform(*_LUNG_CONTRAST_RANGE))
        scan = replace(scan, hu=(_TISSUE_HU + (scan.hu - _TISSUE_HU) * contrast).astype(np.int16))
    if rng.random() < _KERNEL_PROBABILITY:
        scan = sharpened(scan, rng.uniform(*_SHARPENING_RANGE), rng.uniform(*_NOISE_RANGE_HU), rng)
    return scan


def reconstructed_again(scan: Scan, rng: np.random.Generator) -> Scan:
    """With a softer or a sharper kernel, or on a new grid of thicker slices, or both."""
    if rng.random() < _RESLICE_PROBABILITY:
        scan, _ = regridded(scan, [SLICE_AXIS], rng.uniform(*_RESLICE_RANGE_MM), rng)
        if rng.random() < _SAME_KERNEL_PROBABILITY:
            return scan
    hu = scan.hu.astype(np.float32)
    sigma_mm = rng.uniform(*_BLUR_RANGE_MM)
    blurred = ndimage.gaussian_filter(hu, np.divide((0, sigma_mm, sigma_mm), scan.spacing_mm))
    if rng.random() < _SOFTER_PROBABILITY:
        return replace(scan, hu=blurred.astype(np.int16))
    hu += np.float32(rng.uniform(*_UNSHARP_RANGE)) * (hu - blurred)
    hu += uniform_noise(hu.shape, rng.uniform(*_SHARP_NOISE_RANGE_HU), rng)
    return replace(scan, hu=hu.astype(np.int16))


def rescaled(scan: Scan, factors: np.ndarray | float) -> Scan:
    """The same voxels, declared larger along (slice, row, column)."""
    slices_mm, rows_mm, columns_mm = np.multiply(scan.spacing_mm, factors).tolist()
    return replace(scan, spacing_mm=(slices_mm, rows_mm, columns_mm))


def thickened(scan: Scan, thickness_mm: float, phase: float = 0.5) -> Scan:
    """As if reconstructed in thick slices, shifted by ``phase`` of one, and interpolated back."""
    z_mm = np.arange(len(scan.hu)) * scan.spacing_mm[0]
    middles_mm = np.arange(-phase * thickness_mm, z_mm[-1] + thickness_mm, thickness_mm)
    distances = (middles_mm[:, None] - z_mm) / thickness_mm
    profiles = np.exp(-0.5 * (distances / _PROFILE_SIGMA) ** 2)
    weights = linear_weights(distances).T @ (profiles / profiles.sum(axis=1, keepdims=True))
    weights = np.where(weights > _MIN_WEIGHT, weights, 0).astype(np.float32)
    return replace(scan, hu=np.tensordot(weights, scan.hu, 1).astype(np.int16))


def regridded(
    scan: Scan, axes: list[int], step_mm: float, rng: np.random.Generator
) -> tuple[Scan, Callable[[np.ndarray], np.ndarray]]:
    """With another step along some axes, from a random start; and what carries any volume to that grid."""
    spacing_mm, start, weights_by_axis = list(scan.spacing_mm), np.zeros(3), {}
    for axis in axes:
        size, step = scan.hu.shape[axis], step_mm / spacing_mm[axis]
        spacing_mm[axis], start[axis] = step_mm, rng.random() * step
        distances = np.arange(start[axis], size - 1, step)[:, None] - np.arange(size)
        # A thick slice is the mean of all that it covers, while a pixel only samples the reconstruction.
        overlaps = ((step + 1) / 2 - np.abs(distances)).clip(0, 1)
        weights = (overlaps if axis == SLICE_AXIS else linear_weights(distances)).astype(np.float32)
        weights_by_axis[axis] = weights / weights.sum(axis=1, keepdims=True)

    def carried(values: np.ndarray) -> np.ndarray:
        for axis, weights in weights_by_axis.items():
            values = np.moveaxis(np.tensordot(weights, values, (1, axis)), 0, axis)
        return values

    (dz, dy, dx), (x, y, z) = spacing_mm, scan.to_world(start).tolist()
    return Scan(carried(scan.hu).round().astype(np.int16, order="C"), (dz, dy, dx), (x, y, z)), carried


def sharpened(scan: Scan, amount: float, noise_hu: float, rng: np.random.Generator) -> Scan:
    """As with a sharper kernel (a softer one for a negative amount) and a lower dose."""
    hu = scan.hu.astype(np.float32)
    noise = uniform_noise(hu.shape, noise_hu, rng)
    hu += noise + _NOISE_SPREAD * (np.roll(noise, 1, 1) + np.roll(noise, 1, 2))
    around = (np.roll(hu, 1, 1) + np.roll(hu, -1, 1) + np.roll(hu, 1, 2) + np.roll(hu, -1, 2)) / 4
    inner = np.s_[:, 1:-1, 1:-1]
    hu[inner] += amount * (hu - around)[inner]
    return replace(scan, hu=hu.astype(np.int16))


def uniform_noise(shape: tuple[int, ...], deviation: float, rng: np.random.Generator) -> np.ndarray:
    """In float32. Random bytes are several times as quick to draw as normal numbers."""
    values = np.arange(-127, 128)
    return rng.integers(values[0], values[-1] + 1, shape, np.int8) * np.float32(deviation / values.std())


def coarsened(scan: Scan, block: tuple[int, ...]) -> Scan:
    """The means of blocks of voxels."""
    x, y, z = scan.to_world((np.array(block) - 1) / 2).tolist()
    hu = block_means(scan.hu, block).astype(np.int16)
    return replace(rescaled(scan, np.array(block)), hu=hu, origin_mm=(x, y, z))


def coarsened_to(scan: Scan, step_mm: float) -> Scan:
    """`coarsened` to voxels of about ``step_mm``."""
    return coarsened(scan, tuple(max(round(step_mm / old_mm), 1) for old_mm in scan.spacing_mm))


def like_a_cube(scan: Scan) -> Scan:
    """Interpolated to cubic voxels, clipped and coarsened to 256 levels, as the cubes were."""
    step_mm = scan.spacing_mm[2]
    places = np.arange(0, len(scan.hu) - 1, step_mm / scan.spacing_mm[0])
    hu = np.empty((len(places), *scan.hu.shape[1:]), np.int16)
    for plane, place in zip(hu, places, strict=True):
        below, weight = int(place), np.float32(place % 1)
        mixed = (1 - weight) * scan.hu[below] + weight * scan.hu[below + 1]
        levels = np.rint((mixed.clip(*_CUBE_RANGE_HU) - _CUBE_RANGE_HU[0]) / _CUBE_STEP_HU)
        plane[:] = np.rint(levels * _CUBE_STEP_HU + _CUBE_RANGE_HU[0])
    return replace(scan, hu=hu, spacing_mm=(step_mm, *scan.spacing_mm[1:]))


def log_uniform(limits: tuple[float, float], rng: np.random.Generator) -> float:
    return float(np.exp(rng.uniform(*np.log(limits))))
