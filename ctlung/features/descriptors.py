"""Zernike moments (through mahotas) and local binary patterns of the largest axial section."""

import numpy as np

from ctlung.features.column import Column, known_as
from ctlung.features.patch import Patch

_DEGREE = 8
# The first two moments are the same for every image once it is centered and normalised.
_ORDERS = [(n, m) for n in range(_DEGREE + 1) for m in range(n % 2, n + 1, 2)][2:]
ZERNIKE_COLUMNS = tuple(
    Column(
        f"{n}_{m}",
        "",
        f"Magnitude of the moment of degree {n} and repetition {m}",
        known_as(mahotas=f"zernike_moments[{index}]"),
    )
    for index, (n, m) in enumerate(_ORDERS, 2)
)

# The eight neighbours in a 3 x 3 window, counter-clockwise from the right. Neighbour k is bit k of a code.
_AROUND = ((1, 2), (0, 2), (0, 1), (0, 0), (1, 0), (2, 0), (2, 1), (2, 2))
# Codes that are rotations of each other are one pattern, named by the smallest of them.
_PATTERNS, _PATTERN_OF = np.unique(
    [min(((code >> turn) | (code << (8 - turn))) & 255 for turn in range(8)) for code in range(256)],
    return_inverse=True,
)
LBP_COLUMNS = tuple(
    Column(
        f"{index:02}",
        "",
        f"Share of pixels whose brighter neighbours form {pattern:08b}, in any rotation",
        known_as(skimage=f"local_binary_pattern(method='ror') == {pattern}, but for ties"),
    )
    for index, pattern in enumerate(_PATTERNS)
)


def zernike_values(patch: Patch) -> list[float]:
    from mahotas.features import zernike_moments

    # Moments of degree 8 need no more than 32 x 32, at a quarter of the time.
    inside = np.where(patch.square_mask >= 0.5, patch.square, 0).reshape(32, 2, 32, 2).mean(axis=(1, 3))
    points = np.argwhere(inside)
    if len(points) < 2:
        return [patch.undefined("the region is black")] * len(ZERNIKE_COLUMNS)
    center = np.average(points, axis=0, weights=inside[inside > 0])
    radius = np.linalg.norm(points - center, axis=1).max() + 0.5
    return zernike_moments(inside, radius, _DEGREE, cm=center)[2:].tolist()


def lbp_values(patch: Patch) -> list[float]:
    # Not mahotas' lbp: in 1.4.19 its circle lies one pixel off the center, so a dark spot is not 11111111.
    image, mask = patch.around(patch.largest_slice, 1, 1)
    padded = np.pad(image.astype(np.result_type(image, np.float32)), 1, mode="edge")
    rows, columns = image.shape
    rises = [padded[y : y + rows, x : x + columns][mask] - image[mask] for y, x in _AROUND]
    codes = np.zeros(len(rises[0]), np.intp)
    for bit, rise in enumerate(rises):
        # A diagonal point of the circle lies between four pixels, and is interpolated linearly.
        on_circle = rise + (2**0.5 - 1) * (rises[bit - 1] + rises[(bit + 1) % 8]) if bit % 2 else rise
        codes |= (on_circle > 0) << bit
    return (np.bincount(_PATTERN_OF[codes], minlength=len(_PATTERNS)) / codes.size).tolist()
