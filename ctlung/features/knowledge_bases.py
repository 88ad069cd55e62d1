"""The four knowledge bases of Agrawal et al.: transform or histogram values, and seven statistics."""

from functools import cache

import numpy as np

from ctlung.features.column import Column
from ctlung.features.glcm import glcm_features
from ctlung.features.patch import SQUARE_PIXELS, Patch

_SIDE = SQUARE_PIXELS
_BINS = 128

# JPEG's order: by anti-diagonal, going down the odd ones and up the even ones.
_ZIGZAG = sorted(
    ((row, column) for row in range(16) for column in range(16)),
    key=lambda cell: (sum(cell), cell[0] if sum(cell) % 2 else cell[1]),
)[:128]
# One of each conjugate pair of (horizontal u, vertical v) frequencies, lowest first.
_FREQUENCIES = sorted(
    ((u, v) for u in range(-8, 9) for v in range(9) if v > 0 or u >= 0),
    key=lambda wave: (wave[0] ** 2 + wave[1] ** 2, wave[1], wave[0]),
)[:64]
_ZIGZAG_CELLS = tuple(np.transpose(_ZIGZAG))
_FREQUENCY_CELLS = tuple(np.transpose(_FREQUENCIES)[::-1])

_STATISTICS = (
    Column("mean", "", "Mean of the square"),
    Column("sd", "", "Standard deviation of the square"),
    Column("entropy", "bit", "Entropy of the square in 256 bins"),
    Column("contrast", "", "Σ (i - j)²·p over 8 levels and each pixel's right neighbour", "MATLAB: Contrast"),
    Column("correlation", "", "Correlation of those levels i and j; 1 if flat", "MATLAB: Correlation"),
    Column("energy", "", "Σ p² of the same matrix", "MATLAB: Energy"),
    Column("homogeneity", "", "Σ p / (1 + abs(i - j)) of the same matrix", "MATLAB: Homogeneity"),
)


def _columns(meanings: list[str]) -> tuple[Column, ...]:
    return (*(Column(f"{number:03}", "", meaning) for number, meaning in enumerate(meanings)), *_STATISTICS)


DCT_COLUMNS = _columns([f"Orthonormal DCT-II coefficient at row {r}, column {c}" for r, c in _ZIGZAG])
WHT_COLUMNS = _columns([f"Walsh-Hadamard coefficient at sequency row {r}, column {c}" for r, c in _ZIGZAG])
FFT_COLUMNS = _columns([f"Orthonormal DFT magnitude at {u} cycles across, {v} down" for u, v in _FREQUENCIES])
HISTOGRAM_COLUMNS = _columns([f"Share of the square from {k}/128 to {k + 1}/128" for k in range(_BINS)])


def dct_values(patch: Patch) -> list[float]:
    return _in_zigzag(_cosine_basis(), patch.square)


def wht_values(patch: Patch) -> list[float]:
    return _in_zigzag(_walsh_basis(), patch.square)


def fft_values(patch: Patch) -> list[float]:
    return np.abs(np.fft.fft2(patch.square, norm="ortho")[_FREQUENCY_CELLS]).tolist()


def histogram_values(patch: Patch) -> list[float]:
    return _shares(patch.square, _BINS).tolist()


def statistics(patch: Patch) -> list[float]:
    square = patch.square
    texture = glcm_features(square, levels=8, value_range=(0, 1), directions=[(0, 1)], symmetric=False)
    return [
        float(square.mean()),
        float(square.std()),
        entropy_bits(_shares(square, 256)),
        *(texture[name] for name in ("contrast", "correlation", "energy", "inverse_difference")),
    ]


def entropy_bits(shares: np.ndarray) -> float:
    shares = shares[shares > 0]
    return abs(float(shares @ np.log2(shares)))


def _shares(square: np.ndarray, bins: int) -> np.ndarray:
    index = np.minimum((square.ravel() * bins).astype(np.intp), bins - 1)
    return np.bincount(index, minlength=bins) / square.size


def _in_zigzag(basis: np.ndarray, square: np.ndarray) -> list[float]:
    return (basis[:16] @ square @ basis[:16].T)[_ZIGZAG_CELLS].tolist()


@cache
def _cosine_basis() -> np.ndarray:
    basis = np.cos(np.outer(np.arange(_SIDE), np.arange(_SIDE) + 0.5) * np.pi / _SIDE)
    return basis / np.linalg.norm(basis, axis=1, keepdims=True)


@cache
def _walsh_basis() -> np.ndarray:
    index = np.arange(_SIDE)
    hadamard = (-1.0) ** np.bitwise_count(index[:, None] & index)
    sign_changes = np.count_nonzero(np.diff(hadamard), axis=1)
    return hadamard[np.argsort(sign_changes)] / np.sqrt(_SIDE)
