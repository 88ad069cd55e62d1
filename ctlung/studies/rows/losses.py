"""Refuse to go on without rows that were lost from some classes more than from others."""

import numpy as np
from scipy.stats import fisher_exact

from ctlung.errors import InputError
from ctlung.inputs.cases import Cases

# A class is hit unevenly if it loses so much more than the others, and chance would rarely do that.
_MIN_EXCESS_FRACTION, _MAX_CHANCE = 0.05, 0.05
# Chance cannot excuse this much, unless it is only a row or two.
_GROSS_EXCESS_FRACTION, _MIN_GROSS_ROWS = 0.25, 3


def require_even_losses(cases: Cases, reasons: np.ndarray) -> None:
    """``reasons`` says of each labelled row why it cannot be used, or is "".

    What is lost is seldom like the rest, so an uneven loss would hide the hard cases of one class.
    """
    is_lost = reasons != ""
    for name in np.unique(cases.labels[is_lost]):
        is_member = cases.labels == name
        own, others = is_lost[is_member], is_lost[~is_member]
        excess = own.mean() - (others.mean() if others.size else 1)
        counts = [[each.sum(), each.size - each.sum()] for each in (own, others)]
        is_gross = excess >= _GROSS_EXCESS_FRACTION and own.sum() >= _MIN_GROSS_ROWS
        if is_gross or (
            excess >= _MIN_EXCESS_FRACTION and fisher_exact(counts, "greater").pvalue < _MAX_CHANCE
        ):
            first = np.flatnonzero(is_lost & is_member)[0]
            raise InputError(
                f"{cases.root}: {own.sum()} of the {own.size} rows labelled {name} cannot be used, but "
                f"{others.sum()} of the {others.size} others, which would bias the result. One is "
                f"{cases.table['path'].iloc[first]}: {reasons[first]} Mend them, or take them out of the "
                "input."
            )
