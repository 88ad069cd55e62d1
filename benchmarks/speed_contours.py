"""From a DICOM folder and its RTSTRUCT to the masks of all structures, beside MIRP and rt-utils.

It needs both peers and the full data. ``python -m benchmarks.speed_contours`` compares the volumes.
"""

import shutil
import tempfile
import warnings
from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import pydicom

from benchmarks.timing import Row, measure
from ctlung import Scan, load_regions, load_scan
from ctlung.io.marks.dicom_objects import references_of
from training.run import data_folder

_STRUCTURE_SETS = {"LUNG1-001": "1-1.dcm", "LUNG1-003": "0.dcm", "LUNG1-005": "0.dcm", "interobs5": "0.dcm"}


def _cases() -> Iterator[tuple[str, Path, Path]]:
    """Each patient's slices alone in a folder, and a structure set that refers to them, as the peers need."""
    for patient, name in _STRUCTURE_SETS.items():
        chest = data_folder() / "chests" / patient
        with tempfile.TemporaryDirectory() as scratch:
            scan, folder = load_scan(chest / "ct"), Path(scratch, "ct")
            folder.mkdir()
            for file, _ in scan.source.files:
                shutil.copy(file, folder)
            structures = pydicom.dcmread(chest / "marks" / name)
            if scan.series_uid not in references_of(structures).series_uids:
                _refer_to(structures, scan)
            structures.save_as(Path(scratch, "structures.dcm"))
            yield patient, folder, Path(scratch, "structures.dcm")


def _refer_to(structures: pydicom.Dataset, scan: Scan) -> None:
    """Renew the references that an anonymiser left stale. ctlung does without, but neither peer does."""
    frame = structures.ReferencedFrameOfReferenceSequence[0]
    series = frame.RTReferencedStudySequence[0].RTReferencedSeriesSequence[0]
    frame.FrameOfReferenceUID, series.SeriesInstanceUID = (
        scan.acquisition.frame_of_reference_uid,
        scan.series_uid,
    )
    for image, uid in zip(series.ContourImageSequence, scan.source.uids, strict=True):
        image.ReferencedSOPInstanceUID = uid
    for roi in structures.StructureSetROISequence:
        roi.ReferencedFrameOfReferenceUID = frame.FrameOfReferenceUID
    for roi in structures.ROIContourSequence:
        for contour in roi.ContourSequence:
            level = np.abs(scan.source.origins_mm[:, 2] - contour.ContourData[2]).argmin()
            contour.ContourImageSequence = [series.ContourImageSequence[level]]


def _ours(folder: Path, file: Path) -> dict[str, np.ndarray]:
    return load_regions(file, load_scan(folder))


def _mirp(folder: Path, file: Path, names: list[str]) -> dict[str, np.ndarray]:
    import mirp

    with warnings.catch_warnings(action="ignore"):
        ((_, masks),) = mirp.extract_images(
            image=str(folder), mask=str(file), roi_name=names, image_export_format="native"
        )
    return {mask.roi_name: mask.roi.get_voxel_grid() for mask in masks}


def _rt_utils(folder: Path, file: Path, names: list[str]) -> dict[str, np.ndarray]:
    from rt_utils import RTStructBuilder

    structures = RTStructBuilder.create_from(str(folder), str(file))
    return {name: structures.get_roi_mask_by_name(name) for name in names}


_PEERS = {"MIRP": _mirp, "rt-utils": _rt_utils}


def rows() -> Iterator[Row]:
    if not (find_spec("mirp") and find_spec("rt_utils")):
        return
    for patient, folder, file in _cases():
        names = list(_ours(folder, file))
        for peer, masks_of in _PEERS.items():
            yield measure(
                f"load_scan and load_regions, {patient}, {len(names)} structures",
                partial(_ours, folder, file),
                peer,
                partial(masks_of, folder, file, names),
                repeats=3,
            )


def volume_ratios() -> pd.DataFrame:
    """Each structure's volume by each peer, as a multiple of ours."""
    ratios = {}
    for patient, folder, file in _cases():
        ours = {name: np.count_nonzero(mask) for name, mask in _ours(folder, file).items()}
        for peer, masks_of in _PEERS.items():
            for name, mask in masks_of(folder, file, list(ours)).items():
                ratios.setdefault(peer, {})[patient, name] = np.count_nonzero(mask) / ours[name]
    return pd.DataFrame(ratios)


if __name__ == "__main__":
    table = volume_ratios()
    print(table.round(4).to_string(), table.describe().round(4), sep="\n\n")
