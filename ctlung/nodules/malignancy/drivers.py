"""What drove a malignancy score."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ctlung.learning.model import Model
from ctlung.learning.steps import MIN_PROBABILITY, Fill, Floor, Log, Scale, Step, run_steps
from ctlung.nodules.malignancy.assessment import Driver


class Trait(NamedTuple):
    """Columns that are made typical together. The value of the column ``shown_by`` stands for them."""

    name: str
    shown_by: str
    columns: Sequence[str]


def traits_of(model: Model) -> list[Trait]:
    """The traits that the model's file lists, or else one for each column."""
    if "traits" in model.settings:
        return [Trait(**trait) for trait in model.settings["traits"]]
    return [Trait(name, name, [name]) for name in model.columns]


def find_drivers(model: Model, features: Mapping[str, float], class_index: int) -> list[Driver]:
    """What moved the probability of the class at ``class_index``, strongest first."""
    row = np.array([[features[name] for name in model.columns]])
    floor = model.steps[0] if len(model.steps) == 1 and isinstance(model.steps[0], Floor) else None
    steps = floor.steps if floor else model.steps
    traits = traits_of(model)
    members = np.array([np.isin(model.columns, trait.columns) for trait in traits])
    actual, *if_typical = _with_typical_traits(steps, row, members)[:, class_index].tolist()

    drivers = [
        Driver(trait.name, features[trait.shown_by], _log_odds(actual) - _log_odds(other))
        for trait, other in zip(traits, if_typical, strict=True)
        if math.isfinite(features[trait.shown_by])
    ]
    if floor:
        learned, raised = (run_steps(chain, row)[0, class_index].item() for chain in (steps, model.steps))
        if raised != learned:
            column = model.columns[floor.index]
            name = model.settings.get("floor_name", column)
            drivers.append(Driver(name, features[column], _log_odds(raised) - _log_odds(learned)))
    return sorted(drivers, key=lambda driver: -abs(driver.push))


def _with_typical_traits(steps: Sequence[Step], row: np.ndarray, members: np.ndarray) -> np.ndarray:
    """The probabilities of ``row``, and below them, those with each trait in turn made typical.

    ``members`` is a bool array shaped (traits, columns). The first fitted step knows the typical values.
    """
    if isinstance(steps[0], Log):
        row, steps = steps[0](row), steps[1:]
    match steps[0]:
        case Fill(values=typical) | Scale(center=typical):
            return run_steps(steps, np.vstack([row, np.where(members, typical, row)]))
    return run_steps(steps, row).repeat(1 + len(members), axis=0)


def _log_odds(probability: float) -> float:
    return math.log(max(probability, MIN_PROBABILITY) / max(1 - probability, MIN_PROBABILITY))
