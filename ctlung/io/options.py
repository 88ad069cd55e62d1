"""What the user can state about a scan's files."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TypedDict

import numpy as np

from ctlung.io.hounsfield import Rescale
from ctlung.scan import LoadedFrom, Triple


class LoadKeywords(TypedDict, total=False):
    rescale: Rescale | None
    bridge_gaps: bool
    spacing_mm: Triple | None
    orientation: str | None


@dataclass(frozen=True)
class LoadOptions:
    """How a scan is loaded. The fields are the keywords of `ctlung.load_scan`."""

    rescale: Rescale | None = None
    bridge_gaps: bool = False
    spacing_mm: Triple | None = None
    orientation: str | None = None

    def at(self, path: object) -> LoadedFrom:
        """What a scan notes of being loaded from ``path`` with these options, as data that JSON can hold."""
        options = {name: np.asarray(value).tolist() for name, value in asdict(self).items()}
        return LoadedFrom(str(Path(str(path)).absolute()), options)

    @property
    def states_geometry(self) -> bool:
        return self.spacing_mm is not None or self.orientation is not None
