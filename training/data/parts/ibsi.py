"""``ibsi/``: the two phantoms of the Image Biomarker Standardisation Initiative, and their feature values."""

import io

import pandas as pd

from training.data.folder import DataFolder
from training.data.sources import Sources

_PHANTOM_FOLDERS = {
    "ibsi_1_digital_phantom": "digital_phantom",
    "ibsi_1_ct_radiomics_phantom": "ct_phantom_noncommercial",
}
_PHANTOM_FILES = {
    "nifti/image/phantom.nii.gz": "phantom.nii.gz",
    "nifti/mask/mask.nii.gz": "mask.nii.gz",
    "LICENSE.md": "LICENSE.md",
}
_SHEETS = {"digital": "digital_phantom", **{config: f"config_{config}" for config in "ABCDE"}}


def build(data: DataFolder, sources: Sources) -> None:
    if data.has("ibsi"):
        return
    with data.writing("ibsi") as folder:
        phantoms = sources.open("ibsi-phantoms")
        for source, target in _PHANTOM_FOLDERS.items():
            phantoms.copy(
                {f"{source}/{path}": folder / target / name for path, name in _PHANTOM_FILES.items()}
            )
        sheets = sources.open("ibsi-values")
        tables = [
            _reference_values(config, sheets.read(f"tests/data/ibsi_1_reference_values_{name}.csv"))
            for config, name in _SHEETS.items()
        ]
        pd.concat(tables).to_csv(folder / "reference_values.csv", index=False)


def _reference_values(config: str, content: bytes) -> pd.DataFrame:
    """The rows of one compliance sheet that have a standardised value. Numbers stay as they are printed."""
    sheet = pd.read_csv(io.BytesIO(content), dtype=str).dropna(subset="reference value")
    # A family reads like "Co-occurrence matrix (2D, slice-merged)".
    names = sheet.family.str.extract(r"(?P<family>[^(]+?)(?: \((?P<aggregation>.+)\))?$")
    return pd.DataFrame(
        {
            "config": config,
            "family": names.family,
            "aggregation": names.aggregation,
            "feature": sheet.feature,
            "tag": sheet.tag,
            "value": sheet["reference value"],
            "tolerance": sheet.tolerance,
            "matching_teams": sheet.consensus.str.replace("≥", ">=").str.replace(" ", ""),
        }
    )
