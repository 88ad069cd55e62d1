"""What the names of classes say: which is positive, which is malignant, and which two are probably one."""

import difflib
import itertools
import re
from collections.abc import Sequence

from ctlung._text import folded

_CANCER = re.compile(r"malign|cancer|carcinom|sarcom|lymphom|mesotheliom|metasta|tumou?r|\bn?sclc\b")
_HARMLESS = re.compile(r"\b(benign|granuloma|hamartoma)")
_POSITIVE = re.compile(r"\b(nodules?|abnormal|positive|diseased?|sick|suspicious)\b|^(yes|true)$")
_NEGATIVE = re.compile(r"\b(benign|healthy|normal|negative|controls?|free)\b|^(non|not?\b|false$|0$|-1$)")
# Shorter words differ by a letter on purpose, as do the stages II and III.
_MIN_PREFIX_LETTERS, _MIN_MISSPELT_LETTERS = 4, 5
_MIN_SPELLING_RATIO = 0.8


def _spaced(name: object) -> str:
    return re.sub(r"(?<!^)[\W_]+", " ", folded(str(name))).strip()


def _words(name: object) -> list[str]:
    return re.findall(r"[^\W_]+|[-+]$", folded(str(name)))


def is_negative(name: object) -> bool:
    """Whether a name says that there is no disease, or no cancer."""
    return _NEGATIVE.search(_spaced(name)) is not None


def _is_cancer(name: object) -> bool:
    # Non-small cell lung cancer denies only its small cells.
    spaced = _spaced(name).removeprefix("non small").removeprefix("nonsmall")
    return _CANCER.search(spaced) is not None and not is_negative(spaced)


def known_positive(classes: Sequence[str]) -> str | None:
    """Of two classes, the one that is named more like a disease. None if their names do not tell."""

    def suspicion(name: str) -> tuple[bool, bool, bool]:
        is_cancer, is_denial = _is_cancer(name), is_negative(name) and not _is_cancer(name)
        return is_cancer, not is_denial, not is_denial and _POSITIVE.search(_spaced(name)) is not None

    if len(classes) != 2 or suspicion(classes[0]) == suspicion(classes[1]):
        return None
    return max(classes, key=suspicion)


def malignant_class(classes: Sequence[object], positive: object) -> int | None:
    """The index of the class whose probability is a malignancy, or None.

    That is the only class named like a cancer. Failing that, it is the ``positive`` one of two, unless that
    is named like something harmless, or both are cancers.
    """
    cancers = [index for index, name in enumerate(classes) if _is_cancer(name)]
    if cancers or len(classes) != 2:
        return cancers[0] if len(cancers) == 1 else None
    names = [str(name) for name in classes]
    chosen = known_positive(names) if positive is None else str(positive)
    if chosen not in names or is_negative(chosen) or _HARMLESS.search(_spaced(chosen)):
        return None
    return names.index(chosen)


def likely_pairs(classes: Sequence[str]) -> list[tuple[str, str]]:
    """The pairs of names that are probably one class, each with its shorter name first."""
    pairs = itertools.combinations(sorted(classes, key=len), 2)
    return [(short, long) for short, long in pairs if _are_alike(_words(short), _words(long))]


def begins_with(name: str, start: str) -> bool:
    """Whether a name's first words are those of ``start``, whatever stands between them."""
    words = _words(start)
    return bool(words) and _words(name)[: len(words)] == words


def _are_alike(short: list[str], long: list[str]) -> bool:
    joined = "".join(short)
    if joined.isalpha() and joined == "".join(long):
        return True
    if len(short) < len(long):
        return long[: len(short)] == short and len(joined) >= _MIN_PREFIX_LETTERS and "free" not in long
    different = [pair for pair in zip(short, long, strict=False) if pair[0] != pair[1]]
    return len(short) == len(long) and len(different) == 1 and _is_misspelt(*sorted(different[0], key=len))


def _is_misspelt(short: str, long: str) -> bool:
    # A prefix makes another word: abnormal, nonsquamous, premalignant.
    is_word = (short + long).isalpha() and len(short) >= _MIN_MISSPELT_LETTERS and not long.endswith(short)
    return is_word and difflib.SequenceMatcher(None, short, long).ratio() >= _MIN_SPELLING_RATIO
