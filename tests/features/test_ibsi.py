"""Every feature that IBSI standardises, against its reference values."""

import numpy as np
import pandas as pd
import pytest
import SimpleITK as sitk
from scipy.ndimage import map_coordinates

from ctlung import Scan
from ctlung.features import GlcmSettings, extract_features, glcm_features

GLCM_TAGS = {
    "autocorrelation": "auto_corr",
    "cluster_prominence": "clust_prom",
    "cluster_shade": "clust_shade",
    "contrast": "contrast",
    "correlation": "corr",
    "difference_entropy": "diff_entr",
    "difference_variance": "diff_var",
    "dissimilarity": "dissimilarity",
    "energy": "energy",
    "entropy": "joint_entr",
    "homogeneity": "inv_diff_mom",
    "imc1": "info_corr1",
    "imc2": "info_corr2",
    "inverse_difference": "inv_diff",
    "highest_probability": "joint_max",
    "sum_average": "sum_avg",
    "sum_entropy": "sum_entr",
    "sum_of_squares_variance": "joint_var",
    "sum_variance": "sum_var",
}
INTENSITY_TAGS = {
    "mean": "stat_mean",
    "variance": "stat_var",
    "skewness": "stat_skew",
    "kurtosis": "stat_kurt",
    "minimum": "stat_min",
    "p10": "stat_p10",
    "median": "stat_median",
    "p90": "stat_p90",
    "maximum": "stat_max",
    "interquartile_range": "stat_iqr",
    "range": "stat_range",
    "mean_absolute_deviation": "stat_mad",
    "robust_mean_absolute_deviation": "stat_rmad",
    "median_absolute_deviation": "stat_medad",
    "coefficient_of_variation": "stat_cov",
    "quartile_dispersion": "stat_qcod",
    "energy": "stat_energy",
    "root_mean_square": "stat_rms",
    "entropy": "ih_entropy",
    "uniformity": "ih_uniformity",
}
SHAPE_TAGS = {
    "volume_mm3": "morph_vol_approx",
    "mesh_volume_mm3": "morph_volume",
    "surface_mm2": "morph_area_mesh",
    "surface_to_volume": "morph_av",
    "sphericity": "morph_sphericity",
    "largest_diameter_mm": "morph_diam",
    "major_axis_mm": "morph_pca_maj_axis",
    "minor_axis_mm": "morph_pca_min_axis",
    "least_axis_mm": "morph_pca_least_axis",
    "elongation": "morph_pca_elongation",
    "flatness": "morph_pca_flatness",
}
BINNING = {
    "digital": {"levels": 6},
    "C": {"bin_width": 25, "value_range": (-1000, 400)},
    "D": {"levels": 32},
}


def read(path):
    image = sitk.ReadImage(path)
    return sitk.GetArrayFromImage(image).round(), image.GetSpacing()[::-1]


def at_2_mm(volume, spacing):
    counts = np.ceil(np.multiply(volume.shape, spacing) / 2).astype(int)
    axes = [
        (np.arange(new) - (new - 1) / 2) * 2 / step + (old - 1) / 2
        for new, old, step in zip(counts, volume.shape, spacing, strict=True)
    ]
    return map_coordinates(volume.astype(float), np.meshgrid(*axes, indexing="ij"), order=1, mode="nearest")


@pytest.fixture(scope="module", params=list(BINNING))
def phantom(request, data):
    """The configuration's scan, shape mask, intensity mask, binning, and a check against its values."""
    config = request.param
    folder = data / "ibsi" / ("digital_phantom" if config == "digital" else "ct_phantom_noncommercial")
    hu, spacing = read(folder / "phantom.nii.gz")
    outline = resegmented = read(folder / "mask.nii.gz")[0] > 0
    if config != "digital":
        hu, outline = at_2_mm(hu, spacing).round(), at_2_mm(outline, spacing) >= 0.5
        inside = hu[outline]
        in_range = (
            (hu >= -1000) & (hu <= 400) if config == "C" else abs(hu - inside.mean()) <= 3 * inside.std()
        )
        resegmented = outline & in_range
    reference = pd.read_csv(data / "ibsi/reference_values.csv").query("config == @config").set_index("tag")

    def misses(values_by_tag):
        return {
            tag: (value, reference.value[tag])
            for tag, value in values_by_tag.items()
            if not min(abs(x - reference.value[tag]) for x in (value, float(f"{value:.3g}")))
            <= reference.tolerance[tag] + 1e-12
        }

    return Scan(hu, (2.0, 2.0, 2.0)), outline, resegmented, BINNING[config], misses


@pytest.mark.parametrize(("merge", "suffix"), [(False, "3D_avg"), (True, "3D_comb")])
def test_glcm_in_3d(phantom, merge, suffix):
    scan, _, resegmented, binning, misses = phantom
    found = glcm_features(scan.hu, resegmented, merge=merge, **binning)
    assert not misses({f"cm_{tag}_{suffix}": found[name] for name, tag in GLCM_TAGS.items()})


@pytest.mark.parametrize("phantom", ["digital"], indirect=True)
@pytest.mark.parametrize(("merge", "suffix"), [(False, "2_5D_avg"), (True, "2_5D_comb")])
def test_glcm_within_slices(phantom, merge, suffix):
    scan, _, resegmented, binning, misses = phantom
    found = extract_features(scan, resegmented, "glcm2d", GlcmSettings(merge=merge, **binning))
    assert not misses({f"cm_{tag}_{suffix}": found[f"glcm2d_{name}"] for name, tag in GLCM_TAGS.items()})


def test_intensity(phantom):
    scan, _, resegmented, binning, misses = phantom
    found = extract_features(scan, resegmented, "intensity", GlcmSettings(**binning))
    assert not misses({tag: found[f"intensity_{name}"] for name, tag in INTENSITY_TAGS.items()})


def test_shape(phantom):
    scan, outline, _, _, misses = phantom
    found = extract_features(scan, outline, "shape")
    assert not misses({tag: found[f"shape_{name}"] for name, tag in SHAPE_TAGS.items()})
