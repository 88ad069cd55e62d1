"""What a model's features were measured in. Model files hold these words, as ``settings["input"]``."""

import re
from collections.abc import Mapping
from typing import Any

NODULES, SLICES, PICTURES = "CT nodules", "CT slices", "pictures"

# Earlier models of format 2 say it only in their note on the training data.
_IN_NOTE = {re.compile(r"\d+ pictures "): PICTURES, re.compile(r"\d+ marked regions "): NODULES}


def origin_of(settings: Mapping[str, Any], trained_on: str = "") -> str | None:
    """None if it is not known, as for a table that another tool wrote."""
    noted = next((origin for pattern, origin in _IN_NOTE.items() if pattern.match(trained_on)), None)
    return settings.get("input", noted)
