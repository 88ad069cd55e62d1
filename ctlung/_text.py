"""Compare the names that people type with those in files."""

import re
import unicodedata


def folded(name: str) -> str:
    """A name without letter case, and with each accented letter as one character, which macOS stores as two.

    >>> folded("Mu\\u0308ller") == folded("M\\u00dcLLER")
    True
    """
    return unicodedata.normalize("NFC", name.casefold())


def fits(name: str, pattern: str) -> bool:
    """Whether two names are equal once `folded`. In the pattern, only ``*`` is special: it is any text.

    >>> fits("GTV-1vis(DR)", "gtv*(dr)")
    True
    """
    literals = map(re.escape, re.split(r"\*+", folded(pattern.strip())))
    return re.fullmatch(".*".join(literals), folded(name.strip()), re.DOTALL) is not None
