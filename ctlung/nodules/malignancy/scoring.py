"""A nodule's malignancy score, from a shipped model or from one that a study wrote."""

import math
import os
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ctlung.errors import InputError
from ctlung.features.patch import checked_region
from ctlung.features.sets import SETS, GlcmSettings, Measurement, sets_of
from ctlung.learning.model import Model, load_model
from ctlung.learning.steps import Fill, Scale
from ctlung.nodules.malignancy.features import COLUMNS, model_inputs, nodule_features
from ctlung.scan import Scan

THRESHOLD = 0.5
SHIPPED = ("best", "iteo", "modular")
MODELS = Path(__file__).with_name("models")
_DIAMETER = "diameter_mm"

# The features of one trait move together, so the best model is explained by trait. Each is shown by one
# column, and takes the columns with one of its prefixes that no earlier trait took.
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


class Driver(NamedTuple):
    """How far the log-odds of malignancy would fall if a feature were that of a typical training nodule."""

    name: str
    value: float
    push: float


@dataclass(frozen=True, eq=False)
class MalignancyModel:
    """A model, ready to score nodules. A score of ``threshold`` or more is labelled malignant."""

    name: str
    model: Model
    threshold: float = THRESHOLD

    def assess(
        self, scan: Scan, mask: ArrayLike, measurement: Measurement | None = None
    ) -> tuple[float, list[Driver]]:
        """The score and its drivers, strongest first. The region's ``measurement`` saves work if given."""
        if not isinstance(scan, Scan):
            raise InputError(f"scan is a {type(scan).__name__}. Give a Scan, as from ctlung.load_scan.")
        _, region = checked_region(scan.hu, np.asarray(mask))
        assert region is not None
        if self.model.columns == COLUMNS:
            score, drivers = self._by_traits(nodule_features(scan, region))
        else:
            score, drivers = self._by_columns(scan, region, measurement)
        return score, sorted(drivers, key=lambda driver: -abs(driver.push))

    def _by_traits(self, features: np.ndarray) -> tuple[float, list[Driver]]:
        score, pushes = self._score(model_inputs(features), _trait_members())
        shown = (features[COLUMNS.index(column)].item() for column, _ in _TRAITS.values())
        drivers = list(map(Driver, _TRAITS, shown, pushes))
        diameter_mm = features[COLUMNS.index("shape_diameter_mm")].item()
        least = float(least_score(diameter_mm))
        if score < least:
            drivers.append(Driver("mass (diameter, mm)", diameter_mm, _log_odds(least) - _log_odds(score)))
        return max(score, least), drivers

    def _by_columns(
        self, scan: Scan, mask: np.ndarray, measurement: Measurement | None
    ) -> tuple[float, list[Driver]]:
        columns, settings = self.model.columns, GlcmSettings(**self.model.settings.get("glcm", {}))
        if measurement is None or measurement.settings != settings:
            measurement = Measurement(scan, mask, settings)
        measured = [f"shape_{name}" if name == _DIAMETER else name for name in columns]
        features = measurement.features(sets_of(measured))
        values = [features[name] for name in measured]
        score, pushes = self._score(np.array(values), np.eye(len(columns), dtype=bool))
        return score, [each for each in map(Driver, columns, values, pushes) if math.isfinite(each.value)]

    def _score(self, inputs: np.ndarray, groups: np.ndarray) -> tuple[float, list[float]]:
        """The score, and the change in its log-odds from making each group of inputs typical."""
        first = self.model.steps[0]
        typical = (
            first.values if isinstance(first, Fill) else first.center if isinstance(first, Scale) else inputs
        )
        rows = np.vstack([inputs, np.where(groups, typical, inputs)])
        chances = self.model.predict_proba(dict(zip(self.model.columns, rows.T, strict=True)))
        score, *without = chances[:, _malignant_index(self.name, self.model)].tolist()
        return score, [_log_odds(score) - _log_odds(other) for other in without]


def least_score(diameter_mm: ArrayLike) -> np.ndarray:
    """The best model's floor. A mass, which is 30 mm or more, is suspicious whatever it looks like."""
    return 0.95 / (1 + np.exp((27 - np.asarray(diameter_mm)) / 1.5))


def _log_odds(score: float) -> float:
    return math.log(max(score, 1e-12) / max(1 - score, 1e-12))


@cache
def _trait_members() -> np.ndarray:
    names = [name.removeprefix("core_") for name in COLUMNS]
    matches = np.array([[name.startswith(prefixes) for name in names] for _, prefixes in _TRAITS.values()])
    return matches & (matches.cumsum(axis=0) == 1)


def _malignant_index(name: str, model: Model) -> int:
    classes = [str(each).casefold() for each in model.classes]
    for wanted in (str(model.settings.get("positive")).casefold(), "malignant"):
        if wanted in classes:
            return classes.index(wanted)
    if classes in (["0", "1"], ["false", "true"]):
        return 1
    raise InputError(
        f"{name}: none of its classes ({', '.join(classes)}) is known to be the malignant one. "
        "Train it on two classes, or name one of them malignant."
    )


@cache
def _shipped(name: str) -> MalignancyModel:
    return MalignancyModel(name, load_model(MODELS / f"malignancy_{name}.npz"))


def load_malignancy_model(
    model: str | os.PathLike[str] | Model | MalignancyModel | None = None,
) -> MalignancyModel:
    """The model that `predict_malignancy` would use, checked and ready for many nodules."""
    if isinstance(model, MalignancyModel):
        return model
    if model is None or (isinstance(model, str) and model.casefold() in SHIPPED):
        return _shipped((model or "best").casefold())
    if isinstance(model, Model):
        name, loaded = "the given model", model
    else:
        path = Path(model).expanduser()
        path = path / "model.npz" if path.is_dir() else path
        if not path.is_file():
            raise InputError(
                f"{path}: is no model. Give one of {', '.join(SHIPPED)}, or the model.npz that a study wrote."
            )
        name, loaded = path.name, load_model(path)
    _malignant_index(name, loaded)
    if loaded.settings.get("whole_images"):
        raise InputError(f"{name}: was trained on whole slices, not nodules. Apply it with `ctlung predict`.")
    known = {_DIAMETER, *(column for each in SETS.values() for column in each.names)}
    if loaded.columns != COLUMNS and (unknown := [each for each in loaded.columns if each not in known]):
        raise InputError(
            f"{name}: needs {unknown[0]}, which is in none of the feature sets. Apply it with "
            "`ctlung predict`, or train a model on the sets' columns."
        )
    return MalignancyModel(name, loaded)


def predict_malignancy(
    scan: Scan, mask: ArrayLike, model: str | os.PathLike[str] | Model | MalignancyModel | None = None
) -> float:
    """The probability, from 0 to 1, that radiologists would call a nodule suspicious. It is no diagnosis.

    Parameters
    ----------
    scan : Scan
    mask : array
        Of the scan's shape; the nodule is where it is not zero.
    model : optional
        By default the best shipped model. "iteo" and "modular" are the models of Shan and Rezaei, and of
        Agrawal et al. Anything else is a study's model, or the path of its ``model.npz``.

    Examples
    --------
    >>> distance_mm = np.linalg.norm(np.mgrid[-20:21, -20:21, -20:21], axis=0)
    >>> small, large = distance_mm < 2, distance_mm < 11
    >>> [predict_malignancy(Scan(np.where(m, 30, -850), (1, 1, 1)), m) >= 0.5 for m in (small, large)]
    [False, True]
    """
    return explain_malignancy(scan, mask, model)[0]


def explain_malignancy(
    scan: Scan, mask: ArrayLike, model: str | os.PathLike[str] | Model | MalignancyModel | None = None
) -> tuple[float, list[Driver]]:
    """The score of `predict_malignancy`, and the (name, value, push) of what drove it, strongest first.

    A push is the change in log-odds against a nodule that is typical in that respect alone.
    """
    chosen = load_malignancy_model(model)
    if isinstance(scan, Scan):
        scan.require_hu()
    return chosen.assess(scan, mask)
