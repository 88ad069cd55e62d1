"""Every blob in the lungs that might be a nodule, and the cheap features that sift them."""

import numpy as np

from ctlung.boxes import bounding_box
from ctlung.imaging.blobs import Grid, find_blobs, resample
from ctlung.imaging.rays import AIR_HU, DENSE_HU, probe, ray_offsets, sphere_directions
from ctlung.scan import Scan

_STEP_MM = 1.0
_SIGMAS_MM = (1.0, 1.6, 2.5, 3.9, 6.0, 9.3, 14.0)
_FAINTEST_HU = 9.0
_MARGIN_MM = 12.0
_BESIDE_MM = 1.3 * np.vstack([np.zeros(3), np.eye(3), -np.eye(3)])

_RAYS = 32
_OFFSETS = np.vstack([np.zeros((1, 3)), *ray_offsets(sphere_directions(_RAYS), (1.3, 2.2, 3.3, 5.0))])
_RANKS = [0, 4, 10, 16, 22, 26, 29, 30, 31]


def find_candidates(scan: Scan, region: np.ndarray) -> tuple[Grid, np.ndarray]:
    """The scan around ``region`` on a 1 mm grid, and `find_blobs`' rows for the blobs centred in it.

    Positions are millimetres from the scan's first voxel.
    """
    spacing = np.array(scan.spacing_mm)
    box = bounding_box(region, np.ceil(_MARGIN_MM / spacing).astype(int))
    corner_mm = spacing * [part.start for part in box]
    grid = resample(scan.hu[box], spacing, _STEP_MM, origin_mm=corner_mm, clip=(AIR_HU, DENSE_HU))
    blobs = find_blobs(grid, _SIGMAS_MM, _FAINTEST_HU)
    return grid, blobs[label_near(scan, region, blobs[:, :3] / spacing) > 0]


def label_near(scan: Scan, region: np.ndarray, index: np.ndarray) -> np.ndarray:
    """The highest label at or beside each index: a small pleural nodule peaks at the mask's edge."""
    points = np.clip(np.rint(index + _BESIDE_MM[:, None] / scan.spacing_mm), 0, np.subtract(region.shape, 1))
    return region[tuple(points.astype(int).T)].max(axis=1)


def sieve_features(grid: Grid, blobs: np.ndarray) -> np.ndarray:
    """For each blob, how bright four spheres around it are, and whether a line runs through them."""
    sigma, height = blobs[:, 3:].T.astype(np.float32)
    hu = probe(grid.values, grid.step_mm, grid.index(blobs[:, :3]), _OFFSETS, sigma)
    centre, spheres = hu[:, :1], hu[:, 1:].reshape(len(hu), -1, _RAYS)
    ranked = np.sort(spheres)[..., _RANKS]
    lung = ranked[:, 2:, 1].mean(axis=1, keepdims=True)
    joined = np.minimum(spheres[:, 1], spheres[:, 2])
    further = np.minimum(joined, spheres[:, 3])
    through = np.minimum(spheres[..., : _RAYS // 2], spheres[..., _RAYS // 2 :]).max(axis=2)
    levels = np.hstack(
        [ranked.reshape(len(hu), -1), np.sort(joined)[:, -4:], np.sort(further)[:, -4:], through]
    )
    span = np.maximum(centre - lung, 40)
    relative = np.clip((levels - lung) / span, -1, 3)
    return np.column_stack([relative, centre / 500, lung / 500, np.log(span), np.log(sigma), np.log(height)])
