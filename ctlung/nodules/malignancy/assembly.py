"""The default model as one file: its fitted steps, with the transform before them and the floor after."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from ctlung.learning.model import Model
from ctlung.learning.steps import Floor, Log, Step
from ctlung.nodules.malignancy.features import CORE_PREFIX, CoreMeasurement

CLASSES = ("benign", "malignant")
DEFAULT_THRESHOLD = 0.5

# Columns that grow with the nodule, and so enter as logarithms.
_SIZE_ENDINGS = ("_mm", "_mm2", "_mm3", "_mg", "intensity_energy")

# LIDC has almost no masses to learn from, so a rule makes them suspicious whatever they look like.
# The floor rises just short of a mass's diameter: it is under 0.01 at 20 mm, and 0.84 at 30 mm.
_FLOOR_COLUMN = "shape_diameter_mm"
_FLOOR_HEIGHT = 0.95
_FLOOR_MIDPOINT_MM = 27.0
_FLOOR_WIDTH_MM = 1.5
_FLOOR_NAME = "mass (diameter, mm)"

# The features of one trait move together, so the model is explained by trait. Each is shown by one column,
# and takes the columns with one of its prefixes that no earlier trait took.
_TRAITS = {
    "shape (sphericity)": (
        "shape_sphericity",
        ("shape_sphericity", "shape_elongation", "shape_flatness", "margin_spic", "margin_radial_variation"),
    ),
    "size (diameter, mm)": (
        "shape_diameter_mm",
        ("shape", "density_solid_volume", "density_mass", "intensity_energy"),
    ),
    "density and texture (mean HU)": ("intensity_mean", ("intensity", "density", "glcm2d")),
    "edge (sharpness, HU/mm)": ("margin_sharpness", ("margin",)),
    "surroundings (share in contact)": ("surround_contact_fraction", ("surround",)),
}


def log_of_sizes(columns: Sequence[str]) -> Log:
    """The step that comes before the fitted ones."""
    return Log(np.flatnonzero([name.endswith(_SIZE_ENDINGS) for name in columns]))


def assemble_model(
    columns: Sequence[str],
    fitted: Sequence[Step],
    design: Mapping[str, Any],
    trained_on: str,
    how: CoreMeasurement,
) -> Model:
    """A model that takes the features as they are measured, and says how to measure and explain them.

    ``fitted`` are the steps that were fitted to the result of `log_of_sizes`, on features that were measured
    as ``how`` says. ``design`` records the choices that training made.
    """
    chain: tuple[Step, ...] = (log_of_sizes(columns), *fitted)
    floor = Floor(chain, columns.index(_FLOOR_COLUMN), _FLOOR_HEIGHT, _FLOOR_MIDPOINT_MM, _FLOOR_WIDTH_MM)
    settings = {
        "positive": "malignant",
        "design": dict(design),
        "core_measurement": asdict(how),
        "traits": _traits_of(columns),
        "floor_name": _FLOOR_NAME,
    }
    return Model(tuple(columns), CLASSES, (floor,), settings, {}, DEFAULT_THRESHOLD, trained_on)


def migrated(model: Model) -> Model:
    """The model itself, or for the default model of version 0.1.0, one that scores as that version did.

    That file held only the fitted steps. It is known by its ``design``, and by columns of the core without
    a word on how they are measured.
    """
    has_core = any(name.startswith(CORE_PREFIX) for name in model.columns)
    if not has_core or "design" not in model.settings or "core_measurement" in model.settings:
        return model
    return assemble_model(
        model.columns, model.steps, model.settings["design"], model.trained_on, CoreMeasurement()
    )


def _traits_of(columns: Sequence[str]) -> list[dict[str, Any]]:
    """Each trait's name, the column that shows it, and its columns, as JSON holds them."""
    traits, remaining = [], list(columns)
    for name, (shown_by, prefixes) in _TRAITS.items():
        members = [column for column in remaining if column.removeprefix(CORE_PREFIX).startswith(prefixes)]
        remaining = [column for column in remaining if column not in members]
        traits.append({"name": name, "shown_by": shown_by, "columns": members})
    return traits
