"""The rich description of a candidate: its shape, what it is joined to, and what lies around it.

A nodule is a ball that falls to the lung's level in every direction. Its chief rival, a fork in a vessel,
has two or three branches that stay bright. No feature depends on how the candidate is turned within its
slice. Every number in this file is frozen into ``models/appearance.npz``: after a change, run
``python -m training``.
"""

from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from ctlung.imaging.blobs import Blobs
from ctlung.imaging.rays import (
    accumulated_outward,
    quantiles,
    ray_offsets,
    sphere_directions,
    through_center,
)
from ctlung.imaging.resampling import IsotropicVolume
from ctlung.imaging.sampling import MODEL_UNIT_HU, sample_hu
from ctlung.learning.blocks import Blocks, FeatureRows
from ctlung.nodules.detection.flooding import flood_features
from ctlung.nodules.detection.levels import LEVEL_RANGE, relative_level
from ctlung.nodules.detection.sections import CLOSE_RINGS, WIDE_RINGS, contour_features, slice_features
from ctlung.nodules.detection.settling import LUNG_QUANTILE, ray_lengths, settle
from ctlung.scan import Scan

# Further looks at a likely candidate, whose log odds are averaged with the first. Each moves the centre
# (z, y, x) to a corner of a tetrahedron and changes the radius, all in radii.
NUDGES = np.array(
    [
        (0.12, 0.12, 0.12, 0.15),
        (0.12, -0.12, -0.12, -0.15),
        (-0.12, 0.12, -0.12, 0.08),
        (-0.12, -0.12, 0.12, -0.08),
    ]
)

_RAYS = sphere_directions(128)
_COSINES = _RAYS @ _RAYS.T
# For each ray, itself and then its five nearest neighbours.
_NEIGHBORS = np.argsort(-_COSINES, axis=1)[:, :6]
# Rays within 53 degrees of each other belong to one branch.
_SAME_BRANCH = _COSINES > 0.6

_STOPS_RADII = np.array([0.35, 0.7, 1.0, 1.3, 1.6, 2.0, 2.4, 2.9, 3.5, 4.2], np.float32)
# Which of these spheres each kind of feature reads.
_CORE_STOP = 0
_LUNG_STOPS = slice(5, 8)
_LEVEL_STOPS = slice(None, 8)
_FROM_SURFACE = slice(2, None)
_OUTSIDE = slice(3, None)
_BRANCH_STOPS = [4, 6, 8]
_HARMONIC_STOPS = slice(1, 9)
# The surroundings are read at fixed distances, whatever the candidate's size.
_CONTEXT_MM = (5, 8, 12, 17)

# They crowd at the top, since a vessel takes up only a few rays.
_QUANTILES = (0, 0.1, 0.3, 0.5, 0.7, 0.85, 0.93, 0.975, 1)
_UPPER_QUANTILES = _QUANTILES[3:]
# Ground glass raises the darker rays, which the vessels in it do not.
_HAZE_QUANTILES, _HAZE_UNIT_HU = (0.1, 0.3, 0.5), 100
_SURFACE_LEVELS = (0.25, 0.5, 0.75)
_HALF_HEIGHT_SURFACE = 1
_HARMONIC_DEGREES = (1, 2, 3, 4, 5)
# A pattern is compared with that of the sphere this many stops farther out.
_PERSISTENCE_STOPS = 2

# These keep logarithms and ratios finite.
_MIN_CONTRAST_HU = 20
_MIN_MOMENT = 0.01
_MIN_HARMONIC_POWER = 1e-3


def appearance_features(
    scan: Scan, volume: IsotropicVolume, blobs: Blobs, nudge: ArrayLike = (0, 0, 0, 0)
) -> FeatureRows:
    """A row for each blob. ``nudge`` gives another look at them: one of `NUDGES`, or one for each blob."""
    position_zyx_mm, radius_mm = settle(volume, blobs)
    change_mm = np.multiply(nudge, radius_mm[:, None])
    position_zyx_mm, radius_mm = position_zyx_mm + change_mm[:, :3], radius_mm + change_mm[:, 3]
    index = volume.to_index(position_zyx_mm)
    hu = sample_hu(volume.values, volume.step_mm, index, ray_offsets(_RAYS, _STOPS_RADII), radius_mm)
    core_hu = hu[:, _CORE_STOP].mean(axis=1)
    lung_hu = quantiles(hu[:, _LUNG_STOPS].reshape(len(hu), -1), LUNG_QUANTILE)
    level = relative_level(hu, core_hu, lung_hu)
    straight = accumulated_outward(np.minimum, level)
    wide_rings_hu = sample_hu(volume.values, volume.step_mm, index, WIDE_RINGS, radius_mm)
    # The scan's own pixels show a small nodule's edge better than the search's grid does.
    close_rings_hu = sample_hu(
        scan.hu, scan.spacing_mm, position_zyx_mm / scan.spacing_mm, CLOSE_RINGS, radius_mm
    )
    return FeatureRows.of(
        {
            "log_sigma": np.log(blobs.sigma_mm),
            "log_height": np.log(blobs.height),
            "log_radius": np.log(radius_mm),
            "log_contrast": np.log(np.maximum(core_hu - lung_hu, _MIN_CONTRAST_HU), dtype=float),
            "core_density": core_hu / MODEL_UNIT_HU,
            "lung_density": lung_hu / MODEL_UNIT_HU,
            "settling_shift": np.linalg.norm(position_zyx_mm - blobs.position_zyx_mm, axis=1) / radius_mm,
            "level_quantile": quantiles(level[:, _LEVEL_STOPS], _QUANTILES),
            **_attachment_features(level, straight),
            **_shape_features(straight),
            **_harmonic_features(level),
            "roughness": np.abs(level - level[..., _NEIGHBORS[:, 1]]).mean(axis=2),
            **_context_features(volume, index),
            "haze": np.tanh(
                (quantiles(hu[:, _LEVEL_STOPS], _HAZE_QUANTILES) - lung_hu[:, None, None]) / _HAZE_UNIT_HU
            ),
            **slice_features(relative_level(wide_rings_hu, core_hu, lung_hu)),
            **contour_features(relative_level(close_rings_hu, core_hu, lung_hu)),
            **flood_features(volume, index, radius_mm, core_hu, lung_hu),
        }
    )


def _attachment_features(level: np.ndarray, straight: np.ndarray) -> Blocks:
    """What leaves the candidate. ``straight`` is the lowest level so far along each ray."""
    # The same along the best path outward, which may step to a neighbouring ray to follow a vessel.
    winding = level.copy()
    for stop in range(1, len(_STOPS_RADII)):
        best_so_far = winding[:, stop - 1][:, _NEIGHBORS.T].max(axis=1)
        np.minimum(level[:, stop], best_so_far, out=winding[:, stop])
    return {
        "winding_quantile": quantiles(winding[:, _OUTSIDE], _UPPER_QUANTILES),
        "straight_quantile": quantiles(straight[:, _BRANCH_STOPS], _UPPER_QUANTILES),
        "crossing_level": through_center(winding[:, _FROM_SURFACE]).max(axis=2),
        **_branch_features(winding[:, _BRANCH_STOPS]),
    }


def _branch_features(spheres: np.ndarray) -> Blocks:
    """The three brightest things that cross each sphere: their levels, and the angles between them."""
    remaining = spheres.copy()

    def take_brightest() -> tuple[np.ndarray, np.ndarray]:
        ray, level = remaining.argmax(axis=2), remaining.max(axis=2)
        remaining[_SAME_BRANCH[ray]] = LEVEL_RANGE[0]
        return level, _RAYS[ray]

    # The first one's level is already the top quantile.
    (_, first), (second_level, second), (third_level, third) = (take_brightest() for _ in range(3))
    return {
        "second_branch_level": second_level,
        "third_branch_level": third_level,
        "second_branch_cosine": (first * second).sum(axis=2),
        "third_branch_cosine": (first * third).sum(axis=2),
        "first_branch_steepness": np.abs(first[..., 0]),
    }


def _shape_features(straight: np.ndarray) -> Blocks:
    """The surfaces at three levels: how round each is, and whether it is drawn out across the slices."""
    lengths = np.stack([ray_lengths(straight, _STOPS_RADII, level) for level in _SURFACE_LEVELS], axis=1)
    moments = (lengths**2 @ _mean_outer_products()).reshape(-1, len(_SURFACE_LEVELS), 3, 3)
    principal_moments, axes = np.linalg.eigh(moments)
    return {
        "ray_length_quantile": quantiles(lengths, _QUANTILES),
        "log_principal_moment": np.log(principal_moments + _MIN_MOMENT),
        "across_slices_moment_fraction": moments[..., 0, 0] / (principal_moments.sum(axis=2) + _MIN_MOMENT),
        "principal_axis_steepness": np.abs(axes[:, _HALF_HEIGHT_SURFACE, 0]),
    }


def _harmonic_features(level: np.ndarray) -> Blocks:
    """For each degree of spherical harmonics, its strength on each sphere and whether it goes on outward.

    Degree 1 answers to a wall on one side, 2 to a vessel that runs through, and 3 to a fork.
    """
    blocks = {}
    inner, outer = slice(None, -_PERSISTENCE_STOPS), slice(_PERSISTENCE_STOPS, None)
    for degree in _HARMONIC_DEGREES:
        coefficients = level[:, _HARMONIC_STOPS] @ _harmonic_basis(degree)
        strength = np.linalg.norm(coefficients, axis=2)
        overlap = (coefficients[:, inner] * coefficients[:, outer]).sum(axis=2)
        blocks[f"degree{degree}_strength"] = np.sqrt(strength)
        blocks[f"degree{degree}_persistence"] = overlap / (
            strength[:, inner] * strength[:, outer] + _MIN_HARMONIC_POWER
        )
    return blocks


def _context_features(volume: IsotropicVolume, index: np.ndarray) -> Blocks:
    """The densities on spheres of fixed size, and whether they are higher on one side or on two."""
    hu = sample_hu(volume.values, volume.step_mm, index, ray_offsets(_RAYS, _CONTEXT_MM))
    return {
        "context_quantile": quantiles(hu, _QUANTILES) / MODEL_UNIT_HU,
        "context_one_sidedness": np.linalg.norm(hu @ _harmonic_basis(1), axis=2) / MODEL_UNIT_HU,
        "context_two_sidedness": np.linalg.norm(hu @ _harmonic_basis(2), axis=2) / MODEL_UNIT_HU,
    }


@cache
def _mean_outer_products() -> np.ndarray:
    """Shaped (rays, 9). A weight for each ray, times this, is the flattened matrix of second moments."""
    return np.einsum("di,dj->dij", _RAYS, _RAYS).reshape(len(_RAYS), -1) / len(_RAYS)


@cache
def _harmonic_basis(degree: int) -> np.ndarray:
    """An orthogonal basis, shaped (rays, 2 * degree + 1), of the spherical harmonics of one degree.

    By the addition theorem, the Legendre polynomial of the cosines between the rays projects onto them.
    """
    projection = np.polynomial.legendre.Legendre.basis(degree)(_COSINES)
    eigenvectors = np.linalg.eigh(projection)[1]
    return (eigenvectors[:, -(2 * degree + 1) :] / np.sqrt(len(_RAYS))).astype(np.float32)
