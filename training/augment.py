"""Copies of real images as other scanners, and larger tumours, would give them."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from ctlung.boxes import bounding_box
from ctlung.imaging.rays import probe
from ctlung.scan import Scan
from ctlung.segmentation.morphology import binary_dilation, binary_erosion
from training.datasets import Cube


def rescaled(scan: Scan, factors: np.ndarray | float) -> Scan:
    """The same voxels, declared larger along (slice, row, column)."""
    return replace(scan, spacing_mm=tuple(np.multiply(scan.spacing_mm, factors).tolist()))


def thickened(scan: Scan, thickness_mm: float, phase: float = 0.5) -> Scan:
    """As if reconstructed in thick slices, and interpolated back onto the same grid."""
    z = np.arange(len(scan.hu)) * scan.spacing_mm[0]
    middles = np.arange(-phase * thickness_mm, z[-1] + thickness_mm, thickness_mm)
    distance = np.abs(middles[:, None] - z) / thickness_mm
    gather = np.exp(-0.5 * (distance / 0.36) ** 2)
    weights = np.maximum(1 - distance, 0).T @ (gather / gather.sum(axis=1, keepdims=True))
    weights = np.where(weights > 1e-5, weights, 0).astype(np.float32)
    return replace(scan, hu=np.tensordot(weights, scan.hu, 1).astype(np.int16))


def sharpened(scan: Scan, amount: float, noise_hu: float, rng: np.random.Generator) -> Scan:
    """As with a sharper kernel (a softer one for a negative amount) and a lower dose."""
    hu = scan.hu.astype(np.float32)
    noise = rng.integers(-1000, 1001, hu.shape, np.int16) * np.float32(noise_hu / 580)
    hu += noise + 0.6 * (np.roll(noise, 1, 1) + np.roll(noise, 1, 2))
    around = np.roll(hu, 1, 1) + np.roll(hu, -1, 1) + np.roll(hu, 1, 2) + np.roll(hu, -1, 2)
    inner = np.s_[:, 1:-1, 1:-1]
    hu[inner] += amount * (hu - around / 4)[inner]
    return replace(scan, hu=hu.astype(np.int16))


def on_another_scanner(scan: Scan, rng: np.random.Generator) -> Scan:
    if rng.random() < 0.35:
        scan = thickened(scan, rng.uniform(1.5, 5), rng.random())
    if rng.random() < 0.5:
        # A deeper breath or emphysema darkens the lung, and a shallow breath brightens it.
        scan = replace(scan, hu=(40 + (scan.hu - 40) * np.float32(rng.uniform(0.92, 1.1))).astype(np.int16))
    if rng.random() < 0.5:
        scan = sharpened(scan, rng.uniform(-0.6, 1.0), rng.uniform(0, 45), rng)
    return scan


def is_donor(cube: Cube) -> bool:
    """Whether a nodule is large and solid enough for its shape to stand for a mass."""
    return cube.row.diameter_mm >= 12 and cube.row.readings >= 3 and cube.row.texture_median >= 4


def plant(
    scan: Scan, lung: np.ndarray, donor: Cube, diameter_mm: float, rng: np.random.Generator
) -> tuple[Scan, np.ndarray]:
    """Enlarge a real nodule and put it in a lung; return the new scan and the mass's mask.

    The mass stops at the lung's surface, as one against the chest wall or the hilum does, so it may end up
    smaller than asked. Half are centred within 10 mm of that surface.
    """
    spacing = np.array(scan.spacing_mm)
    places = lung & ~binary_erosion(lung, 10.0, spacing) if rng.random() < 0.5 else lung
    centre = np.array(np.unravel_index(rng.choice(np.flatnonzero(places)), lung.shape))
    zoom = diameter_mm / donor.row.diameter_mm
    reach = np.ceil(0.9 * diameter_mm / spacing).astype(int)
    box = tuple(
        slice(max(c - r, 0), min(c + r + 1, n)) for c, r, n in zip(centre, reach, lung.shape, strict=True)
    )
    offsets = (np.moveaxis(np.mgrid[box], 0, -1) - centre) * spacing
    turn = np.linalg.qr(rng.normal(size=(3, 3)))[0][None] / zoom
    middle = np.argwhere(donor.mask).mean(axis=0)
    shape = ndimage.gaussian_filter(donor.mask * np.float32(100), 0.8)
    inside = probe(shape, donor.scan.spacing_mm, middle, offsets, turn)[0] > 50
    pieces, _ = ndimage.label(inside & lung[box])
    inside = pieces == np.bincount(pieces.ravel(), minlength=2)[1:].argmax() + 1

    # An enlarged margin would be too soft, so the edge gets a real one's width, and sometimes a halo.
    cover = inside | (binary_dilation(inside, 3.0, spacing) & ~lung[box])
    weight = ndimage.gaussian_filter(
        cover.astype(np.float32), np.maximum(rng.uniform(0.5, 1.5) / spacing, 0.3)
    )
    if rng.random() < 0.4:
        around = probe(donor.scan.hu, donor.scan.spacing_mm, middle, offsets, turn)[0]
        fade = ndimage.gaussian_filter(inside.astype(np.float32), 0.1 * diameter_mm / spacing)
        weight = np.maximum(weight, np.clip((around + 850) / 900, 0, 1) * np.minimum(3 * fade, 0.6))
    level = rng.uniform(0, 70) + rng.normal(0, rng.uniform(5, 25), inside.shape)
    hu, mask = scan.hu.copy(), np.zeros(lung.shape, bool)
    changed = np.where(inside | (hu[box] < -150), weight, 0)
    hu[box] = hu[box] + changed * (level - hu[box])
    mask[box] = inside
    return replace(scan, hu=hu), mask


def graft(scan: Scan, centre: np.ndarray, donor: Cube, zoom: float, rng: np.random.Generator) -> bool:
    """Lay a real nodule, turned within the slice, over the lung, in place; unless tissue hides it."""
    spacing = np.array(scan.spacing_mm)
    reach = np.ceil((0.8 * zoom * donor.row.diameter_mm + 2) / spacing).astype(int)
    low = np.rint(centre).astype(int) - reach
    if (low < 0).any() or (low + 2 * reach >= scan.hu.shape).any():
        return False
    box = tuple(map(slice, low, low + 2 * reach + 1))
    offsets = (np.moveaxis(np.mgrid[box], 0, -1) - centre) * spacing
    turn = np.eye(3)[None] * rng.choice([-1, 1])
    turn[0, 1:, 1:] = np.linalg.qr(rng.normal(size=(2, 2)))[0]
    around = bounding_box(donor.mask, 6)
    mask, donor_hu = donor.mask[around], donor.scan.hu[around]
    hu, share = (
        probe(
            np.ascontiguousarray(volume),
            donor.scan.spacing_mm,
            np.argwhere(mask).mean(axis=0),
            offsets,
            turn / zoom,
        )[0]
        for volume in (donor_hu, ndimage.gaussian_filter(mask * np.float32(100), 1.0))
    )
    host = scan.hu[box]
    if not (share > 30).any() or host[share > 30].mean() > -600:
        return False
    lung_hu = np.percentile(donor_hu[~mask], 40)
    if lung_hu > -600:
        return False
    # Tissue takes the place of air, so what is solid already stays as it is.
    air = np.clip((50 - host) / (50 - lung_hu), 0, 1)
    host += ((hu - lung_hu) * np.minimum(share / 15, 1) * air).astype(np.int16)
    return True


def coarsened(scan: Scan, steps: tuple[int, int, int]) -> Scan:
    """The means of blocks of voxels."""
    shape = [size // step for size, step in zip(scan.hu.shape, steps, strict=True)]
    hu = scan.hu[tuple(slice(size * step) for size, step in zip(shape, steps, strict=True))]
    hu = hu.reshape(shape[0], steps[0], shape[1], steps[1], shape[2], steps[2]).mean(
        axis=(1, 3, 5), dtype=np.float32
    )
    origin = tuple(scan.to_world((np.array(steps) - 1) / 2).tolist())
    return replace(rescaled(scan, np.array(steps)), hu=hu.astype(np.int16), origin_mm=origin)
