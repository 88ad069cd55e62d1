"""What the user can state about a scan's files."""

from dataclasses import dataclass
from typing import TypedDict

from ctlung.io.hounsfield import Rescale
from ctlung.scan import Triple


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

    @property
    def states_geometry(self) -> bool:
        return self.spacing_mm is not None or self.orientation is not None
