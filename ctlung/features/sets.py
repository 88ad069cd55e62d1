"""The named feature sets, and the one call that measures any of them."""

import math
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from ctlung._threads import serial_blas
from ctlung._types import checks_types
from ctlung.errors import InputError
from ctlung.features import descriptors, glcm, intensity, knowledge_bases, margin, shape
from ctlung.features.column import Column
from ctlung.features.glcm import ONE_LEVEL
from ctlung.features.patch import Patch
from ctlung.scan import Scan


@dataclass(frozen=True)
class GlcmSettings:
    """The options of `glcm_features` for the sets ``glcm`` and ``glcm2d``, which stays within slices."""

    levels: int = 32
    value_range: tuple[float, float] | None = None
    bin_width: float | None = None
    distances: tuple[int, ...] = (1,)
    directions: tuple[tuple[int, ...], ...] | None = None
    merge: bool = False

    def __post_init__(self) -> None:
        glcm.check_binning(self.levels, self.value_range, self.bin_width)
        glcm.pair_offsets(self.distances, self.directions, ndim=3)


class Measurement:
    """The features of one region. Each set is computed when first asked for, and only then."""

    def __init__(
        self, scan: Scan | ArrayLike, mask: ArrayLike | None = None, settings: GlcmSettings | None = None
    ) -> None:
        self.patch = Patch(scan, mask)
        self._is_whole_scan = self.patch.is_scan and mask is None
        self.settings = settings or _DEFAULT_SETTINGS
        self._sets: dict[str, dict[str, float]] = {}
        self._reasons: dict[str, str] = {}
        if self.patch.image.dtype.kind == "f" and not np.isfinite(self.patch.slab).all():
            raise InputError("The image holds NaN or infinite values. Replace them, for instance by air.")

    @serial_blas()
    def features(self, sets: str | Iterable[str] | None = None) -> dict[str, float]:
        features: dict[str, float] = {}
        for name in chosen_sets(sets, for_scans=self.patch.is_scan):
            if name not in self._sets:
                self.patch.reasons.clear()
                self._sets[name] = dict(zip(SETS[name].names, SETS[name].measure(self), strict=True))
                if self.patch.reasons:
                    self._reasons[name] = ", ".join(self.patch.reasons)
            features |= self._sets[name]
        return features

    @property
    def empty_because(self) -> str:
        """Why some of the features measured so far are NaN, or say nothing; empty if all is well."""
        return "; ".join(f"{name}: {reason}" for name, reason in self._reasons.items())

    @cached_property
    def statistics(self) -> list[float]:
        return knowledge_bases.statistics(self.patch)

    def cooccurrence(self, within_slices: bool) -> list[float]:
        patch, settings = self.patch, self.settings
        pairs = glcm.Pairs(
            patch.image,
            patch.mask,
            settings.levels,
            settings.value_range,
            settings.bin_width,
            settings.distances,
            glcm.AXIAL_DIRECTIONS if within_slices else settings.directions,
        )
        features = pairs.features(settings.merge)
        if math.isnan(features["contrast"]):
            patch.undefined("no two voxels form a pair")
        elif features["energy"] == 1:
            self._explain_one_level()
        return [features[column.name] for column in glcm.COLUMNS]

    def kapur(self, binary: bool) -> list[float]:
        from ctlung.features.kapur_glcm import kapur_glcm_features

        features = kapur_glcm_features(
            self.patch.native_square, binary=binary, whole_slice=self._is_whole_scan
        )
        if math.isnan(features["contrast"]):
            self.patch.undefined("the Kapur mask is empty")
        return [features[column.name] for column in glcm.COLUMNS]

    def intensity(self) -> list[float]:
        settings = self.settings
        self._explain_one_level()
        return intensity.intensity_values(
            self.patch, settings.levels, settings.value_range, settings.bin_width
        )

    def _explain_one_level(self) -> None:
        """Give the reason if the bins make an uneven region look flat. The values stay, for models' sake."""
        settings = self.settings
        if reason := glcm.why_one_level(
            self.patch.values, settings.levels, settings.value_range, settings.bin_width
        ):
            self.patch.reasons.append(reason)


@dataclass(frozen=True)
class FeatureSet:
    """A named family of columns. ``measure`` gives one value for each of ``columns``, in their order."""

    name: str
    summary: str
    columns: tuple[Column, ...]
    measure: Callable[[Measurement], list[float]]
    for_pictures: bool = True
    needs_hu: bool = True
    needs_millimetres: bool = False
    by_default: bool = True

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The columns as tables name them."""
        return tuple(f"{self.name}_{column.name}" for column in self.columns)


def _of_patch(values: Callable[[Patch], list[float]]) -> Callable[[Measurement], list[float]]:
    return lambda region: values(region.patch)


def _knowledge_base(values: Callable[[Patch], list[float]]) -> Callable[[Measurement], list[float]]:
    return lambda region: values(region.patch) + region.statistics


_DEFAULT_SETTINGS = GlcmSettings()
SETS = {
    feature_set.name: feature_set
    for feature_set in (
        FeatureSet(
            "glcm",
            "Co-occurrence of grey levels i and j, with probability p, in 13 directions (4 in a picture)",
            glcm.COLUMNS,
            lambda region: region.cooccurrence(within_slices=False),
            needs_hu=False,
        ),
        FeatureSet(
            "glcm2d",
            "The same in the 4 directions within axial slices, with the slices' pairs pooled",
            glcm.COLUMNS,
            lambda region: region.cooccurrence(within_slices=True),
            for_pictures=False,
            needs_hu=False,
        ),
        FeatureSet(
            "dct",
            "Cosine transform of the square, in zigzag order, and seven statistics",
            knowledge_bases.DCT_COLUMNS,
            _knowledge_base(knowledge_bases.dct_values),
        ),
        FeatureSet(
            "fft",
            "Fourier magnitudes of the square, lowest frequency first, and seven statistics",
            knowledge_bases.FFT_COLUMNS,
            _knowledge_base(knowledge_bases.fft_values),
        ),
        FeatureSet(
            "wht",
            "Walsh-Hadamard transform of the square, in zigzag order, and seven statistics",
            knowledge_bases.WHT_COLUMNS,
            _knowledge_base(knowledge_bases.wht_values),
        ),
        FeatureSet(
            "histogram",
            "Histogram of the square, and seven statistics",
            knowledge_bases.HISTOGRAM_COLUMNS,
            _knowledge_base(knowledge_bases.histogram_values),
        ),
        FeatureSet(
            "intensity",
            "Statistics of the values inside the region",
            intensity.COLUMNS,
            Measurement.intensity,
            needs_hu=False,
        ),
        FeatureSet(
            "shape",
            "Size and form of the mask",
            shape.COLUMNS,
            _of_patch(shape.shape_values),
            for_pictures=False,
            needs_millimetres=True,
            needs_hu=False,
        ),
        FeatureSet(
            "margin",
            "Sharpness and spiculation of the edge",
            margin.MARGIN_COLUMNS,
            _of_patch(margin.margin_values),
            for_pictures=False,
            needs_millimetres=True,
        ),
        FeatureSet(
            "density",
            "Calcified, solid and ground-glass shares",
            intensity.DENSITY_COLUMNS,
            _of_patch(intensity.density_values),
            for_pictures=False,
            needs_millimetres=True,
        ),
        FeatureSet(
            "surround",
            "The lung around the region",
            margin.SURROUND_COLUMNS,
            _of_patch(margin.surround_values),
            for_pictures=False,
            needs_millimetres=True,
        ),
        FeatureSet(
            "zernike",
            "Zernike moments of the square, with what is outside the region set to 0",
            descriptors.ZERNIKE_COLUMNS,
            _of_patch(descriptors.zernike_values),
        ),
        FeatureSet(
            "lbp",
            "Local binary patterns of the largest axial section: 8 neighbours at one pixel",
            descriptors.LBP_COLUMNS,
            _of_patch(descriptors.lbp_values),
            needs_hu=False,
        ),
        FeatureSet(
            "kapur",
            "Shan and Rezaei's pipeline on the square: co-occurrence inside its Kapur mask",
            glcm.COLUMNS,
            lambda region: region.kapur(binary=False),
            by_default=False,
        ),
        FeatureSet(
            "kapurmask",
            "The same pipeline, with the co-occurrence of the binary mask itself",
            glcm.COLUMNS,
            lambda region: region.kapur(binary=True),
            by_default=False,
        ),
    )
}


def sets_of(columns: Iterable[str]) -> list[str]:
    """The sets that some table columns belong to. Other columns are passed over."""
    sets = {column.partition("_")[0]: column for column in columns}
    return [name for name, column in sets.items() if name in SETS and column in SETS[name].names]


def chosen_sets(sets: str | Iterable[str] | None, for_scans: bool = True) -> list[str]:
    """Valid set names from what a user gave: a list, names with commas between, or None for the usual."""
    available = [name for name, feature_set in SETS.items() if for_scans or feature_set.for_pictures]
    if sets is None:
        return [name for name in available if SETS[name].by_default]
    names = ",".join([sets] if isinstance(sets, str) else sets).lower().replace(",", " ").split()
    if names == ["all"]:
        return available
    if not names:
        raise InputError(f"No feature set is named. Choose from {', '.join(available)}.")
    for name in names:
        if name not in available:
            finding = "needs a CT volume, not a picture" if name in SETS else "does not exist"
            raise InputError(f"The feature set {name!r} {finding}. Choose from {', '.join(available)}.")
    return list(dict.fromkeys(names))


@checks_types
def extract_features(
    scan: Scan | ArrayLike,
    mask: ArrayLike | None = None,
    sets: str | Iterable[str] | None = None,
    glcm: GlcmSettings | None = None,
) -> dict[str, float]:
    """The features of one region, named ``<set>_<feature>``; NaN where the region cannot have one.

    Parameters
    ----------
    scan : Scan or 2-D array
        A CT volume, or a grey picture.
    mask : array
        Of the same shape. The region is where it is not zero; without it, everything.
    sets : names
        From glcm, glcm2d, dct, fft, wht, histogram, intensity, shape, margin, density, surround, zernike
        and lbp. By default all; for a picture, all that need neither millimetres nor HU.
        The sets kapur and kapurmask are measured only when named.
    glcm : GlcmSettings
        Grey levels, distances, directions and merging.

    Returns
    -------
    dict of str to float
        One value for each column, set by set. The manual's feature dictionary defines them.

    References
    ----------
    Zwanenburg et al. (the Image Biomarker Standardisation Initiative). Radiology 2020;295:328.

    Shan R, Rezaei T. Lung Cancer Diagnosis Based on an ANN Optimized by Improved TEO Algorithm. Comput Intell
    Neurosci 2021:6078524. doi:10.1155/2021/6078524

    Agrawal VL et al. Genetically Optimized Modular Neural Networks for Precision Lung Cancer Diagnosis.
    Cancer Diagn Progn 2026;6(2):199-213. doi:10.21873/cdp.10519

    Examples
    --------
    >>> hu = np.full((8, 20, 20), -800)
    >>> hu[2:6, 5:15, 5:15] = 40
    >>> features = extract_features(Scan(hu, (2.0, 1.0, 1.0)), hu > 0, sets=["shape", "density"])
    >>> features["shape_volume_mm3"], features["density_solid_fraction"]
    (800.0, 1.0)
    """
    names = chosen_sets(sets, for_scans=isinstance(scan, Scan))
    if isinstance(scan, Scan):
        require_calibration_for(scan, names)
    measurement = Measurement(scan, mask, glcm)
    features = measurement.features(names)
    if ONE_LEVEL in measurement.empty_because:
        warnings.warn(measurement.empty_because, stacklevel=3)
    return features


def require_calibration_for(scan: Scan, sets: Sequence[str]) -> None:
    """Raise `InputError` if the scan lacks the HU or the millimetres that one of the sets needs."""
    for require, needing, without in (
        (scan.require_hu, {name for name in SETS if SETS[name].needs_hu}, "take any values"),
        (scan.require_millimetres, {name for name in SETS if SETS[name].needs_millimetres}, "need no size"),
    ):
        if needing.isdisjoint(sets):
            continue
        try:
            require()
        except InputError as error:
            others = ", ".join(name for name in SETS if name not in needing)
            raise InputError(f"{error} The feature sets {others} {without}.") from None
