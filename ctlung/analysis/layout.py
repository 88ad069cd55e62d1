"""The columns and sheets of the tables that ``features`` and ``analyze`` write."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict

from ctlung import __version__
from ctlung.features.sets import SETS, GlcmSettings
from ctlung.io.lidc.xml import RATINGS
from ctlung.io.tables.writing import Layout

RATING_COLUMNS = tuple(f"{quality}_rating" for quality in RATINGS.values())

# Every column that is not a feature: its type, unit and meaning.
FACTS: dict[str, tuple[type, str, str]] = {
    "path": (str, "", "The scan or picture, relative to the input"),
    "region": (str, "", "The mask file (with #value if it has several), the point, or the LIDC nodule"),
    "patient_id": (str, "", "DICOM PatientID, or the one in a file's name"),
    "series_uid": (str, "", "DICOM SeriesInstanceUID"),
    "nodule": (int, "", "The finding's number in its scan, best first, and its value in nodules.nii.gz"),
    "label": (str, "", "benign or malignant by score or by LIDC's median rating, or the class given"),
    "x_mm": (float, "mm", "Centre in DICOM patient coordinates, toward the patient's left"),
    "y_mm": (float, "mm", "Centre, toward the back"),
    "z_mm": (float, "mm", "Centre, toward the head"),
    "diameter_mm": (float, "mm", "Diameter of the sphere of equal volume"),
    "volume_mm3": (float, "mm³", "Volume of the voxels"),
    "long_axis_mm": (float, "mm", "Longest diameter in an axial slice"),
    "short_axis_mm": (float, "mm", "Width at right angles to it"),
    "mean_hu": (float, "HU", "Mean inside the outline"),
    "side": (str, "", "The patient's left or right"),
    "type": (str, "", "solid, part-solid, ground-glass or calcified"),
    "score": (float, "", "The detector's confidence that this is a nodule, 0 to 1"),
    "malignancy": (float, "", "The malignancy model's score, 0 to 1; for research, not diagnosis"),
    "readers": (int, "", "How many LIDC readers outlined it"),
    **dict.fromkeys(RATING_COLUMNS, (float, "", "Median of the LIDC readers' ratings")),
    "notes": (str, "", "What loading repaired or left out"),
    "empty_because": (str, "", "Why some features of this row are empty"),
}

FAILURES = Layout({"path": str, "item": str, "reason": str})


def feature_layout(
    first_sheet: str,
    facts: Sequence[str],
    identifiers: Sequence[str],
    sets: Sequence[str],
    glcm: GlcmSettings,
    settings: Mapping[str, object],
) -> Layout:
    """``facts``, ``empty_because`` and the sets' columns. Each set's sheet repeats the ``identifiers``."""
    facts = [*facts, "empty_because"]
    columns = {name: FACTS[name][0] for name in facts}
    definitions = [("column", "sheet", "unit", "definition", "in other tools")]
    definitions += [(name, first_sheet, *FACTS[name][1:], "") for name in facts]
    sheets = {first_sheet: facts}
    for feature_set in map(SETS.__getitem__, sets):
        columns |= dict.fromkeys(feature_set.names, float)
        sheets[feature_set.name] = [*identifiers, *feature_set.names, "empty_because"]
        for name, column in zip(feature_set.names, feature_set.columns, strict=True):
            definitions.append((name, feature_set.name, column.unit, column.meaning, column.elsewhere))
    stated = {
        "ctlung version": __version__,
        **settings,
        **{f"glcm {name}": value for name, value in asdict(glcm).items()},
        **{f"set {name}": SETS[name].summary for name in sets},
        "the square": "The largest axial section's square, -1000 to 400 HU as 0 to 1, resized to 64 x 64",
    }
    texts = {name: "default" if value is None else str(value) for name, value in stated.items()}
    return Layout(columns, sheets, 2, definitions, texts)
