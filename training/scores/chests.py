"""The large findings in other collections' chests, by models that did not learn from them."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from ctlung.evaluation.froc import within
from training.cache import cached
from training.chests import Chest, chests
from training.models.detector import detector
from training.run import Run

_LARGE_FROM_MM = 15
_POSITION = ["x_mm", "y_mm", "z_mm"]


def chest_scores(run: Run) -> Iterator[str]:
    if not chests(run):
        yield "Not scored: the data has no chests."
        return
    tables = run.map(_findings, chests(run))
    for chest, table in zip(chests(run), tables, strict=True):
        if len(chest.tumours):
            found = np.count_nonzero(within(table[_POSITION].to_numpy(), chest.tumours).any(axis=0))
            yield f"Marked tumours found in {chest}: {found} of {len(chest.tumours)}"
    table = pd.concat(tables, ignore_index=True)
    large = table[table.diameter_mm >= _LARGE_FROM_MM]
    yield f"Findings in {len(tables)} chests: {len(table)}, in no listed lesion: {(~table.is_listed).sum()}"
    yield f"Of {_LARGE_FROM_MM} mm or more: {len(large)}, in no listed lesion: {(~large.is_listed).sum()}"
    yield large.round(2).to_string(index=False)


@cached
def _findings(run: Run, chest: Chest) -> pd.DataFrame:
    """A row for each finding. ``is_listed`` says whether it is centred in one of the chest's marks."""
    assert chest.marks is not None
    _, findings = detector(run, chest.fold).search(chest.load(run), None, None)
    rows = np.reshape([(*found.center_mm, found.diameter_mm, found.score) for found in findings], (-1, 5))
    table = pd.DataFrame(rows, columns=[*_POSITION, "diameter_mm", "score"])
    return table.assign(chest=chest.name, is_listed=within(rows[:, :3], chest.marks).any(axis=1))
