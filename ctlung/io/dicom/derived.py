"""Tell the CT images that were computed from others: projections, maps of other quantities, spectral images.

The standard's terms are those of DICOM PS3.3, C.8.2.1.1.1 (Image Type), C.8.16.2.1.3 (Volume Based
Calculation Technique) and C.11.1.1.2 (Rescale Type). Makers add their own, or use only the description.
"""

import re
from functools import lru_cache

from ctlung.io.dicom.tags import Tags


def _words(pattern: str) -> re.Pattern[str]:
    """Any of the alternatives as a word of its own, which digits and underscores also end."""
    return re.compile(rf"(?<![A-Z])({pattern})(?![A-Z])")


_PROJECTION_WORDS = r"MIPS?|M(IN|AX)[ _-]?IP|M(IN|AX)IMUM INTENSITY"
_PROJECTION_TYPES = _words(
    rf"{_PROJECTION_WORDS}|MAXIMUM|MINIMUM|PJN|PROJECTION|VRT|(VOLUME|SURFACE)[ _]RENDER\w*"
)
_PROJECTION_DESCRIPTIONS = _words(_PROJECTION_WORDS)
_MAP_WORDS = r"IODINE[ _-]?(MAP|DENSITY|NO WATER)|Z[ _-]?EFF(ECTIVE)?|EFF(ECTIVE)?[ _-]Z|ELECTRON[ _]DENSITY"
_MAP_TYPES = _words(
    rf"{_MAP_WORDS}|MAT_(SPECIFIC|FRACTIONAL|MODIFIED|VALUE_BASED)|EFF_ATOMIC_NUM|SUBTRACTION"
)
_MAP_DESCRIPTIONS = _words(_MAP_WORDS)
# Converters write "unspecified" for plain CT too, and HU in several spellings.
_HU_TYPES = re.compile(r"|HU|H\.U\.|HOUN.*|US|UNSPEC.*|UNKNOWN|NONE|NORMALIZED")
_SPECTRAL = _words(r"VMI|VNC|VUE|MAT_REMOVED|GSI|MONO ?E|MONOENERGETIC|(ME)?\d* ?KEV")
# A description may name the whole protocol. An original image thinner than this is no slab, whatever it says.
_MIN_SLAB_MM = 4
_CACHED_SERIES = 64

PROJECTION = "intensity projection (MIP or MinIP)"


def derived_kind(tags: Tags) -> str:
    """What a CT image is if its values are not the HU of one slice, or ""."""
    image_type = f"{tags.code('ImageType')} {tags.code('VolumeBasedCalculationTechnique')}"
    may_be_slab = "ORIGINAL" not in image_type or tags.number("SliceThickness", default=0) >= _MIN_SLAB_MM
    description = tags.code("SeriesDescription") if may_be_slab else ""
    return _derived_kind(image_type, description, tags.code("RescaleType"))


@lru_cache(_CACHED_SERIES)
def _derived_kind(image_type: str, description: str, rescale_type: str) -> str:
    if _PROJECTION_TYPES.search(image_type) or _PROJECTION_DESCRIPTIONS.search(description):
        return PROJECTION
    if not _HU_TYPES.fullmatch(rescale_type):
        return f"map in {rescale_type}, not HU"
    if _MAP_TYPES.search(image_type) or _MAP_DESCRIPTIONS.search(description):
        return "map of another quantity, not HU"
    return ""


def spectral_note(tags: Tags) -> tuple[str, ...]:
    """A note on an image that is in HU, but at one energy or with a material taken out."""
    term = _spectral_term(f"{tags.code('ImageType')} {tags.code('SeriesDescription')}")
    if not term and tags.code("MultienergyCTAcquisition") != "YES":
        return ()
    return (
        f"It is a spectral reconstruction ({term or 'multi-energy'}), whose HU differ from ordinary CT's.",
    )


@lru_cache(_CACHED_SERIES)
def _spectral_term(text: str) -> str:
    found = _SPECTRAL.search(text)
    return found[0].strip() if found else ""
