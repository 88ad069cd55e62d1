"""Binary morphology with true discs and balls, sized in millimetres.

A ball holds every voxel whose centre is within the radius of its own. Beyond the edge of the array, a
mask is taken to go on as it is at the edge, so one slice in 3-D gives the result of that slice in 2-D.
"""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ctlung._checks import per_axis
from ctlung.errors import InputError


def binary_dilation(mask: ArrayLike, radius_mm: float, spacing_mm: ArrayLike = 1.0) -> np.ndarray:
    """The voxels within ``radius_mm`` of a 2-D or 3-D mask.

    ``spacing_mm`` is the voxel size: one number, or one for each axis.

    Examples
    --------
    >>> binary_dilation([[0, 0, 0, 0, 0], [0, 0, 1, 0, 0]], 1.0, spacing_mm=(1.0, 0.5)).astype(int)
    array([[0, 0, 1, 0, 0],
           [1, 1, 1, 1, 1]])
    """
    mask = _as_mask(mask)
    return _Bits(mask).dilate(_ball(mask, radius_mm, spacing_mm)).unpack()


def binary_erosion(mask: ArrayLike, radius_mm: float, spacing_mm: ArrayLike = 1.0) -> np.ndarray:
    """The voxels with no background within ``radius_mm``. The edge of the array does not erode."""
    mask = _as_mask(mask)
    return _Bits(mask).erode(_ball(mask, radius_mm, spacing_mm)).unpack()


def binary_opening(mask: ArrayLike, radius_mm: float, spacing_mm: ArrayLike = 1.0) -> np.ndarray:
    """Erosion, then dilation: removes the parts of a 2-D or 3-D mask that the ball does not fit into."""
    mask = _as_mask(mask)
    ball = _ball(mask, radius_mm, spacing_mm)
    return _Bits(mask).erode(ball).dilate(ball).unpack()


def binary_closing(mask: ArrayLike, radius_mm: float, spacing_mm: ArrayLike = 1.0) -> np.ndarray:
    """Dilation, then erosion: fills the gaps and notches of a 2-D or 3-D mask that the ball cannot enter.

    It never removes a voxel, and a gap between the mask and the edge of the array stays open.

    Examples
    --------
    >>> binary_closing([[1, 0, 0, 1, 0]], 1.0).astype(int)
    array([[1, 1, 1, 1, 0]])
    """
    mask = _as_mask(mask)
    ball = _ball(mask, radius_mm, spacing_mm)
    reach = [size // 2 for size in ball.shape] + [int(ball.max())]
    margins = reach[-mask.ndim :]
    closed = _Bits(np.pad(mask, [(margin, margin) for margin in margins], "edge")).dilate(ball).erode(ball)
    inside = tuple(slice(margin, margin + size) for margin, size in zip(margins, mask.shape, strict=True))
    return np.ascontiguousarray(closed.unpack()[inside])


def fill_holes(
    mask: ArrayLike,
    max_diameter_mm: float = math.inf,
    spacing_mm: ArrayLike = 1.0,
    *,
    per_slice: bool = False,
) -> np.ndarray:
    """Fill the background that no path through voxel faces joins to the edge of a 2-D or 3-D mask.

    Parameters
    ----------
    max_diameter_mm : float
        Holes larger than the ball (in 2-D, the disc) of this diameter stay open.
    spacing_mm : float or sequence of float
        Voxel size.
    per_slice : bool
        Treat each slice of a volume as a 2-D mask, which also fills tubes that run through the slices.

    Examples
    --------
    >>> bool(fill_holes([[0, 1, 0], [1, 0, 1], [0, 1, 0]])[1, 1])
    True
    """
    mask = _as_mask(mask)
    spacing = per_axis("spacing_mm", spacing_mm, mask.ndim)
    if not max_diameter_mm >= 0:
        raise InputError(f"max_diameter_mm={max_diameter_mm}: it must be zero or more.")
    dimensions = 2 if per_slice or mask.ndim == 2 or len(mask) == 1 else 3
    # A frame of background joins all that reaches the edge into the first run's component.
    framed = np.zeros([size + 2 for size in mask.shape], bool)
    inside = (slice(1, -1),) * mask.ndim
    framed[inside] = mask
    flat = framed.ravel()
    bounds = np.concatenate([[0], np.flatnonzero(flat[1:] != flat[:-1]) + 1, [flat.size]])
    starts, stops = bounds[::2], bounds[1::2]
    component = _join_runs(starts, stops, framed.strides[-dimensions:-1])

    sizes = np.bincount(component, stops - starts) * spacing[-dimensions:].prod()
    is_hole = sizes <= math.pi / (2 * dimensions) * max_diameter_mm**dimensions
    is_hole[component[0]] = False
    filled = np.ones(len(bounds) - 1, bool)
    filled[::2] = is_hole[component]
    return np.ascontiguousarray(np.repeat(filled, np.diff(bounds)).reshape(framed.shape)[inside])


def _join_runs(starts: np.ndarray, stops: np.ndarray, strides: tuple[int, ...]) -> np.ndarray:
    """The connected component of each run of a flattened array. Runs touch if they overlap a stride apart."""
    runs, neighbours = [], []
    for stride in strides:
        first = np.searchsorted(stops, starts + stride, "right")
        count = np.searchsorted(starts, stops + stride) - first
        runs.append(np.repeat(np.arange(len(starts)), count))
        neighbours.append(_ranges(first, count))
    links = np.concatenate(runs), np.concatenate(neighbours)
    graph = coo_array((np.ones(len(links[0])), links), shape=(len(starts), len(starts)))
    return connected_components(graph, directed=False)[1]


def _ranges(first: np.ndarray, count: np.ndarray) -> np.ndarray:
    """``arange(first[i], first[i] + count[i])`` for every i, joined."""
    return np.arange(count.sum()) + np.repeat(first + count - np.cumsum(count), count)


def _as_mask(mask: ArrayLike) -> np.ndarray:
    mask = np.asarray(mask, bool)
    if mask.ndim not in (2, 3) or mask.size == 0:
        raise InputError(f"mask: its shape is {mask.shape}. Pass a 2-D or 3-D array.")
    return mask


def _ball(mask: np.ndarray, radius_mm: float, spacing_mm: ArrayLike) -> np.ndarray:
    """For each (slice, row) offset, how many columns the ball reaches to either side; -1 where it misses."""
    if not 0 <= radius_mm < math.inf:
        raise InputError(f"radius_mm={radius_mm}: it must be a finite size, zero or more.")
    radius = radius_mm * (1 + 1e-9)  # keeps voxels that lie exactly on the surface
    spacing = per_axis("spacing_mm", spacing_mm, mask.ndim)
    slices, rows = (
        np.arange(-int(radius / step), int(radius / step) + 1) * step
        for step in (spacing[0] if mask.ndim == 3 else radius + 1, spacing[-2])
    )
    left = radius**2 - slices[:, None] ** 2 - rows**2
    return np.where(left >= 0, np.sqrt(np.abs(left)) // spacing[-1], -1).astype(int)


class _Bits:
    """A mask with 64 columns to a word, indexed (word, slice, row) so that every shift moves long rows."""

    def __init__(self, mask: np.ndarray) -> None:
        self.shape = mask.shape
        self.words = self._pack(mask.reshape(-1, *mask.shape[-2:]))

    @staticmethod
    def _pack(volume: np.ndarray) -> np.ndarray:
        octets = np.packbits(volume, axis=-1, bitorder="little")
        whole = np.zeros((*volume.shape[:2], -(-volume.shape[2] // 64) * 8), np.uint8)
        whole[..., : octets.shape[-1]] = octets
        return np.ascontiguousarray(np.moveaxis(whole.view("<u8"), -1, 0))

    def unpack(self) -> np.ndarray:
        octets = np.ascontiguousarray(np.moveaxis(self.words, 0, -1)).view(np.uint8)
        return np.unpackbits(octets, -1, self.shape[-1], "little").view(bool).reshape(self.shape)

    def erode(self, ball: np.ndarray) -> "_Bits":
        return self._invert().dilate(ball)._invert()

    def _invert(self) -> "_Bits":
        self.words = ~self.words & self._pack(np.ones((1, 1, self.shape[-1]), bool))
        return self

    def dilate(self, ball: np.ndarray) -> "_Bits":
        # As in Horner's rule: the ball's widest rows enter first, and all that has entered grows by a
        # column before the next do. Each row of the ball then costs one OR of the packed mask.
        source, grown = self.words, np.zeros_like(self.words)
        for half_width in range(ball.max(), -1, -1):
            for offset in (np.argwhere(ball == half_width) - np.array(ball.shape) // 2).tolist():
                target = [slice(step, None) if step >= 0 else slice(step) for step in offset]
                origin = [slice(-step, None) if step <= 0 else slice(-step) for step in offset]
                grown[:, *target] |= source[:, *origin]
            if half_width:
                wider = grown | grown << 1 | grown >> 1
                wider[1:] |= grown[:-1] >> 63
                wider[:-1] |= grown[1:] << 63
                grown = wider
        self.words = grown
        return self
