"""Kapur's threshold and morphology, on one slice and on a whole scan.

Each job is tried once in SciPy, scikit-image and SimpleITK, where they have it, and then timed
beside the fastest of them. Morphology runs on 24 slices, since the peers take seconds for those.
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import SimpleITK as sitk
from scipy import ndimage
from skimage import morphology

import ctlung
from benchmarks.timing import Row, measure, seconds_of
from ctlung import segmentation
from training.run import data_folder

Call = Callable[[], object]


def against_fastest(job: str, ours: Call, peers: dict[str, Call]) -> Row:
    seconds = {name: seconds_of(call) for name, call in peers.items()}
    fastest = min(seconds, key=seconds.__getitem__)
    return measure(job, ours, fastest, peers[fastest], repeats=int(np.clip(1 / seconds[fastest], 2, 20)))


def threshold_row(size: str, hu: np.ndarray) -> Row:
    image = sitk.GetImageFromArray(hu)
    return against_fastest(
        f"threshold_kapur, {size}",
        lambda: segmentation.threshold_kapur(hu),
        {"SimpleITK": lambda: sitk.MaximumEntropyThreshold(image)},
    )


def mask_rows(size: str, mask: np.ndarray, spacing: tuple[float, ...]) -> Iterator[Row]:
    image = sitk.GetImageFromArray(mask.view(np.uint8))
    reach = [int(5 / step) for step in spacing[::-1]]
    for name, theirs in {
        "dilation": sitk.BinaryDilate,
        "erosion": sitk.BinaryErode,
        "opening": sitk.BinaryMorphologicalOpening,
        "closing": sitk.BinaryMorphologicalClosing,
    }.items():
        peers: dict[str, Call] = {"SimpleITK": partial(theirs, image, reach)}
        if mask.ndim == 2:  # on volumes these two are far slower than SimpleITK
            disc = morphology.disk(reach[0])
            peers["SciPy"] = partial(getattr(ndimage, f"binary_{name}"), mask, disc)
            peers["scikit-image"] = partial(
                getattr(morphology, f"isotropic_{name}"), mask, 5, spacing=spacing
            )
        ours = partial(getattr(segmentation, f"binary_{name}"), mask, 5, spacing)
        yield against_fastest(f"binary_{name} by 5 mm, {size}", ours, peers)


def rows() -> Iterator[Row]:
    scan = ctlung.load_scan(data_folder() / "scans/LIDC-IDRI-0001")
    middle = len(scan.hu) // 2
    yield threshold_row("one slice", scan.hu[middle])
    yield threshold_row(f"{len(scan.hu)} slices", scan.hu)
    yield from mask_rows("one slice", scan.hu[middle] < -400, scan.spacing_mm[1:])
    yield from mask_rows("24 slices", scan.hu[middle : middle + 24] < -400, scan.spacing_mm)
    yield measure(
        "threshold_kapur, 4 classes", lambda: segmentation.threshold_kapur(scan.hu, classes=4), repeats=2
    )
    yield measure("make_chest", ctlung.synthetic.make_chest, repeats=1)
