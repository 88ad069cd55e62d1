"""What the outliner learns from: readers' nodules, clinicians' tumours and planted masses, in many copies."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ctlung.boxes import bounding_box, margin_voxels
from ctlung.scan import Scan
from ctlung.segmentation.seeds import LEFT, RIGHT
from training.augment import coarsened_to, log_uniform, reconstructed_again, rescaled
from training.cache import cached
from training.chests import training_chests
from training.datasets import Cube, WholeScan, cubes, radius_mm_of, whole_scans
from training.lesions import donors, plant
from training.models.masses import lungs_of
from training.run import Run, random_for
from training.tumours import Tumour, training_tumours, tumours

# A nodule that three readers drew has a surer consensus, and comes in more copies.
_AGREED_COPIES, _DISPUTED_COPIES, _TUMOUR_COPIES = 8, 1, 14
# Of so many copies, the first keeps its own kernel and slices.
_COPIES_PER_PLAIN = 3
# An edge counts most in the image that the readers agreed on, and least if few drew it or it was planted.
_AS_READ_WEIGHT, _TUMOUR_WEIGHT, _UNSURE_WEIGHT = 1.5, 0.85, 0.5
_ZOOM_PROBABILITY, _ZOOM_RANGE, _TUMOUR_ZOOM_RANGE, _LOG_STRETCH_DEVIATION = 0.3, (1.3, 3), (0.85, 1.8), 0.05

_MASSES_PER_SCAN, _MASS_DIAMETER_RANGE_MM, _MIN_MASS_RADIUS_MM = 60, (20, 100), 8
_HOST_STEP_MM = 1.6
# The features read little beyond this distance from a lesion.
_MARGIN_RADII, _MARGIN_MM = 2.6, 5


class Example(NamedTuple):
    """An ``image`` to outline. The true ``mask`` is on the grid of ``original``, whose slices may differ.

    ``weight`` is how much its exact edge counts.
    """

    image: Scan
    original: Scan
    mask: np.ndarray
    weight: float

    def in_image(self, original_index: np.ndarray) -> np.ndarray:
        index = self.image.to_index(self.original.to_world(original_index))
        return np.clip(index, 0, np.subtract(self.image.hu.shape, 1))

    def in_original(self, image_index: np.ndarray) -> np.ndarray:
        return self.original.to_index(self.image.to_world(image_index))


def prepare(run: Run) -> None:
    tumours(run)
    run.map(_planted_masses, _hosts(run))


def examples(run: Run, fold: int, purpose: str) -> Iterator[Example]:
    """Those of one fold. Each ``purpose`` gets other copies."""
    for cube in cubes(run):
        if cube.fold == fold and cube.mask.any():
            copies = _AGREED_COPIES if cube.is_agreed else _DISPUTED_COPIES
            yield from _copies(cube, run.size.scaled(copies), random_for(purpose, cube.name))
    for tumour in training_tumours(run):
        if tumour.fold == fold:
            yield from _copies(tumour, run.size.scaled(_TUMOUR_COPIES), random_for(purpose, tumour.name))
    for whole in _hosts(run):
        if whole.fold == fold:
            yield from _planted_masses(run, whole)


def examples_source(run: Run, held_out: int) -> str:
    """What the examples come from, in words."""
    cube_count, tumour_count, scan_count = (
        sum(each.fold != held_out for each in part)
        for part in (cubes(run), training_tumours(run), _hosts(run))
    )
    return (
        f"the readers' consensus in {cube_count:,} cubes from LIDC-IDRI, {tumour_count} tumours from "
        f"NSCLC-Radiogenomics, and masses planted in {scan_count} openly licensed whole scans"
    )


def _copies(lesion: Cube | Tumour, count: int, rng: np.random.Generator) -> Iterator[Example]:
    scan, mask = _cut_out(lesion.scan, lesion.mask)
    for number in range(count):
        original = rescaled(scan, _zoom(lesion, rng) * np.exp(rng.normal(0, _LOG_STRETCH_DEVIATION, 3)))
        is_plain = number % _COPIES_PER_PLAIN == 0
        image = original if is_plain else reconstructed_again(original, rng)
        yield Example(image, original, mask, _weight(lesion, is_plain))


def _weight(lesion: Cube | Tumour, is_plain: bool) -> float:
    if isinstance(lesion, Tumour):
        return _TUMOUR_WEIGHT
    if not lesion.is_agreed:
        return _UNSURE_WEIGHT
    return _AS_READ_WEIGHT if is_plain else 1


def _zoom(lesion: Cube | Tumour, rng: np.random.Generator) -> float:
    """Large lesions are rare, so some copies are enlarged."""
    if isinstance(lesion, Tumour):
        return log_uniform(_TUMOUR_ZOOM_RANGE, rng)
    return rng.uniform(*_ZOOM_RANGE) if lesion.is_donor and rng.random() < _ZOOM_PROBABILITY else 1


def _cut_out(scan: Scan, mask: np.ndarray) -> tuple[Scan, np.ndarray]:
    box = bounding_box(
        mask, margin_voxels(_MARGIN_RADII * radius_mm_of(scan, mask) + _MARGIN_MM, scan.spacing_mm)
    )
    return Scan(scan.hu[box].copy(), scan.spacing_mm), mask[box].copy()


def _hosts(run: Run) -> list[WholeScan]:
    """The scans in which masses are planted."""
    return [*whole_scans(run), *training_chests(run)]


@cached
def _planted_masses(run: Run, whole: WholeScan) -> list[Example]:
    """Masses with their surroundings. Scan and donor are of one fold."""
    rng, its_donors = random_for("planted", str(whole)), donors(run, whole.fold)
    scan = coarsened_to(whole.load(run), _HOST_STEP_MM)
    lungs, planted = lungs_of(run, scan, whole.fold), []
    for _ in range(run.size.scaled(_MASSES_PER_SCAN)):
        lung, donor = lungs == rng.choice([RIGHT, LEFT]), its_donors[rng.integers(len(its_donors))]
        host, mask = plant(scan, lung, donor, log_uniform(_MASS_DIAMETER_RANGE_MM, rng), rng)
        if radius_mm_of(host, mask) > _MIN_MASS_RADIUS_MM:
            host, mask = _cut_out(host, mask)
            planted.append(Example(host, host, mask, _UNSURE_WEIGHT))
    return planted
