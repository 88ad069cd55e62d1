"""Find which nodule of ``lidc/nodules.csv`` a cube or a crop shows. Their sources do not say."""

import numpy as np
import pandas as pd

from training.data.folder import DataFolder

# A mask that differs by more than this from the readings' mean is not taken for their nodule.
_MAX_HEIGHT_GAP_MM = 2.5
_MAX_DIAMETER_GAP_MM = 3.5
# Two nodules of one height lie further apart than this.
_MAX_IN_PLANE_GAP_MM = 5


def matching_nodules(regions: pd.DataFrame, data: DataFolder) -> pd.Series:
    """The name of each region's nodule, or NaN if none fits, with the index of ``regions``.

    A row of ``regions`` has ``series_uid``, ``x_mm``, ``y_mm``, ``z_mm`` and ``diameter_mm``.
    """
    scans = pd.read_csv(data.path / "lidc/scans.csv", usecols=["series_uid", "pixel_spacing"])
    nodules = pd.read_csv(data.path / "lidc/nodules.csv").merge(scans, on="series_uid")
    pairs = regions.reset_index(names="region").merge(nodules, on="series_uid", suffixes=("", "_nodule"))
    height_gap_mm = abs(pairs.z_mm - pairs.z_mm_nodule)
    diameter_gap_mm = abs(pairs.diameter_mm - pairs.diameter_mm_nodule)
    pairs["mismatch_mm"] = height_gap_mm + diameter_gap_mm
    pairs = pairs[(height_gap_mm <= _MAX_HEIGHT_GAP_MM) & (diameter_gap_mm <= _MAX_DIAMETER_GAP_MM)].copy()

    pairs["elsewhere"] = _in_plane_gap_mm(pairs) > _MAX_IN_PLANE_GAP_MM
    best = pairs.sort_values(["elsewhere", "mismatch_mm"]).drop_duplicates("region")
    return best.set_index("region").nodule.reindex(regions.index)


def _in_plane_gap_mm(pairs: pd.DataFrame) -> pd.Series:
    """How far the nodule of each pair lies from its region in x and y.

    Nodules are placed in pixels, and the tables lack the scan's origin. But each pair implies an origin, and
    the likeliest pairs of a scan agree on it. In a prone scan they do not, so all its gaps are large.
    """
    likeliest = pairs.groupby("region").mismatch_mm.idxmin()
    gaps_mm = []
    for position, pixel in (("x_mm", "column"), ("y_mm", "row")):
        implied_origin_mm = pairs[position] - pairs[pixel] * pairs.pixel_spacing
        origin_mm = implied_origin_mm[likeliest].groupby(pairs.series_uid).median()
        gaps_mm.append(implied_origin_mm - pairs.series_uid.map(origin_mm))
    return np.hypot(*gaps_mm)
