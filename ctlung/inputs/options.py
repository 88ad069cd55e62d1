"""How to read a user's input. Public functions take these as keywords, and hand them on as objects."""

from dataclasses import dataclass

from ctlung.io.hounsfield import Rescale
from ctlung.io.listing import ScanSource
from ctlung.scan import Scan


@dataclass(frozen=True)
class LoadOptions:
    """How a scan is loaded. The fields are the keywords of `ctlung.load_scan`."""

    rescale: Rescale | None = None
    bridge_gaps: bool = False

    def load(self, source: ScanSource) -> Scan:
        return source.load(**vars(self))
