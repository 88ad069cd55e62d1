"""What the workbook and the manual say about one feature."""

from typing import NamedTuple


class Column(NamedTuple):
    """A feature's name within its set, unit, definition, and what other tools call it."""

    name: str
    unit: str
    meaning: str
    elsewhere: str = ""


def known_as(ibsi: str = "", pyradiomics: str = "", mahotas: str = "", skimage: str = "") -> str:
    names = {"IBSI": ibsi, "pyradiomics": pyradiomics, "mahotas": mahotas, "scikit-image": skimage}
    return "; ".join(f"{tool}: {name}" for tool, name in names.items() if name)
