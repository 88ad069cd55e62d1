"""How many newly planted masses are found, and how well they are drawn."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from ctlung.segmentation.seeds import LEFT, RIGHT
from training.augment import coarsened, sharpened
from training.cache import cached
from training.datasets import WholeScan, marked_scans, radius_mm_of
from training.lesions import donors, plant
from training.models.detector import detector
from training.models.masses import lungs_of
from training.run import Run, random_for
from training.scores.intervals import size_band
from training.scores.outlines import dice, is_centered_in

_MASSES_PER_SCAN, _DIAMETER_RANGE_MM = 8, (35, 125)
# They take turns in these slices, and one in four gets a sharper kernel and more noise.
_THICKNESSES_MM = (2.5, 5.0)
_NOISY_EVERY, _SHARPENING, _NOISE_HU = 4, 0.5, 25
_BANDS_MM = (0, 30, 50, 70, np.inf)


def mass_scores(run: Run) -> Iterator[str]:
    table = pd.concat(run.map(_scored_masses, marked_scans(run)), ignore_index=True)
    bands = table.groupby(size_band(table.diameter_mm, _BANDS_MM), observed=True)
    yield bands.mean().assign(masses=bands.size()).round(2).to_string()
    yield f"{table.found.sum()} of {len(table)} planted masses are found"


@cached
def _scored_masses(run: Run, whole: WholeScan) -> pd.DataFrame:
    rng, scan, its_donors = random_for("scored masses", str(whole)), whole.load(run), donors(run, whole.fold)
    hosts = [coarsened(scan, (max(round(mm / scan.spacing_mm[0]), 1), 2, 2)) for mm in _THICKNESSES_MM]
    host_lungs = [lungs_of(run, host, whole.fold) for host in hosts]
    rows = []
    for number in range(run.size.scaled(_MASSES_PER_SCAN)):
        turn, donor = number % len(hosts), its_donors[rng.integers(len(its_donors))]
        lung = host_lungs[turn] == rng.choice([RIGHT, LEFT])
        host, mask = plant(hosts[turn], lung, donor, rng.uniform(*_DIAMETER_RANGE_MM), rng)
        if number % _NOISY_EVERY == 0:
            host = sharpened(host, _SHARPENING, _NOISE_HU, rng)
        lungs, findings = detector(run, whole.fold).search(host, None, None)
        on_it = [found for found in findings if is_centered_in(found, host, mask)]
        rows.append(
            {
                "diameter_mm": 2 * radius_mm_of(host, mask),
                "found": bool(on_it),
                "in_several_parts": len(on_it) > 1,
                "dice": dice(on_it[0].full_mask(host), mask) if on_it else np.nan,
                "fraction_in_lungs": (lungs[mask] > 0).mean(),
            }
        )
    return pd.DataFrame(rows)
