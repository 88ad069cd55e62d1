"""Masks, volume files and series that several tests start from."""

import numpy as np
import SimpleITK

from tests.io.series import LAYOUTS, enhanced

SUFFIXES = [".nii", ".nii.gz", ".nrrd", ".nhdr", ".mha", ".mhd"]


def two_labels(scan, patient):
    places = scan.to_world(np.moveaxis(np.indices(scan.hu.shape), 0, -1))
    first, second = (
        np.linalg.norm(places - patient.world(at), axis=-1) for at in [(8, 14, 15), (11, 24, 33)]
    )
    return ((first < 6) + 2 * (second < 4)).astype(np.uint8)


def write(image, path, compress=False):
    SimpleITK.WriteImage(image, str(path), compress)
    return path


def written_series(patient, kind):
    if kind in LAYOUTS:
        return patient.slices(kind)
    slices = patient.slices("prone")
    return {"tilted": patient.tilted_slices(20), "enhanced": [enhanced(slices[::-1])]}.get(
        kind, slices[:9] + slices[10:]
    )
