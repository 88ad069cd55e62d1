"""Read a volume file of any format."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from ctlung.errors import InputError
from ctlung.io.files import READ_ERRORS, File
from ctlung.io.options import LoadOptions
from ctlung.io.volumes.header import VolumeHeader
from ctlung.io.volumes.itk import read_itk, read_itk_header
from ctlung.io.volumes.names import ITK_SUFFIXES, identify, volume_suffix
from ctlung.io.volumes.nifti import read_nifti, read_nifti_header
from ctlung.io.volumes.volume import Volume, scan_from_volume
from ctlung.scan import Scan


def load_volume(file: File, options: LoadOptions) -> Scan:
    """The scan in a volume file, named after the file."""
    patient_id, series_uid = identify(file)
    # LUNA16's MetaImage files keep DICOM's rows and columns.
    is_luna16 = series_uid != "" and volume_suffix(file) == ".mhd"
    scan = scan_from_volume(read_volume(file), options, file, as_in_dicom=is_luna16)
    return replace(scan, patient_id=patient_id, series_uid=series_uid, loaded_from=options.at(file.path))


def read_volume_header(file: File) -> VolumeHeader:
    """A file's header, within the limits. A damaged one raises `InputError`."""
    with _refusing_damage(file):
        return read_itk_header(file) if volume_suffix(file) in ITK_SUFFIXES else read_nifti_header(file)


def read_volume(file: File) -> Volume:
    """A file's voxels as they are stored. A damaged file raises `InputError`."""
    with _refusing_damage(file):
        return read_itk(file) if volume_suffix(file) in ITK_SUFFIXES else read_nifti(file)


@contextmanager
def _refusing_damage(file: File) -> Iterator[None]:
    try:
        yield
    except READ_ERRORS as error:
        # ITK's messages end with "ClassName(address): the cause."
        cause = str(error).strip().rpartition("\n")[-1].split("): ")[-1].rstrip(".")
        raise InputError(
            f"{file}: is cut off or cannot be read ({cause}). Copy or export it again."
        ) from error
