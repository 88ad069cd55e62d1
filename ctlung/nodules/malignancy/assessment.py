"""What a malignancy model says of a nodule."""

from dataclasses import dataclass
from typing import NamedTuple


class Driver(NamedTuple):
    """How far the log-odds of malignancy would fall if a feature were that of a typical training nodule."""

    name: str
    value: float
    push: float


@dataclass(frozen=True)
class Assessment:
    """What a malignancy model made of one nodule.

    Attributes
    ----------
    malignancy : float
        As `predict_malignancy` gives it.
    label : str
        "malignant" from the model's threshold up, and else "benign".
    drivers : tuple of (name, value, push)
        As `explain_malignancy` gives them.
    model_name : str
        Of the model that made it.
    """

    malignancy: float
    label: str
    drivers: tuple[Driver, ...] = ()
    model_name: str = ""
