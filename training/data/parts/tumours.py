"""``tumours/``: 92³ voxels of about 1 mm around a proven cancer, a clinician's mask, and the licences."""

import io
from pathlib import PurePosixPath

import numpy as np
import pandas as pd

from ctlung.scan import equal_diameter_mm
from training.data.folder import DataFolder
from training.data.git import Snapshot
from training.data.sources import Sources, read_list
from training.data.volumes import write_voxels

_SPLITS = ("training_data", "test_data")


def build(data: DataFolder, sources: Sources) -> None:
    if data.has("tumours"):
        return
    with data.writing("tumours") as folder:
        snapshot = sources.open("tumours")
        # The source's other tumours are kept for an outside test.
        tumours = read_list("tumours").set_index("tumour")
        paths = [f"{split}/images/{name}" for split in _SPLITS for name in snapshot.names(f"{split}/images")]
        listed = [path for path in paths if PurePosixPath(path).stem in tumours.index]
        for path, content in snapshot.read_many(listed):
            tumour = PurePosixPath(path).stem
            arrays = np.load(io.BytesIO(content))
            # The source's last axis runs along the body.
            hu, mask = (np.moveaxis(arrays[name], -1, 0) for name in ("scan", "mask"))
            write_voxels(folder / f"image/{tumour}.nii.gz", hu)
            write_voxels(folder / f"mask/{tumour}.nii.gz", (mask > 0).astype(np.uint8))
            tumours.loc[tumour, "diameter_mm"] = round(equal_diameter_mm(int(np.count_nonzero(mask))), 1)
        tumours["histology"] = _histologies(snapshot)
        tumours.to_csv(folder / "tumours.csv")


def _histologies(snapshot: Snapshot) -> pd.Series:
    """The pathologist's finding, by tumour."""
    files = snapshot.read_many([f"{split}/features/clinical_data.csv" for split in _SPLITS])
    clinical = pd.concat(pd.read_csv(io.BytesIO(content), index_col="PatientID") for _, content in files)
    return clinical.Histology.str.lower().rename(lambda number: f"patient_{number:03d}")
