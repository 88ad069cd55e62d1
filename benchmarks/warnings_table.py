"""The figures behind each warning: ``python -m benchmarks.warnings_table DATA``.

One row for each whole scan of the data folder and for the synthetic chest, and then for altered copies.
"""

import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

import ctlung
from ctlung.scan import AIR_HU, Scan
from ctlung.segmentation.seeds import LEFT, RIGHT
from ctlung.trust import image, unsearched
from ctlung.trust import lungs as lung_checks
from ctlung.trust.checks import warnings_for
from ctlung.trust.sampling import sample_chest

ALTERED = ("LIDC-IDRI-0001", "LCTSC-Case_008")
_FLUID_HU, _TISSUE_HU = 10, 35


def altered_copies(scan: Scan) -> Iterator[tuple[str, Scan]]:
    """Copies that should each get a warning."""
    lungs, (step_mm, row_mm, column_mm) = ctlung.segment_lungs(scan), scan.spacing_mm
    slices = np.flatnonzero(lungs.any(axis=(1, 2)))
    height = ((np.arange(len(lungs)) - slices[0]) / len(slices))[:, None, None]
    rows = np.arange(lungs.shape[1], dtype=np.int16)[:, None]
    from_back_mm = (((lungs > 0) * rows).max(axis=(1, 2), keepdims=True) - rows) * row_mm
    noise = np.random.default_rng(0).standard_normal(scan.hu.shape, np.float32)

    def with_hu(hu: np.ndarray) -> Scan:
        return replace(scan, hu=hu.clip(AIR_HU).astype(np.int16))

    def filled(where: np.ndarray, hu: float) -> Scan:
        return with_hu(np.where(where, hu + 15 * noise, scan.hu))

    yield "every fourth slice", replace(scan, hu=scan.hu[::4], spacing_mm=(4 * step_mm, row_mm, column_mm))
    yield "lowest third", replace(scan, hu=scan.hu[: slices[len(slices) // 3]])
    yield "100 HU of noise", with_hu(scan.hu + 100 * noise)
    yield "+100 HU", with_hu(scan.hu + 100)
    yield "-80 HU", with_hu(scan.hu - 80)
    yield "tissue +100 HU", with_hu(np.where(scan.hu > -500, scan.hu + 100, scan.hu))
    yield "airless left lung", filled(lungs == LEFT, _TISSUE_HU)
    yield "half the air on the right", with_hu(np.where(lungs == RIGHT, scan.hu // 2, scan.hu))
    yield "right apex filled", filled((lungs == RIGHT) & (height > 0.8), _TISSUE_HU)
    yield "left apex filled", filled((lungs == LEFT) & (height > 0.8), _TISSUE_HU)
    yield "left base filled", filled((lungs == LEFT) & (height < 0.5), _TISSUE_HU)
    yield "30 mm effusion, right", filled((lungs == RIGHT) & (from_back_mm < 30), _FLUID_HU)
    yield "30 mm effusions, both", filled((lungs > 0) & (from_back_mm < 30), _FLUID_HU)


def figures_of(scan: Scan, detect: bool) -> dict[str, object]:
    lungs = ctlung.segment_lungs(scan)
    nodules = ctlung.detect_nodules(scan, lungs) if detect else []
    start = time.process_time()
    warnings = warnings_for(scan, lungs, nodules)
    cpu_ms = 1000 * (time.process_time() - start)
    sample = sample_chest(scan, lungs, nodules)
    assert sample is not None
    smaller_ml, larger_ml = sorted(map(sample.volume_ml, (RIGHT, LEFT)))
    least_opacity, most_opacity = sorted(lung_checks.measure_opacity(sample).values())
    figures = {
        "lung_ml": smaller_ml + larger_ml,
        "height_mm": lung_checks.measure_height_mm(sample),
        "ratio": smaller_ml / larger_ml,
        "median_hu": max(lung_checks.measure_median_hu(sample).values()),
        "opaque_both_%": 100 * least_opacity,
        "opaque_one_%": 100 * most_opacity,
        "air_hu": image.measure_air_hu(sample),
        **image.measure_tissue(scan, sample)._asdict(),
    }
    if smaller_ml:
        figures["mirrored_ml"] = unsearched.measure_mirrored_ml(sample).size
        figures["rib_gap_mm"] = unsearched.measure_rib_gap_mm(sample).size
        figures["base_mm"] = unsearched.measure_base_difference_mm(sample)
    first_words = (" ".join(warning.split()[:3]) for warning in warnings)
    return {**figures, "cpu_ms": cpu_ms, "warnings": "; ".join(first_words)}


def main(data: Path) -> None:
    paths = {path.name: path for path in sorted(data.glob("scans/*"))}
    paths |= {path.parent.name: path for path in sorted(data.glob("chests/*/ct*"))}
    rows = {name: figures_of(ctlung.load_scan(path), detect=True) for name, path in paths.items()}
    rows["synthetic"] = figures_of(ctlung.synthetic.make_chest().scan, detect=True)
    for name in (name for name in ALTERED if name in paths):
        for change, scan in altered_copies(ctlung.load_scan(paths[name])):
            rows[f"{name}, {change}"] = figures_of(scan, detect=False)
    print(pd.DataFrame.from_dict(rows, orient="index").round(2).to_string())


if __name__ == "__main__":
    main(Path(sys.argv[1]))
