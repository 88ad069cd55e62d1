"""The rich description of a candidate: its shape, what it is joined to, and what lies around it."""

import numpy as np
from numpy.typing import ArrayLike

from ctlung.imaging.blobs import Grid
from ctlung.imaging.rays import order_statistics, probe, ray_offsets, sphere_directions
from ctlung.nodules.detection.flooding import flood_features

# Further looks at a likely candidate, whose scores are averaged with the first.
NUDGES = np.array(
    [
        (0.12, 0.12, 0.12, 0.15),
        (0.12, -0.12, -0.12, -0.15),
        (-0.12, 0.12, -0.12, 0.08),
        (-0.12, -0.12, 0.12, -0.08),
    ]
)

_FEW, _MANY = sphere_directions(48), sphere_directions(128)
_SETTLING_STOPS = np.arange(0, 4.1, 0.4)
_STOPS = np.array([0.35, 0.7, 1.0, 1.3, 1.6, 2.0, 2.4, 2.9, 3.5, 4.2], np.float32)
_CONTEXT_MM = (5, 8, 12, 17)
_SHARES = (0, 0.1, 0.3, 0.5, 0.7, 0.85, 0.93, 0.975, 1)
_NEIGHBOURS = np.argsort(-_MANY @ _MANY.T, axis=1)[:, :6]
_CONES = _MANY @ _MANY.T > 0.6
_OUTER_PRODUCTS = np.einsum("di,dj->dij", _MANY, _MANY).reshape(-1, 9) / len(_MANY)


def _harmonic_projections() -> list[np.ndarray]:
    """An orthonormal basis over the rays for each degree of spherical harmonics from 1 to 5."""
    bases = []
    for degree in range(1, 6):
        kernel = np.polynomial.legendre.Legendre.basis(degree)(_MANY @ _MANY.T)
        bases.append(
            (np.linalg.eigh(kernel)[1][:, -(2 * degree + 1) :] / np.sqrt(len(_MANY))).astype(np.float32)
        )
    return bases


_HARMONICS = _harmonic_projections()


def _radii(level: np.ndarray, stops: np.ndarray, threshold: float) -> np.ndarray:
    """Where each ray, given as falling levels (candidate, stop, ray), drops through the threshold."""
    widths = np.gradient(stops).astype(np.float32)
    return widths @ np.clip((level - threshold) * 4 + 0.5, 0, 1)


def _falling(level: np.ndarray) -> np.ndarray:
    level = level.copy()
    for stop in range(1, level.shape[1]):
        np.minimum(level[:, stop], level[:, stop - 1], out=level[:, stop])
    return level


def _relative(hu: np.ndarray, core: np.ndarray, lung: np.ndarray) -> np.ndarray:
    """0 at the level of the lung around each candidate and 1 at that of its core."""
    shape = (-1, *[1] * (hu.ndim - 1))
    return np.clip((hu - lung.reshape(shape)) / np.maximum(core - lung, 40).reshape(shape), -0.5, 2)


def settle(grid: Grid, blobs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each blob's centre and radius in mm from its half-height surface, which are finer than its scale's."""
    sigma = blobs[:, 3]
    hu = probe(grid.values, grid.step_mm, grid.index(blobs[:, :3]), ray_offsets(_FEW, _SETTLING_STOPS), sigma)
    lung = order_statistics(hu[:, -3:].reshape(len(hu), -1), 0.2)
    radii = _radii(_falling(_relative(hu, hu[:, :3].mean(axis=(1, 2)), lung)), _SETTLING_STOPS, 0.5) - 0.2
    radius = np.clip(np.sort(radii)[:, 8:26].mean(axis=1), 1, 3)
    shift = np.minimum(radii, 1.3 * radius[:, None]) @ _FEW * (2 / len(_FEW))
    return blobs[:, :3] + shift * sigma[:, None], radius * sigma


def appearance_features(grid: Grid, blobs: np.ndarray, nudge: ArrayLike = (0, 0, 0, 0)) -> np.ndarray:
    """A row for each blob. Only the distinction between across and within slices depends on direction.

    ``nudge`` gives another look at the same blobs: it moves the centre and changes the radius, in radii.
    """
    centre_mm, radius_mm = settle(grid, blobs)
    change_mm = np.multiply(nudge, radius_mm[:, None])
    centre_mm, radius_mm = centre_mm + change_mm[:, :3], radius_mm + change_mm[:, 3]
    index = grid.index(centre_mm)
    hu = probe(grid.values, grid.step_mm, index, ray_offsets(_MANY, _STOPS), radius_mm)
    core, lung = hu[:, 0].mean(axis=1), order_statistics(hu[:, 5:8].reshape(len(hu), -1), 0.2)
    level = _relative(hu, core, lung)
    straight = _falling(level)
    # The lowest level on the best path outward, which may bend to follow a vessel.
    winding = level.copy()
    for stop in range(1, len(_STOPS)):
        np.minimum(level[:, stop], winding[:, stop - 1][:, _NEIGHBOURS.T].max(axis=1), out=winding[:, stop])
    through = np.minimum(*np.split(winding[:, 2:], 2, axis=2))
    radii = np.stack([_radii(straight, _STOPS, threshold) for threshold in (0.25, 0.5, 0.75)], axis=1)
    moments = (radii**2 @ _OUTER_PRODUCTS).reshape(-1, 3, 3, 3)
    spreads, axes = np.linalg.eigh(moments)
    context = probe(grid.values, grid.step_mm, index, ray_offsets(_MANY, _CONTEXT_MM))
    columns = [
        np.log(np.column_stack([blobs[:, 3:], radius_mm, np.maximum(core - lung, 20)])),
        np.column_stack(
            [core / 500, lung / 500, np.linalg.norm(centre_mm - blobs[:, :3], axis=1) / radius_mm]
        ),
        order_statistics(level[:, :8], _SHARES),
        order_statistics(winding[:, 3:], _SHARES[3:]),
        order_statistics(straight[:, 4::2], _SHARES[3:]),
        through.max(axis=2),
        *_branches(winding[:, [4, 6, 8]]),
        order_statistics(radii, _SHARES),
        np.log(spreads + 0.01),
        moments[..., 0, 0] / (spreads.sum(axis=2) + 0.01),
        np.abs(axes[:, 1, 0]),
        *_harmonic_features(level),
        np.abs(level - level[..., _NEIGHBOURS[:, 1]]).mean(axis=2),
        order_statistics(context, _SHARES) / 500,
        np.linalg.norm(context @ _HARMONICS[0], axis=2) / 500,
        np.linalg.norm(context @ _HARMONICS[1], axis=2) / 500,
        *flood_features(grid, centre_mm, radius_mm, core, lung),
    ]
    return np.concatenate([column.reshape(len(hu), -1) for column in columns], axis=1, dtype=np.float32)


def _branches(winding: np.ndarray) -> list[np.ndarray]:
    """The levels of the three strongest things that leave each sphere, and the angles between them."""
    left, levels, directions = winding.copy(), [], []
    for _ in range(3):
        ray = left.argmax(axis=2)
        levels.append(left.max(axis=2))
        directions.append(_MANY[ray])
        left[_CONES[ray]] = -0.5
    first, second, third = directions
    return [*levels[1:], (first * second).sum(axis=2), (first * third).sum(axis=2), np.abs(first[..., 0])]


def _harmonic_features(level: np.ndarray) -> list[np.ndarray]:
    """For each degree, its strength on each sphere, and whether the pattern goes on to a larger sphere."""
    columns = []
    for basis in _HARMONICS:
        parts = level[:, 1:9] @ basis
        strength = np.linalg.norm(parts, axis=2)
        agreement = (parts[:, :-2] * parts[:, 2:]).sum(axis=2) / (strength[:, :-2] * strength[:, 2:] + 1e-3)
        columns += [np.sqrt(strength), agreement]
    return columns
