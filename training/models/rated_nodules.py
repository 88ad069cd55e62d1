"""The rows that the malignancy model learns from: every rated crop and cube, in several variants."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from scipy import ndimage

from ctlung.boxes import bounding_box, margin_voxels
from ctlung.nodules.malignancy.features import COLUMNS, nodule_features, widened
from ctlung.scan import Scan
from training.cache import cached
from training.datasets import AGREEING_READERS, calcified_fractions, load_nodule, nodule_table
from training.models.outline import out_of_fold_outlines
from training.run import Run, random_for

READERS, OWN = "readers' mask", "own outline"
# The middle of LIDC's scale of malignancy, which says nothing.
UNDECIDED_RATING = 3

# The features read nothing beyond this.
_MARGIN_MM = 11
# A tighter mask must keep this many voxels, and this fraction of them.
_MIN_TIGHT_VOXELS, _MIN_TIGHT_FRACTION = 4, 0.2
_NOISE_HU = 50
# A voxel of a thick slice is in the mask if it holds this fraction of what the fullest one does.
_THICK_MM, _THICK_INSIDE_FRACTION = 5, 0.4
# In matching a crop to a nodule, a point of rating counts like 3 mm of height or size.
_MATCH_WEIGHTS = {"z_mm": 1, "diameter_mm": 1, "malignancy_mean": 3}


def prepare(run: Run) -> None:
    run.map(_measured_nodules, run.folds)


@cache
def measured_nodules(run: Run) -> pd.DataFrame:
    """Ratings and features for each ``variant`` of each nodule. ``scored`` marks the rows with a label."""
    return pd.concat([_measured_nodules(run, fold) for fold in run.folds], ignore_index=True)


@cached
def _measured_nodules(run: Run, fold: int) -> pd.DataFrame:
    nodules, outlines = _rated_nodules(run), out_of_fold_outlines(run, fold)
    rows = []
    for nodule in nodules[nodules.patient_id.map(run.fold_of) == fold].to_dict("records"):
        scan, mask = load_nodule(run.data, nodule["kind"], nodule["name"])
        box = bounding_box(mask, margin_voxels(_MARGIN_MM, scan.spacing_mm))
        variants = list(_variants(scan.crop(box), mask[box], nodule["kind"], random_for(nodule["name"])))
        if nodule["name"] in outlines:
            variants.append((OWN, scan, scan.paste(*outlines[nodule["name"]])))
        for variant, image, region in variants:
            features = dict(zip(COLUMNS, nodule_features(image, region), strict=True))
            rows.append({**nodule, "variant": variant, **features})
    return pd.DataFrame(rows)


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
    return table[["kind", "name", *facts]]


def _nodule_of(crop: Any, nodules: pd.DataFrame) -> str:
    """The crops' table does not name their nodules, but height, size and rating together do."""
    of_scan = nodules.loc[nodules["series_uid"] == crop.series_uid, list(_MATCH_WEIGHTS)]
    gaps = (of_scan - [crop.z_mm, crop.diameter_mm, crop.rating]).abs()
    return str((gaps @ list(_MATCH_WEIGHTS.values())).idxmin())


def _variants(
    scan: Scan, mask: np.ndarray, kind: str, rng: np.random.Generator
) -> Iterator[tuple[str, Scan, np.ndarray]]:
    """The nodule as other readers and other scanners might give it."""
    yield READERS, scan, mask
    tight = ~widened(~mask)
    is_enough = tight.sum() >= max(_MIN_TIGHT_VOXELS, _MIN_TIGHT_FRACTION * mask.sum())
    yield "a pixel tighter", scan, tight if is_enough else mask
    yield "a pixel wider", scan, widened(mask)
    yield "a voxel wider in 3-D", scan, ndimage.binary_dilation(mask)

    hu = scan.hu.astype(np.float32)
    sharp = 2 * hu - ndimage.gaussian_filter(hu, (0, 1, 1)) + rng.normal(0, _NOISE_HU, hu.shape)
    yield "sharp and noisy", replace(scan, hu=sharp.round().astype(np.int16)), mask

    if kind == "cubes":  # The crops have too few slices.
        depth = round(_THICK_MM / scan.spacing_mm[0])
        first = rng.integers(depth)
        thick_hu, fraction = (
            ndimage.uniform_filter1d(values, depth, 0, np.float32)[first::depth] for values in (hu, mask)
        )
        if fraction.any():
            thick = Scan(
                thick_hu.round().astype(np.int16), (depth * scan.spacing_mm[0], *scan.spacing_mm[1:])
            )
            yield "5 mm slices", thick, fraction >= _THICK_INSIDE_FRACTION * fraction.max()
