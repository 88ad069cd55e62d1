"""A nodule as a result holds it: numbered, with its features and its malignancy score."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import TypeVar

from ctlung.nodules.malignancy.assessment import Assessment
from ctlung.nodules.nodule import Nodule

Outline = TypeVar("Outline")

# The label of a finding with a detection score below this, which is more likely not a nodule.
DOUBTFUL = "doubtful"
DOUBTFUL_BELOW_SCORE = 0.5


@dataclass(frozen=True, kw_only=True, repr=False)
class Finding(Nodule):
    """A `Nodule` that `assess_nodules` has numbered, measured and scored.

    Attributes
    ----------
    number : int
        From 1 up. It names the finding in every table, mask and picture, wherever it stands in a list.
    assessment : Assessment
        Its ``malignancy``, ``label`` and ``drivers`` if it is a nodule. The finding's own `label` allows for
        doubt about that.
    features : mapping
        The columns of the feature sets, by name.
    empty_because : str
        Why some of the features are NaN, or "".
    """

    number: int
    assessment: Assessment
    features: Mapping[str, float] = field(compare=False)
    empty_because: str = ""

    @property
    def label(self) -> str:
        """As in ``nodules.csv``: "doubtful" below a detection score of 0.5, else "benign" or "malignant"."""
        return label_of(self, self.assessment)


def is_doubtful(nodule: Nodule) -> bool:
    """Whether it is more likely not a nodule. An outline that was given, with a score of NaN, never is."""
    return bool(nodule.score < DOUBTFUL_BELOW_SCORE)


def label_of(nodule: Nodule, assessment: Assessment) -> str:
    """The malignancy model's label, unless the nodule is doubtful."""
    return DOUBTFUL if is_doubtful(nodule) else assessment.label


def numbered(outlines: Iterable[Outline]) -> list[tuple[int, Outline]]:
    """Each outline with its number: a `Finding`'s own, and else its place, counted from 1."""
    return [
        (outline.number if isinstance(outline, Finding) else place, outline)
        for place, outline in enumerate(outlines, 1)
    ]
