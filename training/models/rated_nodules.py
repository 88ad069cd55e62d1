"""The rows that the malignancy model learns from: every rated crop and cube, in several variants."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import ndimage

from ctlung.boxes import bounding_box, margin_voxels
from ctlung.nodules.malignancy.features import COLUMNS, CoreMeasurement, nodule_features, widened
from ctlung.nodules.outline.outliner import Outliner
from ctlung.scan import Scan
from training.augment import IN_SLICE_AXES, SLICE_AXIS, regridded
from training.cache import cached
from training.datasets import AGREEING_READERS, calcified_fractions, load_nodule, nodule_table
from training.models.outline import out_of_fold_outlines, outliner
from training.run import Run, random_for

# The grid is the crops' median voxel. Finer scans would otherwise show detail that the others lack.
MEASUREMENT = CoreMeasurement(smoothing_mm=0.6, grid_mm=(1.25, 0.7, 0.7), grid_blur_mm=0.45)

READERS, OWN, CENTERED = "readers' mask", "own outline", "own outline from the centroid"
# What can differ between two variants of a nodule.
PIXELS, ENHANCEMENT, RECONSTRUCTION, MASK = "pixels", "enhancement", "reconstruction", "mask"
# The middle of LIDC's scale of malignancy, which says nothing.
UNDECIDED_RATING = 3

# The features read nothing beyond this.
_MARGIN_MM = 11
# A tighter mask must keep this many voxels, and this fraction of them.
_MIN_TIGHT_VOXELS, _MIN_TIGHT_FRACTION = 4, 0.2
_PIXELS_MM, _SLICES_MM = (0.4, 1, 1.25), (2.5, 5)
_ENHANCEMENT_HU, _NO_TISSUE_HU = 60, -1000
# The blur of a soft kernel. A sharp one adds what that blur takes away, and noise.
_BLUR_MM, _NOISE_HU = 0.7, 50
# In matching a crop to a nodule, a point of rating counts like 3 mm of height or size.
_MATCH_WEIGHTS = {"z_mm": 1, "diameter_mm": 1, "malignancy_mean": 3}


class _Variant(NamedTuple):
    """An image and a mask of a nodule. It differs from the variant ``reference`` by a ``change``, if any."""

    name: str
    scan: Scan
    mask: np.ndarray
    change: str | None = None
    reference: str = READERS


def prepare(run: Run) -> None:
    run.map(_measured_nodules, run.folds)


@cache
def measured_nodules(run: Run) -> pd.DataFrame:
    """Ratings and features for each ``variant`` of each nodule.

    ``scored`` marks the rows with a label. ``change`` and ``reference`` are as in `_Variant`, and ``draw`` is
    a random number from 0 to 1, by which to take some of the rows.
    """
    return pd.concat([_measured_nodules(run, fold) for fold in run.folds], ignore_index=True)


def reference_rows(rows: pd.DataFrame) -> np.ndarray:
    """For each of some patients' `measured_nodules`, the position among them of its reference."""
    variants = pd.MultiIndex.from_frame(rows[["name", "variant"]])
    return variants.get_indexer(pd.MultiIndex.from_frame(rows[["name", "reference"]]))


@cached
def _measured_nodules(run: Run, fold: int) -> pd.DataFrame:
    nodules, outlines = _rated_nodules(run), out_of_fold_outlines(run, fold)
    rows = []
    for nodule in nodules[nodules.patient_id.map(run.fold_of) == fold].to_dict("records"):
        scan, mask = load_nodule(run.data, nodule["kind"], nodule["name"])
        rng, is_cube = random_for(nodule["name"]), nodule["kind"] == "cubes"
        variants = [_Variant(READERS, scan, mask)]
        if nodule["name"] in outlines:
            variants.append(_Variant(OWN, scan, scan.paste(*outlines[nodule["name"]]), MASK))
        # The other nodules count for little in the fit, and altering them would double the time.
        if nodule["readings"] >= AGREEING_READERS:
            rescans = [*_rescans(scan, mask, rng)]
            # The crops have too few slices to be thickened or outlined.
            if is_cube:
                rescans += _thickened(scan, mask, rng)
                variants += _redrawn(scan, mask, rescans, outliner(run, fold))
            variants += [*_other_masks(scan, mask), *(each for each in rescans if each.mask.any())]
        rows += [{**nodule, **_row_of(variant), "draw": rng.random()} for variant in variants]
    return pd.DataFrame(rows)


def _row_of(variant: _Variant) -> dict[str, Any]:
    features = nodule_features(variant.scan, variant.mask, COLUMNS, MEASUREMENT)
    return {
        "variant": variant.name,
        "change": variant.change,
        "reference": variant.reference,
        "volume_mm3": np.count_nonzero(variant.mask) * variant.scan.voxel_volume_mm3,
        **dict(zip(COLUMNS, features, strict=True)),
    }


def _rated_nodules(run: Run) -> pd.DataFrame:
    """A row for each crop and cube, with what its readers said."""
    nodules = pd.read_csv(run.data / "lidc/nodules.csv").set_index("nodule")
    crops = nodule_table(run, "crops").rename(columns={"crop": "name"}).assign(kind="crops")
    ratings = [np.array(text.split(), float) for text in crops["ratings"]]
    crops["rating"], crops["readings"] = list(map(np.mean, ratings)), list(map(len, ratings))
    crops["nodule"] = [_nodule_of(crop, nodules) for crop in crops.itertuples()]
    cubes = nodule_table(run, "cubes").rename(columns={"cube": "name"}).assign(kind="cubes")
    cubes = cubes.dropna(subset="nodule").assign(rating=cubes["nodule"].map(nodules["malignancy_mean"]))

    table = pd.concat([crops, cubes], ignore_index=True)
    table["calcified"] = table["nodule"].map(calcified_fractions(run))
    table["malignant"] = table["malignancy_median"] > UNDECIDED_RATING
    table["scored"] = (table["malignancy_median"] != UNDECIDED_RATING) & (
        table["readings"] >= AGREEING_READERS
    )
    facts = ["patient_id", "diameter_mm", "readings", "rating", "calcified", "malignant", "scored"]
    return table[["kind", "name", "texture_median", *facts]]


def _nodule_of(crop: Any, nodules: pd.DataFrame) -> str:
    """The crops' table does not name their nodules, but height, size and rating together do."""
    of_scan = nodules.loc[nodules["series_uid"] == crop.series_uid, list(_MATCH_WEIGHTS)]
    gaps = (of_scan - [crop.z_mm, crop.diameter_mm, crop.rating]).abs()
    return str((gaps @ list(_MATCH_WEIGHTS.values())).idxmin())


def _other_masks(scan: Scan, mask: np.ndarray) -> Iterator[_Variant]:
    """The nodule as other readers might outline it."""
    box = bounding_box(mask, margin_voxels(_MARGIN_MM, scan.spacing_mm))
    scan, mask = scan.crop(box), mask[box]
    tight = ~widened(~mask)
    is_enough = tight.sum() >= max(_MIN_TIGHT_VOXELS, _MIN_TIGHT_FRACTION * mask.sum())
    yield _Variant("a pixel tighter", scan, tight if is_enough else mask, MASK)
    yield _Variant("a pixel wider", scan, widened(mask), MASK)
    yield _Variant("a voxel wider in 3-D", scan, ndimage.binary_dilation(mask), MASK)


def _rescans(scan: Scan, mask: np.ndarray, rng: np.random.Generator) -> Iterator[_Variant]:
    """The nodule as other scanners and protocols might show its slices, with the mask carried over."""
    for pixel_mm in _PIXELS_MM:
        yield _Variant(f"{pixel_mm} mm pixels", *_resampled(scan, mask, IN_SLICE_AXES, pixel_mm, rng), PIXELS)

    hu = scan.hu.astype(np.float32)
    tissue_fraction = (1 - hu / _NO_TISSUE_HU).clip(0, 1)
    blurred = ndimage.gaussian_filter(hu, np.divide((0, _BLUR_MM, _BLUR_MM), scan.spacing_mm))
    noise = _NOISE_HU * rng.standard_normal(hu.shape, np.float32)
    for name, new_hu, change in (
        (f"{_ENHANCEMENT_HU} HU more in the nodule", hu + _ENHANCEMENT_HU * mask, ENHANCEMENT),
        (f"{_ENHANCEMENT_HU} HU more in all tissue", hu + _ENHANCEMENT_HU * tissue_fraction, ENHANCEMENT),
        ("blurred", blurred, RECONSTRUCTION),
        ("sharp and noisy", 2 * hu - blurred + noise, RECONSTRUCTION),
    ):
        yield _Variant(name, replace(scan, hu=new_hu.round().astype(np.int16)), mask, change)


def _thickened(scan: Scan, mask: np.ndarray, rng: np.random.Generator) -> Iterator[_Variant]:
    for slice_mm in _SLICES_MM:
        yield _Variant(
            f"{slice_mm} mm slices", *_resampled(scan, mask, [SLICE_AXIS], slice_mm, rng), RECONSTRUCTION
        )


def _redrawn(scan: Scan, mask: np.ndarray, rescans: list[_Variant], drawer: Outliner) -> Iterator[_Variant]:
    """The scan and each of its rescans with an outline of its own, all from one point."""
    center_mm = scan.to_world(np.argwhere(mask).mean(axis=0))

    def outline_in(image: Scan) -> np.ndarray:
        index = image.to_index(center_mm).clip(0, np.subtract(image.hu.shape, 1))
        return image.paste(*drawer.outline(image, index))

    yield _Variant(CENTERED, scan, outline_in(scan), reference=CENTERED)
    for each in rescans:
        yield _Variant(
            f"{each.name}, outlined again", each.scan, outline_in(each.scan), each.change, CENTERED
        )


def _resampled(
    scan: Scan, mask: np.ndarray, axes: list[int], step_mm: float, rng: np.random.Generator
) -> tuple[Scan, np.ndarray]:
    """With another step along some axes, from a random start. The mask is empty if the new grid misses it."""
    new_scan, carried = regridded(scan, axes, step_mm, rng)
    fraction = carried(mask)
    return new_scan, fraction > fraction.max() / 2
