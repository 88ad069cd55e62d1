"""Find the pictures that are copies of each other: re-saved, resized, flipped, turned or slightly altered.

A few waves of each picture propose pairs. Each pair is then laid over each other, and is a copy only if its
fine detail agrees, which that of two chests or two tiles of tissue does not.
"""

import itertools
from typing import NamedTuple

import numpy as np
from scipy import fft, ndimage

from ctlung._threads import map_threads, parts_of
from ctlung.imaging.aligning import agreements

THUMBNAIL_PIXELS = 96

# The cosine waves along each side that propose pairs. So few hardly change with a small shift or turn.
_WAVES = 10
_CANDIDATES, _MIN_WAVE_CORRELATION = 5, 0.6
# Each band lies between two blurs, in pixels of half the thumbnail's size.
_BANDS = ((1.5, 4.5), (0.7, 2.2))
# Detail lies between these two blurs, and is divided by its own strength within the third. So a strong edge,
# which pictures of one kind share, counts no more than faint texture, which only copies share.
_DETAIL_BLURS, _STRENGTH_BLUR = (0.6, 1.2), 2.0
# In standard deviations of the picture. Weaker detail is the rounding of grey values.
_MIN_STRENGTH = 0.005
# A block is flat if its detail has less than this fraction of the full mean square.
_MIN_ENERGY = 0.4
# Bands and detail are stored in bytes, with so many steps to a standard deviation.
_STEPS = 24
# What a copy reaches in all its detail, and in one of its worst blocks.
# Slices that are 2.5 mm apart mostly fail the second.
_MIN_AGREEMENT = (0.8, 0.88)
_PICTURES_AT_ONCE, _PAIRS_AT_ONCE = 256, 1024

# The eight flips and quarter turns of a square, as (is transposed, sign down, sign across).
_TURNS = tuple(itertools.product((False, True), (1, -1), (1, -1)))


class Fingerprints(NamedTuple):
    """What `copy_pairs` compares, about 14 kB a picture. The first axis of each array is the picture."""

    waves: np.ndarray
    bands: np.ndarray
    details: np.ndarray


def fingerprints_of(thumbnails: np.ndarray) -> Fingerprints:
    """From grey pictures that were resized to squares of `THUMBNAIL_PIXELS`."""
    pictures = _unit_spread(thumbnails.astype(np.float32))
    half = (
        pictures[:, ::2, ::2] + pictures[:, 1::2, ::2] + pictures[:, ::2, 1::2] + pictures[:, 1::2, 1::2]
    ) / 4
    # Long waves are strong and much the same in all pictures of a kind, so each is weighted by its frequency.
    frequencies = np.hypot(*np.indices((_WAVES, _WAVES), np.float32))
    waves = fft.dctn(half, axes=(1, 2), norm="ortho")[:, :_WAVES, :_WAVES] * frequencies
    waves /= np.linalg.norm(waves, axis=(1, 2), keepdims=True).clip(_MIN_STRENGTH)
    bands = np.stack([_unit_spread(_between(half, *blurs)) for blurs in _BANDS], axis=1)
    detail = _between(pictures, *_DETAIL_BLURS)
    detail /= np.sqrt(_blurred(detail**2, _STRENGTH_BLUR) + _MIN_STRENGTH**2)
    return Fingerprints(waves, _as_bytes(bands), _as_bytes(detail))


def copy_pairs(prints: Fingerprints) -> np.ndarray:
    """Pairs of indices of pictures that are copies: not all such pairs, but enough to link them."""
    candidates = np.concatenate(
        [_candidates(prints.waves, rows) for rows in parts_of(len(prints.waves), _PICTURES_AT_ONCE)]
    )
    pairs, turns = np.ascontiguousarray(candidates[:, :2]), candidates[:, 2]
    moves = np.array([_move_of(*turn) for turn in _TURNS])[turns]

    def are_copies(part: slice) -> np.ndarray:
        found = agreements(prints.bands, prints.details, pairs[part], moves[part], _MIN_ENERGY * _STEPS**2)
        return (found >= _MIN_AGREEMENT).all(axis=1)

    verdicts = map_threads(are_copies, parts_of(len(pairs), _PAIRS_AT_ONCE))
    return pairs[np.concatenate([np.zeros(0, bool), *verdicts])]


def _candidates(waves: np.ndarray, rows: slice) -> np.ndarray:
    """(picture, earlier picture, turn of the first that fits best) for some pictures' likeliest copies."""
    earlier = waves[: rows.stop].reshape(rows.stop, -1)
    turned = np.stack([_turned(waves[rows], *turn).reshape(-1, _WAVES**2) for turn in _TURNS])
    best = turned[0] @ earlier.T
    for each in turned[1:]:
        np.maximum(best, each @ earlier.T, out=best)
    # A picture is compared only with those before it.
    best[:, rows.start :][np.triu_indices(len(best))] = -1
    own, found = np.arange(len(best)), []
    for _ in range(_CANDIDATES):
        others = best.argmax(axis=1)
        turns = (turned * earlier[others]).sum(axis=2).argmax(axis=0)
        is_likely = best[own, others] >= _MIN_WAVE_CORRELATION
        found.append(np.column_stack([own + rows.start, others, turns])[is_likely])
        best[own, others] = -1
    return np.concatenate(found)


def _turned(waves: np.ndarray, is_transposed: bool, down: int, across: int) -> np.ndarray:
    """The waves of pictures that are transposed and then flipped. A flip negates the odd waves."""
    signs = np.outer(down ** np.arange(_WAVES), across ** np.arange(_WAVES)).astype(np.float32)
    return (waves.transpose(0, 2, 1) if is_transposed else waves) * signs


def _move_of(is_transposed: bool, down: int, across: int) -> np.ndarray:
    """The move that takes a picture's pixels to where they are once it is `_turned`."""
    return np.array(
        [[0, down, 0], [across, 0, 0]] if is_transposed else [[down, 0, 0], [0, across, 0]], float
    )


def _blurred(images: np.ndarray, sigma: float) -> np.ndarray:
    # As two matrix products, this is several times as fast as a filter.
    matrix = ndimage.gaussian_filter1d(np.eye(images.shape[1], dtype=np.float32), sigma, axis=0)
    return matrix @ images @ matrix.T


def _between(images: np.ndarray, fine: float, coarse: float) -> np.ndarray:
    return _blurred(images, fine) - _blurred(images, coarse)


def _unit_spread(images: np.ndarray) -> np.ndarray:
    centered = images - images.mean(axis=(1, 2), keepdims=True)
    return centered / centered.std(axis=(1, 2), keepdims=True).clip(np.finfo(np.float32).eps)


def _as_bytes(values: np.ndarray) -> np.ndarray:
    limit = np.iinfo(np.int8).max
    return np.rint(values * _STEPS).clip(-limit, limit).astype(np.int8)
