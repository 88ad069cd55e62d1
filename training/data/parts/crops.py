"""``crops/``: LUNA16's nodules on their scan's own grid, the union of the readers' masks, and the ratings."""

import io

import numpy as np
import pandas as pd

from training.data.folder import DataFolder
from training.data.held_out import held_out_patients
from training.data.nodule_matching import matching_nodules
from training.data.sources import Sources

_COLUMNS = {
    "patient_id": "patient_id",
    "seriesuid": "series_uid",
    "coordX": "x_mm",
    "coordY": "y_mm",
    "coordZ": "z_mm",
    "diameter_mm": "diameter_mm",
}
_INDETERMINATE_RATING = 3


def build(data: DataFolder, sources: Sources) -> None:
    if data.has("crops"):
        return
    with data.writing("crops") as folder:
        snapshot = sources.open("crops")
        sheet = pd.read_excel(
            io.BytesIO(snapshot.read("data/MetadatabyNoduleMaxVoting.xlsx")), engine="calamine"
        )
        crops = sheet[list(_COLUMNS)].rename(columns=_COLUMNS)
        crops.insert(0, "crop", sheet.patient_id + "_R_" + sheet.nodule_id.astype(str))
        # Two rows of the sheet have no image.
        has_image = (crops.crop + ".nii.gz").isin(snapshot.names("data/VOIs/image"))
        crops = crops[has_image & ~crops.patient_id.isin(held_out_patients())]

        names = crops.crop + ".nii.gz"
        snapshot.copy({f"data/VOIs/image/{name}": folder / "image" / name for name in names})
        snapshot.copy({f"data/VOIs/nodule_mask/{name}": folder / "mask" / name for name in names})
        _with_ratings(crops, data).round(2).to_csv(folder / "crops.csv", index=False)


def _with_ratings(crops: pd.DataFrame, data: DataFolder) -> pd.DataFrame:
    """Add each reader's malignancy rating, their median and its label. The sheet has only a majority vote."""
    readings = pd.read_csv(data.path / "lidc/readings.csv")
    ratings = matching_nodules(crops, data).map(readings.groupby("nodule").malignancy.agg(list))
    medians = np.array([np.median(given) for given in ratings])
    sides = [medians < _INDETERMINATE_RATING, medians > _INDETERMINATE_RATING]
    return crops.assign(
        ratings=[" ".join(map(str, given)) for given in ratings],
        malignancy_median=medians,
        label=np.select(sides, ["benign", "malignant"], "indeterminate"),
    )
