"""How far a nodule's malignancy and volume move when it is scanned or outlined otherwise."""

from collections.abc import Iterator

import pandas as pd

from training.datasets import SOLID_FROM_TEXTURE
from training.models.malignancy import malignancy_model
from training.models.rated_nodules import CENTERED, reference_rows
from training.run import Run
from training.scores.malignancy import scored_nodules

# Most nodules near the threshold are of this size.
_MIDDLE_SIZES_MM = (5, 15)


def repeatability_scores(run: Run) -> Iterator[str]:
    changes = _changes_from_reference(scored_nodules(run), malignancy_model(run).threshold)
    yield "Malignancy out of fold, in all nodules"
    yield _score_table(changes)
    yield "In those of {} to {} mm".format(*_MIDDLE_SIZES_MM)
    yield _score_table(changes[changes["diameter_mm"].between(*_MIDDLE_SIZES_MM)])
    yield "The relative change of a solid nodule's volume, by the out-of-fold outliner"
    solid = changes[(changes["reference"] == CENTERED) & (changes["texture_median"] >= SOLID_FROM_TEXTURE)]
    table = solid.groupby("variant", sort=False).agg(
        nodules=("name", "size"),
        median=("volume_change", "median"),
        median_absolute=("absolute_volume_change", "median"),
    )
    yield table.round(3).to_string()


def _changes_from_reference(rows: pd.DataFrame, threshold: float | None) -> pd.DataFrame:
    """The altered ones of `scored_nodules`, with how each differs from its reference."""
    references = rows.iloc[reference_rows(rows)].set_axis(rows.index)
    score_change = rows["score"] - references["score"]
    volume_change = rows["volume_mm3"] / references["volume_mm3"] - 1
    changes = rows.assign(
        score_change=score_change,
        absolute_score_change=score_change.abs(),
        is_relabelled=(rows["score"] >= threshold) != (references["score"] >= threshold),
        volume_change=volume_change,
        absolute_volume_change=volume_change.abs(),
    )
    return changes[rows["change"].notna()]


def _score_table(changes: pd.DataFrame) -> str:
    table = changes.groupby(["kind", "variant"], sort=False).agg(
        nodules=("name", "size"),
        mean_change=("score_change", "mean"),
        mean_absolute_change=("absolute_score_change", "mean"),
        labels_changed=("is_relabelled", "mean"),
    )
    return table.round(3).to_string()
