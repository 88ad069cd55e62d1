"""The options that every study takes. `ctlung.study_iteo` documents them."""

from collections.abc import Sequence
from dataclasses import dataclass

from ctlung._checks import require_range
from ctlung.batch.runner import check_workers
from ctlung.errors import InputError
from ctlung.inputs.options import (
    ImageKeywords,
    LabelOptions,
    MarkOptions,
    names_in,
    options_from,
    require_keywords,
)
from ctlung.inputs.spreadsheet import Source
from ctlung.io.files import PathLike
from ctlung.io.options import LoadOptions

# The largest that NumPy's RandomState takes.
_MAX_SEED = 2**32 - 1


class StudyKeywords(ImageKeywords, total=False):
    labels: PathLike | None
    groups: PathLike | None
    independent: bool
    classes: Sequence[str] | None
    merge_classes: Sequence[str] | None
    columns: Sequence[str] | None
    exclude: Sequence[str] | None
    trust: Sequence[str] | None
    test: Source | None
    test_labels: PathLike | None
    test_groups: PathLike | None
    positive: str | None
    folds: int
    seed: int
    shuffle_labels: bool


@dataclass(frozen=True, eq=False)
class SecondCollection:
    """The rows that the final model is also scored on, if ``test`` is given."""

    test: Source | None = None
    test_labels: PathLike | None = None
    test_groups: PathLike | None = None

    def __post_init__(self) -> None:
        table = self.test_labels or self.test_groups
        if self.test is None and table:
            raise InputError(f"{table}: describes a second collection, but none is given. Add --test.")


@dataclass(frozen=True)
class ScoringOptions:
    """How a method is cross-validated."""

    positive: str | None = None
    folds: int = 5
    seed: int = 0
    shuffle_labels: bool = False

    def __post_init__(self) -> None:
        require_range("seed", self.seed, 0, _MAX_SEED)


@dataclass(frozen=True, eq=False)
class StudyOptions:
    """A study's keywords, sorted by the step that needs them."""

    marks: MarkOptions
    loading: LoadOptions
    labelling: LabelOptions
    second: SecondCollection
    scoring: ScoringOptions
    columns: tuple[str, ...]
    exclude: tuple[str, ...]
    trust: tuple[str, ...]
    workers: int | None


def study_options(function: str, keywords: StudyKeywords) -> StudyOptions:
    """Check and sort the keywords that ``function`` was called with."""
    require_keywords(function, keywords, StudyKeywords)
    check_workers(keywords.get("workers"), None)
    return StudyOptions(
        options_from(keywords, MarkOptions),
        options_from(keywords, LoadOptions),
        options_from(keywords, LabelOptions),
        options_from(keywords, SecondCollection),
        options_from(keywords, ScoringOptions),
        names_in(keywords.get("columns")),
        names_in(keywords.get("exclude")),
        names_in(keywords.get("trust")),
        keywords.get("workers"),
    )
