"""Keep rows of the same content on one side of every split, and out of a second collection."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from ctlung.errors import InputError
from ctlung.inputs.cases import Cases
from ctlung.inputs.groups import linked, tied_by

# Nearness is searched for along so many random directions, among so many neighbours.
_DIRECTIONS, _NEIGHBORS = 8, 32
# A row that was rounded or slightly altered lies this near to its original, in standard deviations of a
# feature, and far nearer than the other rows do, which in a table of correlated features may all be near.
_MAX_DISTANCE, _MAX_NEIGHBOR_FRACTION = 0.02, 0.05
# With fewer features, different rows come as near by chance.
_MIN_FEATURES_IF_NEAR = 3


def with_copies_apart(cases: Cases, test: Cases | None) -> tuple[Cases, Cases | None]:
    """Tie the copies among ``cases`` into groups, and leave their copies out of ``test``. Notes count both.

    Images bring a column ``content``, which is equal for copies. A table's rows are compared by value.
    """
    collections = [cases] if test is None else [cases, test]
    if all("content" in each.table and each.is_of_images for each in collections):
        contents = [content for each in collections for content in each.table["content"].fillna("")]
    else:
        contents = _contents_of_rows(np.concatenate([each.rows for each in collections]))
    own, tested = contents[: len(cases.table)], contents[len(cases.table) :]
    cases = _tied(cases, own)
    if test is None:
        return cases, None
    is_seen = np.isin(tested, list(set(own) - {""}))
    if is_seen.all():
        raise InputError(f"{test.root}: all of it is also in {cases.root}. Test on other patients.")
    by_class = ", ".join(f"{name}: {count}" for name, count in sorted(Counter(test.labels[is_seen]).items()))
    test = test.without(is_seen, f"of the test collection that copy a training row ({by_class})")
    return cases, _tied(test, np.array(tested)[~is_seen].tolist(), " of the test collection")


def _tied(cases: Cases, contents: Sequence[str], where: str = "") -> Cases:
    table = cases.table.assign(content=contents)
    # The regions of one picture share its content, and are no copies of each other.
    files = table[table["content"] != ""].groupby("content")["path"].transform("nunique")
    copies = table[table["content"] != ""][files.to_numpy() > 1]
    if copies.empty:
        return cases
    sets = copies.groupby("content", sort=False)
    first, second = copies["path"][copies["content"] == copies["content"].iloc[0]].unique()[:2]
    note = (
        f"{len(copies)} rows{where} are copies or near copies of one another, such as {first} and {second}. "
        f"They form {sets.ngroups} set(s), and each set is kept in one group."
    )
    if mixed := int((sets["label"].nunique() > 1).sum()):
        note += f" {mixed} set(s) have more than one label."
    return tied_by(cases, contents).noting(note)


def _contents_of_rows(rows: np.ndarray) -> list[str]:
    """A name for each row that its copies share, or "" for a row that others may well equal by chance."""
    medians = np.array(
        [np.median(column[~np.isnan(column)]) if (~np.isnan(column)).any() else 0 for column in rows.T]
    )
    distinct, inverse = np.unique(np.where(np.isnan(rows), medians, rows), axis=0, return_inverse=True)
    counts = np.array([len(np.unique(column)) for column in distinct.T])
    is_fraction = np.nan_to_num(rows) % 1 != 0
    is_continuous = is_fraction.any(axis=0) & (counts > len(distinct) / 2)
    # Unless the features allow many more rows than there are pairs, equal rows prove nothing.
    if is_continuous.sum() < 2 and np.log(counts).sum() < 2 * np.log(len(rows)):
        return [""] * len(rows)
    pairs = (
        _near_pairs(distinct[:, counts > 1])
        if is_continuous.sum() >= _MIN_FEATURES_IF_NEAR
        else np.zeros((0, 2), int)
    )
    names = linked(pairs, len(distinct))[inverse.ravel()].astype(str)
    # Whole numbers in every column of a table of fractions are the values of an empty or flat region.
    is_flat = is_continuous.any() & ~is_fraction.any(axis=1)
    return np.where(is_flat, "", names).tolist()


def _near_pairs(rows: np.ndarray) -> np.ndarray:
    """The indices of distinct rows that differ no more than rounding or a slight change explains."""
    scaled = (rows - rows.mean(axis=0)) / rows.std(axis=0) / np.sqrt(rows.shape[1])
    directions = np.random.default_rng(0).normal(size=(rows.shape[1], _DIRECTIONS)) / np.sqrt(_DIRECTIONS)
    projected = scaled @ directions
    count = min(_NEIGHBORS, len(rows))
    gaps, neighbors = KDTree(projected).query(projected, k=list(range(1, count + 1)))
    limits = np.minimum(_MAX_DISTANCE, _MAX_NEIGHBOR_FRACTION * gaps[:, -1])
    # A projection can double a distance, so each pair is measured again in all features.
    own, rank = np.nonzero(gaps < 2 * limits[:, None])
    others = neighbors[own, rank]
    is_near = np.linalg.norm(scaled[own] - scaled[others], axis=1) < limits[own]
    return np.column_stack([own, others])[is_near]
