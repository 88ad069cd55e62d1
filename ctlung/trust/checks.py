"""All the checks of one scan's result."""

from collections.abc import Sequence

import numpy as np

from ctlung.nodules.detection.detector import MAX_FINDINGS
from ctlung.nodules.nodule import Nodule
from ctlung.scan import Scan
from ctlung.trust.image import check_calibration, check_noise, check_slices, measure_air_hu, measure_tissue
from ctlung.trust.lungs import check_both_lungs, check_density, check_extent, check_opacity
from ctlung.trust.sampling import sample_chest
from ctlung.trust.unsearched import check_unsearched


def warnings_for(scan: Scan, lungs: np.ndarray, nodules: Sequence[Nodule] = ()) -> tuple[str, ...]:
    """Each reason why a result may be wrong, with its figure and what to do. An ordinary chest has none.

    Faults of the image come first, since they can cause the others.
    """
    sample = sample_chest(scan, lungs, nodules)
    sparse, too_little = check_slices(scan), check_extent(sample)
    warnings = [check_orientation(scan), sparse, too_little]
    if sample is not None:
        tissue, missing = measure_tissue(scan, sample), check_both_lungs(sample)
        warnings += [check_calibration(measure_air_hu(sample), tissue), check_noise(tissue)]
        warnings += [missing, check_density(sample)]
        # These two go by the shape of a whole chest.
        if not too_little:
            # In sparse slices, any nodule is as tall as a patch of pneumonia.
            warnings.append(None if sparse else check_opacity(sample))
            warnings.append(None if missing else check_unsearched(sample))
    return tuple(filter(None, [*warnings, check_limit(nodules)]))


def check_orientation(scan: Scan) -> str | None:
    """Whether the file left it open which way the patient lies."""
    if not scan.why_no_orientation:
        return None
    return (
        f"Left and right may be swapped: {scan.why_no_orientation}. Check the sides in the report, and state "
        "the directions of the file's axes with orientation= or --orientation, such as LPS."
    )


def check_limit(nodules: Sequence[Nodule]) -> str | None:
    """Whether the detector stopped at its limit. Outlines that were given have no score, and no limit."""
    scores = [nodule.score for nodule in nodules if not np.isnan(nodule.score)]
    if len(scores) < MAX_FINDINGS:
        return None
    return (
        f"The search stopped at its limit of {MAX_FINDINGS:,} findings, so any with a score below "
        f"{min(scores):.2g} are left out. Look through the slices for further nodules."
    )
