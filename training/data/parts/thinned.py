"""``thinned/``: three of the chests, cut to the lungs' surroundings and with coarser voxels, for tests."""

import numpy as np
import SimpleITK as sitk
from skimage.measure import block_reduce

from training.data.folder import DataFolder
from training.data.sources import Sources
from training.data.volumes import read_series, write_voxels

# For each chest, in (x, y, z) order: the box to keep, and how many of its voxels are averaged into one.
_CUTS = {
    "LCTSC-Case_008": (np.s_[68:452, 96:396, 18:103], (2, 2, 1)),
    "LUNG1-001": (np.s_[55:469, 115:423, 18:114], (2, 2, 1)),
    "R01-001": (np.s_[0:512, 64:438, 13:303], (2, 2, 2)),
}


def build(data: DataFolder, sources: Sources) -> None:
    if data.has("thinned"):
        return
    with data.writing("thinned") as folder:
        for chest, (box_xyz, factors_xyz) in _CUTS.items():
            cut = read_series(data.path / "chests" / chest / "ct")[box_xyz]
            hu = block_reduce(sitk.GetArrayFromImage(cut), factors_xyz[::-1], np.mean).astype(np.int16)
            write_voxels(folder / f"{chest}.nii.gz", hu, sitk.BinShrink(cut, factors_xyz))
