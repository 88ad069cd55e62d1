import math

import mahotas
import numpy as np
import pytest
from skimage.feature import graycomatrix, graycoprops

from ctlung import InputError
from ctlung.features import glcm_features, glcm_matrix

MAHOTAS_ORDER = [
    "energy",
    "contrast",
    "correlation",
    "sum_of_squares_variance",
    "homogeneity",
    "sum_average",
    "sum_variance",
    "sum_entropy",
    "entropy",
    "difference_variance",
    "difference_entropy",
    "imc1",
    "imc2",
]


def ramp_with_noise(shape, levels, seed=0):
    noise = np.random.default_rng(seed).integers(0, levels // 2, shape)
    return (noise + np.arange(shape[-1]) * (levels // 2) // shape[-1]).astype(np.uint8)


@pytest.mark.parametrize("shape", [(20, 31), (300, 301), (7, 12, 9)])
@pytest.mark.parametrize("levels", [8, 256])
@pytest.mark.parametrize("distance", [1, 3])
def test_agrees_with_mahotas(shape, levels, distance):
    image = ramp_with_noise(shape, levels)
    theirs = mahotas.features.haralick(
        image, return_mean=True, use_x_minus_y_variance=True, distance=distance
    )
    theirs[5] += 2
    ours = glcm_features(image, levels=levels, value_range=(0, levels), distances=[distance])
    assert [ours[name] for name in MAHOTAS_ORDER] == pytest.approx(theirs, rel=1e-8)


@pytest.mark.parametrize("symmetric", [True, False])
@pytest.mark.parametrize(("direction", "angle"), [((0, 1), 0), ((1, -1), 0.75), ((-1, 0), 1.5)])
def test_agrees_with_scikit_image(symmetric, direction, angle):
    image = ramp_with_noise((25, 30), 16)
    matrix = graycomatrix(image, [1], [angle * np.pi], 16, symmetric=symmetric)
    options = {"levels": 16, "value_range": (0, 16), "directions": [direction], "symmetric": symmetric}
    assert np.array_equal(glcm_matrix(image, **options), matrix[:, :, 0, 0])
    ours = glcm_features(image, log_base=math.e, **options)
    names = {"ASM": "energy", "variance": "sum_of_squares_variance"}
    for name in ("contrast", "correlation", "dissimilarity", "homogeneity", "entropy", "ASM", "variance"):
        assert ours[names.get(name, name)] == pytest.approx(graycoprops(matrix, name)[0, 0])


@pytest.mark.parametrize("seed", range(20))
def test_a_pair_counts_only_inside_any_mask(seed):
    random = np.random.default_rng(seed)
    shape = tuple(random.integers(2, 7, 3))
    image, mask = random.integers(0, 4, shape), random.random(shape) < 0.7
    step = (int(random.integers(-1, 2)), int(random.integers(1, 3)), int(random.integers(-2, 3)))
    expected = np.zeros((4, 4), int)
    inside = set(map(tuple, np.argwhere(mask)))
    for voxel in inside:
        if (other := tuple(np.add(voxel, step))) in inside:
            expected[image[voxel], image[other]] += 1
    spoiled = np.where(mask, image, np.nan)
    assert np.array_equal(glcm_matrix(spoiled, mask, 4, (0, 4), directions=[step], symmetric=False), expected)


def test_layout_type_and_mirroring_do_not_matter():
    image = ramp_with_noise((6, 9, 8), 64)
    mask = np.random.default_rng(1).random(image.shape) < 0.8
    expected = pytest.approx(glcm_features(image, mask))
    assert glcm_features(image.T, mask.T) == expected
    assert glcm_features(image[::-1].astype(">f4"), mask[::-1] * 255) == expected


def test_values_outside_the_range_go_to_the_end_bins():
    assert glcm_matrix([[-50, 0, 9, 99]], levels=2, value_range=(0, 10)).tolist() == [[2, 1], [1, 2]]


def test_a_flat_region_has_defined_values():
    found = glcm_features(np.full((5, 5), 7))
    assert (found["correlation"], found["energy"], found["imc1"], found["imc2"]) == (1, 1, 0, 0)
    assert found["entropy"] == found["contrast"] == 0


def test_directions_without_a_pair_are_left_out_of_the_mean():
    image = ramp_with_noise((9, 9), 8)
    assert glcm_features(image[None]) == glcm_features(image)
    assert np.isnan(list(glcm_features(image, np.arange(81).reshape(9, 9) == 4).values())).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mask": np.zeros((4, 4))}, "empty"),
        ({"mask": np.ones((4, 5))}, "shape"),
        ({"levels": 0}, "levels"),
        ({"levels": 10**6}, "levels"),
        ({"bin_width": 1e-6}, "wider bin"),
        ({"value_range": (5, 5)}, "value_range"),
        ({"distances": [0]}, "distances"),
        ({"distances": 2}, "distances"),
        ({"directions": [(0, 0)]}, "directions"),
        ({"directions": [(1, 0, 0)]}, "directions"),
        ({"image": [[1, np.nan]]}, "NaN"),
        ({"image": [1, 2]}, "2-D or 3-D"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(InputError, match=message):
        glcm_features(**{"image": np.arange(16).reshape(4, 4)} | options)
