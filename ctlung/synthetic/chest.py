"""The synthetic chest: anatomy, the caller's nodules, and a scanner's blur and noise."""

import os
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import pydicom
from scipy import ndimage

from ctlung._checks import per_axis
from ctlung._types import checks_types
from ctlung.errors import InputError
from ctlung.io.dicom.writing.ct import save_dicom
from ctlung.scan import AIR_HU, Scan, Triple
from ctlung.synthetic.anatomy import GAS_HU, paint_anatomy
from ctlung.synthetic.canvas import box_around, coordinates, ellipsoid, paint_ellipsoid, paint_tube

_FIELD_MM = (225, 320, 320)
_FINEST_MM, _COARSEST_MM = 0.5, 20
# Whole multiples of this compress well enough for a whole chest to fit in the sample's 5 MB.
_STEP_HU = 4


@dataclass(frozen=True)
class SyntheticNodule:
    """A ball to plant in the chest.

    Attributes
    ----------
    center_mm : tuple of float
        Patient (x, y, z), inside a lung. The right lung is around (-70, 0, 0), the left around (80, 20, 0).
    diameter_mm : float
    hu : float
        About 30 for solid, -550 for ground-glass and 600 for calcified.
    spicules : int
        Thin strands that leave its surface. They are not part of its label.
    """

    center_mm: Triple
    diameter_mm: float
    hu: float = 30.0
    spicules: int = 0


SAMPLE_NODULES = (
    SyntheticNodule((-76.0, 22.0, 42.0), 20.0, spicules=24),
    SyntheticNodule((121.5, 12.0, -22.0), 12.0),  # on the pleura
    SyntheticNodule((78.0, -26.0, 40.0), 14.0, hu=-500.0),
    SyntheticNodule((-88.0, -40.0, -28.0), 7.0),
)


@dataclass(frozen=True, eq=False)
class Chest:
    """A synthetic scan and its ground truth. A voxel belongs to what its center lies in.

    Attributes
    ----------
    scan : Scan
    lungs : ndarray
        0 outside, 1 in the right lung and 2 in the left, with their vessels, bronchi and nodules.
    nodules : tuple of SyntheticNodule
    nodule_labels : ndarray
        ``i + 1`` where ``nodules[i]`` is inside the lungs, and 0 elsewhere.
    """

    scan: Scan
    lungs: np.ndarray
    nodules: tuple[SyntheticNodule, ...]
    nodule_labels: np.ndarray

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the scan as a DICOM series labelled as synthetic, with a scanner's padding in the corners."""
        files = save_dicom(
            self.scan,
            folder,
            description="SYNTHETIC chest made by ctlung, not a patient",
            series_uid=self.scan.series_uid,
            padding=_outside_view(self.scan),
        )
        for file in files:
            # As small as deflate, which many DICOM tools cannot read.
            image = pydicom.dcmread(file)
            image.compress(pydicom.uid.JPEGLSLossless, generate_instance_uid=False)
            image.save_as(file, enforce_file_format=True)


@checks_types
def make_chest(
    nodules: Sequence[SyntheticNodule] = SAMPLE_NODULES,
    *,
    spacing_mm: Triple = (2.5, 1.25, 1.25),
    noise_hu: float = 14.0,
    seed: int = 0,
) -> Chest:
    """A chest on its table, with lungs, airways, vessels, bones and bowel gas. It depicts nobody.

    Parameters
    ----------
    nodules : sequence of SyntheticNodule
        By default: a spiculated solid one, one on the pleura, a ground-glass one and a small solid one.
    spacing_mm : tuple of float
        Voxel size (slice, row, column), 0.5 mm or more. The field is 225 x 320 x 320 mm around (0, 0, 0).
    noise_hu : float
        Standard deviation of the noise.
    seed : int
        Decides the vessels, the spicules and the noise.

    Returns
    -------
    Chest
        The scan, with the true lungs and nodules.

    Examples
    --------
    >>> chest = make_chest([SyntheticNodule((-70, 0, 0), 10)], spacing_mm=(5, 2.5, 2.5))
    >>> chest.scan.hu.shape, int(chest.nodule_labels.max())
    ((45, 128, 128), 1)
    """
    spacing = tuple(per_axis("spacing_mm", spacing_mm, 3).tolist())
    if min(spacing) < _FINEST_MM or max(spacing) > _COARSEST_MM:
        raise InputError(f"spacing_mm={spacing_mm}: give sizes from {_FINEST_MM} to {_COARSEST_MM} mm.")
    bare, lungs = _bare_chest(spacing, seed)
    scan = replace(bare, hu=bare.hu.copy())
    labels = np.zeros(lungs.shape, np.uint16)
    for label, nodule in enumerate(nodules, 1):
        _plant(scan, lungs, nodule, labels, label, np.random.default_rng([seed, label]))
    hu = _as_scanned(scan, noise_hu, np.random.default_rng([seed, 0]))
    recipe = repr((tuple(nodules), spacing, noise_hu, seed))
    series_uid = f"2.25.{uuid.uuid5(uuid.NAMESPACE_OID, recipe).int}"
    scan = replace(scan, hu=hu, patient_id=f"SYNTHETIC-{seed}", series_uid=series_uid)
    return Chest(scan, lungs.copy(), tuple(nodules), labels)


@lru_cache(maxsize=2)
def _bare_chest(spacing_mm: Triple, seed: int) -> tuple[Scan, np.ndarray]:
    shape = np.round(np.divide(_FIELD_MM, spacing_mm)).astype(int)
    z, y, x = (-(shape - 1) * spacing_mm / 2).tolist()
    scan = Scan(np.full(shape, GAS_HU, np.float32), spacing_mm, (x, y, z))
    return scan, paint_anatomy(scan, np.random.default_rng(seed))


def _plant(
    scan: Scan,
    lungs: np.ndarray,
    nodule: SyntheticNodule,
    labels: np.ndarray,
    label: int,
    rng: np.random.Generator,
) -> None:
    """Paint a nodule into the scan, and write ``label`` into ``labels`` where it lies in a lung."""
    center, radius = np.array(nodule.center_mm, float), nodule.diameter_mm / 2
    box = box_around(scan, center - radius, center + radius)
    inside = radius > 0 and (ellipsoid(center, radius)(*coordinates(scan, box)) <= 0) & (lungs[box] > 0)
    if not np.any(inside):
        raise InputError(f"{nodule}: it holds no voxel of a lung. Move it or make it larger.")
    labels[box][inside] = label
    for direction in rng.normal(size=(nodule.spicules, 3)):
        ray = direction / np.linalg.norm(direction) * radius
        paint_tube(scan, center + 0.8 * ray, center + rng.uniform(1.4, 1.9) * ray, (2.0, 0.3), nodule.hu)
    paint_ellipsoid(scan, center, radius, nodule.hu, over=False)


def _outside_view(scan: Scan) -> np.ndarray:
    x, y, _ = coordinates(scan)
    return np.hypot(x, y)[0] > _FIELD_MM[1] / 2


def _as_scanned(scan: Scan, noise_hu: float, rng: np.random.Generator) -> np.ndarray:
    """Blurred and noisy inside the round field of view, and air outside it."""
    blur = (0, 0.5, 0.5)
    noise = ndimage.gaussian_filter(rng.standard_normal(scan.hu.shape, np.float32), blur)
    hu = ndimage.gaussian_filter(scan.hu, blur) + noise * (noise_hu / noise.std())
    hu[:, _outside_view(scan)] = AIR_HU
    return (np.rint(np.maximum(hu, AIR_HU) / _STEP_HU) * _STEP_HU).astype(np.int16)
