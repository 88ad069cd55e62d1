"""``chests/``: whole series of other collections than LIDC, with their contours and licences."""

import io
import shutil
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from training.data.folder import DataFolder
from training.data.git import Snapshot
from training.data.sources import LISTS, Sources, read_list
from training.data.volumes import read_series, write_voxels

# This collection's DICOM headers hold hospital codes, so only its voxels are kept.
_WITHOUT_HEADERS = "COVID-CT-MD"


def build(data: DataFolder, sources: Sources) -> None:
    for chest in read_list("chests").itertuples():
        if data.has(f"chests/{chest.chest}"):
            continue
        with data.writing(f"chests/{chest.chest}") as folder:
            snapshot = sources.open(chest.chest)
            slices = [name for name in snapshot.names(chest.path) if name.endswith(".dcm")]
            snapshot.copy({f"{chest.path}/{name}": folder / "ct" / name for name in slices})
            if chest.marks:
                _write_marks(snapshot, chest.marks.split(";"), folder)
            if chest.collection == _WITHOUT_HEADERS:
                sitk.WriteImage(read_series(folder / "ct"), folder / "ct.nii.gz")
                shutil.rmtree(folder / "ct")
            # Inside the block, so that no chest is ever there without its licence.
            (data.path / "chests").mkdir(exist_ok=True)
            shutil.copyfile(LISTS / "chests.csv", data.path / "chests/chests.csv")


def _write_marks(snapshot: Snapshot, paths: list[str], chest_folder: Path) -> None:
    """Each path is a lung mask as a NumPy archive, one DICOM object, or a folder of marks."""
    marks = chest_folder / "marks"
    for number, path in enumerate(paths):
        if path.endswith(".npz"):
            lungs = np.load(io.BytesIO(snapshot.read(path)))["masks"] > 0
            write_voxels(marks / "lungs.nii.gz", lungs.astype(np.uint8), read_series(chest_folder / "ct"))
        elif path.endswith(".dcm"):
            snapshot.copy({path: marks / f"{number}.dcm"})
        else:
            snapshot.copy({f"{path}/{name}": marks / name for name in snapshot.names(path)})
