"""How well the proven cancers are outlined and found, by models that did not learn from them."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from training.cache import cached
from training.models.detector import detector
from training.run import NO_FOLD, Run
from training.scores.intervals import mean_by, size_band, with_interval
from training.scores.outlines import dice, is_centered_in
from training.tumours import TUMOUR_ABOVE_HU, Tumour, tumours

_POOR_DICE = 0.5
# A larger one leaves too little lung in its cube to be searched for there.
_MAX_SEARCHED_MM = 30
_BANDS_MM = (0, 15, 30, 50, np.inf)


def tumour_scores(run: Run) -> Iterator[str]:
    if not tumours(run):
        yield "Not scored: the data has no tumours."
        return
    table = pd.concat(run.map(_scored_tumours, run.folds_and_final), ignore_index=True)
    parts = {"all": table, "out of fold": table[table.may_train], "non-commercial": table[~table.may_train]}
    for name, part in parts.items():
        searched = part.dropna(subset="found")
        yield f"{len(part)} tumours, {name}"
        for column in ("dice", "hinted_dice"):
            poor = np.mean(part[column] < _POOR_DICE)
            yield f"  Mean {column}: {with_interval(part, column, np.mean)}, below {_POOR_DICE}: {poor:.3f}"
        yield f"  Found, of those up to {_MAX_SEARCHED_MM} mm: {searched.found.sum():.0f} of {len(searched)}"
    yield mean_by(table.dice, size_band(table.diameter_mm, _BANDS_MM))


@cached
def _scored_tumours(run: Run, fold: int) -> pd.DataFrame:
    return pd.DataFrame(_scores_of(run, tumour) for tumour in tumours(run) if tumour.fold == fold)


def _scores_of(run: Run, tumour: Tumour) -> dict:
    models, scan, index = detector(run, tumour.fold), tumour.scan, tumour.deepest_index

    def dice_with(hint_mm: float | None) -> float:
        outline = scan.paste(*models.outliner.outline_from_point(scan, index, hint_mm))
        return dice(outline & (scan.hu > TUMOUR_ABOVE_HU), tumour.tissue)

    is_found = np.nan
    if tumour.diameter_mm <= _MAX_SEARCHED_MM:
        _, findings = models.search(scan, np.ones(scan.hu.shape, np.uint8), None)
        is_found = float(any(is_centered_in(finding, scan, tumour.drawn) for finding in findings))
    return {
        "patient_id": tumour.name,
        "may_train": tumour.fold != NO_FOLD,
        "diameter_mm": tumour.diameter_mm,
        "dice": dice_with(None),
        "hinted_dice": dice_with(tumour.diameter_mm),
        "found": is_found,
    }
