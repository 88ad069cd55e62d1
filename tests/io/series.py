"""Write a patient as DICOM the way different scanners and tools do, without using ctlung."""

import copy
import zipfile
from dataclasses import dataclass

import numpy as np
import pydicom
import pytest
from pydicom import Dataset, FileMetaDataset
from pydicom.uid import CTImageStorage, EnhancedCTImageStorage, ExplicitVRLittleEndian, generate_uid
from scipy import ndimage

# For (slice, row, column) of the files: which axis of the patient each is, and which are reversed.
LAYOUTS = {
    "supine": ((0, 1, 2), ()),
    "head to foot": ((0, 1, 2), (0,)),
    "prone": ((0, 1, 2), (1, 2)),
    "feet first": ((0, 1, 2), (0, 2)),
    "upside down": ((0, 1, 2), (1,)),
    "on the side": ((0, 2, 1), (1,)),
    "coronal": ((1, 0, 2), (1,)),
    "sagittal": ((2, 0, 1), (0, 1)),
}


@dataclass
class Patient:
    hu: np.ndarray
    spacing: np.ndarray
    origin: np.ndarray
    template: Dataset

    def world(self, index):
        return (np.asarray(index) * self.spacing)[..., ::-1] + self.origin

    def slices(self, layout="supine"):
        order, flips = LAYOUTS[layout]
        places = self.world(np.moveaxis(np.indices(self.hu.shape), 0, -1))
        places = np.flip(places.transpose(*order, 3), flips)
        return self.datasets(np.flip(self.hu.transpose(order), flips), places)

    def tilted_slices(self, degrees, turn_degrees=0):
        """Cut at a gantry tilt, the table moving along z, and turned in the plane of the images."""
        tilt, turn = np.radians([degrees, turn_degrees])
        down, across = np.array([0, np.cos(tilt), np.sin(tilt)]), np.array([1, 0, 0])
        down, across = (
            np.cos(turn) * down - np.sin(turn) * across,
            np.sin(turn) * down + np.cos(turn) * across,
        )
        middle = (np.array(self.hu.shape) - 1) / 2
        index = np.moveaxis(np.indices(self.hu.shape), 0, -1) - middle
        places = self.world(middle) + (index * self.spacing) @ np.array([[0, 0, 1], down, across])
        at = np.moveaxis((places - self.origin)[..., ::-1] / self.spacing, -1, 0)
        return self.datasets(ndimage.map_coordinates(self.hu, at, order=1, cval=-1024), places)

    def datasets(self, images, places):
        down, across = places[0, 1, 0] - places[0, 0, 0], places[0, 0, 1] - places[0, 0, 0]
        sizes = np.linalg.norm([down, across], axis=1)
        series_uid, made = generate_uid(), []
        for number, (image, place) in enumerate(zip(images, places, strict=True), 1):
            ds = copy.deepcopy(self.template)
            ds.SeriesInstanceUID, ds.SOPInstanceUID, ds.InstanceNumber = series_uid, generate_uid(), number
            ds.ImagePositionPatient = place[0, 0].round(5).tolist()
            ds.ImageOrientationPatient = np.r_[across / sizes[1], down / sizes[0]].round(7).tolist()
            ds.PixelSpacing = sizes.round(7).tolist()
            made.append(set_pixels(ds, image))
        return made

    def assert_is(self, scan, tolerance=0):
        assert scan.hu.shape == self.hu.shape
        assert np.abs(scan.hu.astype(float) - self.hu).max() <= tolerance
        assert scan.spacing_mm == pytest.approx(self.spacing, abs=1e-4)
        assert scan.origin_mm == pytest.approx(self.origin, abs=1e-3)


def set_pixels(ds, hu, slope=1, intercept=-1024, dtype="<i2", bits=16):
    stored = np.rint((hu.astype(float) - intercept) / slope).astype(dtype)
    ds.Rows, ds.Columns = stored.shape
    ds.BitsAllocated, ds.BitsStored, ds.HighBit = 8 * stored.itemsize, bits, bits - 1
    ds.PixelRepresentation = int(stored.dtype.kind == "i")
    ds.RescaleSlope, ds.RescaleIntercept = slope, intercept
    ds.add_new("PixelData", "OW", stored.tobytes())
    return ds


def renumbered(slices, **changes):
    """Copies that have instance UIDs of their own."""
    copies = copy.deepcopy(slices)
    for ds in copies:
        ds.update({"SOPInstanceUID": generate_uid(), **changes})
    return copies


def save(slices, folder, name="{:03d}.dcm", syntax=None):
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / name.format(number) for number in range(len(slices))]
    for ds, path in zip(slices, paths, strict=True):
        if syntax:
            ds.file_meta.TransferSyntaxUID = syntax
        pydicom.dcmwrite(path, ds, enforce_file_format=True)
    return paths


def item(**values):
    ds = Dataset()
    ds.update(values)
    return ds


def enhanced(slices):
    """The slices as one Enhanced CT file."""
    ds = copy.deepcopy(slices[0])
    ds.SOPClassUID, ds.NumberOfFrames = EnhancedCTImageStorage, len(slices)
    ds.SharedFunctionalGroupsSequence = [
        item(
            PlaneOrientationSequence=[item(ImageOrientationPatient=ds.ImageOrientationPatient)],
            PixelMeasuresSequence=[item(PixelSpacing=ds.PixelSpacing, SliceThickness=1)],
        )
    ]
    ds.PerFrameFunctionalGroupsSequence = [
        item(
            PlanePositionSequence=[item(ImagePositionPatient=one.ImagePositionPatient)],
            PixelValueTransformationSequence=[
                item(RescaleSlope=one.RescaleSlope, RescaleIntercept=one.RescaleIntercept)
            ],
        )
        for one in slices
    ]
    ds.PixelData = b"".join(one.PixelData for one in slices)
    del (
        ds.ImagePositionPatient,
        ds.ImageOrientationPatient,
        ds.PixelSpacing,
        ds.RescaleSlope,
        ds.RescaleIntercept,
    )
    return ds


def made_up_patient():
    noise = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(20, 40, 48)), 2)
    template = item(
        SOPClassUID=CTImageStorage,
        Modality="CT",
        ImageType=["ORIGINAL", "PRIMARY", "AXIAL"],
        PatientID="made-up",
        StudyInstanceUID=generate_uid(),
        FrameOfReferenceUID=generate_uid(),
        SeriesNumber=2,
        SliceThickness=3,
        SamplesPerPixel=1,
        PhotometricInterpretation="MONOCHROME2",
    )
    template.file_meta = FileMetaDataset(item(TransferSyntaxUID=ExplicitVRLittleEndian))
    hu = (noise / noise.std() * 300 - 400).clip(-1024).astype(np.int16)
    return Patient(hu, np.array([2.5, 0.8, 0.7]), np.array([-20.0, 31.5, -140.0]), template)


def real_patient(data):
    """The part of LIDC-IDRI-0001 around its nodule, with the scanner's own header."""
    folder = next((data / "scans/LIDC-IDRI-0001").glob("*/3000566*"))
    slices = sorted(map(pydicom.dcmread, folder.glob("*.dcm")), key=lambda ds: ds.ImagePositionPatient[2])[
        80:100
    ]
    hu = np.array([ds.pixel_array[340:404, 280:352] - 1024 for ds in slices]).clip(-1024, 3071)
    template, spacing = slices[0], np.array([2.5, 0.703125, 0.703125])
    origin = np.array(template.ImagePositionPatient, float) + np.array([280, 340, 0]) * 0.703125
    del template.PixelData
    return Patient(hu, spacing, origin, template)


def brighter(patient, slices, **changes):
    copies = renumbered(slices, **changes)
    return [set_pixels(ds, image + 50) for ds, image in zip(copies, patient.hu, strict=True)]


def zipped(paths, archive, prefix="a/b/"):
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as packed:
        for path in paths:
            packed.write(path, prefix + path.name)
    return archive
