"""The rows that the malignancy model learns from: every rated crop and cube, in several variants."""

import zlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import ndimage

from ctlung.batch.progress import progress
from ctlung.boxes import bounding_box
from ctlung.io.loading import load_scan
from ctlung.io.marks.masks import load_mask
from ctlung.nodules.malignancy.features import COLUMNS, nodule_features, widened
from ctlung.scan import Scan

READERS, OWN = "readers' mask", "own outline"
_THICK_MM = 5
_NOT_CALCIFIED = 6


def rated_nodules(data: Path) -> pd.DataFrame:
    """A row for each crop and cube, with its readers' ratings. ``scored`` marks those with a label."""
    readings = pd.read_csv(data / "lidc/readings.csv")
    nodules = pd.read_csv(data / "lidc/nodules.csv").set_index("nodule")
    nodules["calcified"] = (readings["calcification"] < _NOT_CALCIFIED).groupby(readings["nodule"]).mean()

    crops = pd.read_csv(data / "crops/crops.csv").rename(columns={"crop": "name"}).assign(kind="crops")
    ratings = [np.array(text.split(), float) for text in crops["ratings"]]
    crops["rating"], crops["readings"] = list(map(np.mean, ratings)), list(map(len, ratings))
    crops["nodule"] = [_nearest(nodules, crop) for crop in crops.itertuples()]
    cubes = pd.read_csv(data / "cubes/cubes.csv").rename(columns={"cube": "name"}).assign(kind="cubes")
    cubes = cubes.dropna(subset="nodule").assign(rating=cubes["nodule"].map(nodules["malignancy_mean"]))

    table = pd.concat([crops, cubes], ignore_index=True)
    table["calcified"] = table["nodule"].map(nodules["calcified"])
    table["malignant"] = table["malignancy_median"] > 3
    table["scored"] = (table["malignancy_median"] != 3) & (table["readings"] >= 3)
    facts = ["patient_id", "diameter_mm", "readings", "rating", "calcified", "malignant", "scored"]
    return table[["kind", "name", *facts]]


def _nearest(nodules: pd.DataFrame, crop: Any) -> str:
    """The crops' table does not name their nodules, but height, size and rating together do."""
    near = nodules[nodules["series_uid"] == crop.series_uid]
    gaps = near[["z_mm", "diameter_mm", "malignancy_mean"]] - [crop.z_mm, crop.diameter_mm, crop.rating]
    return str((gaps.abs() @ [1, 1, 3]).idxmin())


def _variants(scan: Scan, mask: np.ndarray, kind: str, seed: int) -> Iterator[tuple[str, Scan, np.ndarray]]:
    """The nodule as other readers and other scanners might give it."""
    yield READERS, scan, mask
    tight = ~widened(~mask)
    yield "a pixel tighter", scan, tight if tight.sum() >= max(4, mask.sum() / 5) else mask
    yield "a pixel wider", scan, widened(mask)
    yield "a voxel wider in 3-D", scan, ndimage.binary_dilation(mask)

    hu = scan.hu.astype(np.float32)
    sharp = (
        2 * hu - ndimage.gaussian_filter(hu, (0, 1, 1)) + np.random.default_rng(seed).normal(0, 50, hu.shape)
    )
    yield "sharp and noisy", replace(scan, hu=sharp.round().astype(np.int16)), mask

    if kind == "cubes":
        depth, row_mm, column_mm = round(_THICK_MM / scan.spacing_mm[0]), *scan.spacing_mm[1:]
        first = seed % depth
        thick, share = (
            ndimage.uniform_filter1d(each, depth, 0, np.float32)[first::depth] for each in (hu, mask)
        )
        if share.any():
            spacing_mm = (depth * scan.spacing_mm[0], row_mm, column_mm)
            yield "5 mm slices", Scan(thick.round().astype(np.int16), spacing_mm), share >= 0.4 * share.max()


def _measure(data: Path, kind: str, name: str) -> dict[str, np.ndarray]:
    scan = load_scan(data / kind / "image" / f"{name}.nii.gz")
    mask = load_mask(data / kind / "mask" / f"{name}.nii.gz", scan)
    box = bounding_box(mask, np.ceil(11 / np.array(scan.spacing_mm)).astype(int))
    variants = list(_variants(scan.crop(box), mask[box], kind, zlib.crc32(name.encode())))
    outline = data / "derived/outlines" / f"{name}.nii.gz"
    if outline.exists():
        variants.append((OWN, scan, load_mask(outline, scan)))
    return {variant: nodule_features(image, region) for variant, image, region in variants}


def measured_variants(data: Path, workers: int) -> pd.DataFrame:
    """`rated_nodules`, with a row of features for each ``variant``."""
    nodules = rated_nodules(data)
    jobs = (delayed(_measure)(data, *each) for each in zip(nodules["kind"], nodules["name"], strict=True))
    measured = list(progress(Parallel(workers, return_as="generator")(jobs), "Measuring", len(nodules)))
    facts = nodules.loc[nodules.index.repeat(list(map(len, measured)))].reset_index(drop=True)
    features = pd.DataFrame([row for each in measured for row in each.values()], columns=list(COLUMNS))
    return facts.assign(variant=[variant for each in measured for variant in each]).join(features)
