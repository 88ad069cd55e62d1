"""The LIDC patients that are kept for an outside test."""

from functools import cache
from pathlib import Path

_LIST = Path(__file__).parent / "lists" / "held_out_patients.txt"


@cache
def held_out_patients() -> frozenset[str]:
    """The IDs, such as ``LIDC-IDRI-0011``, of the patients whose images are never written or trained on."""
    return frozenset(_LIST.read_text().split())
