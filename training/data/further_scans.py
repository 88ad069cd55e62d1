"""Add LIDC-IDRI scans that the user downloaded from TCIA."""

import shutil
from pathlib import Path

from ctlung.io import ScanSource, find_scans
from training.data.folder import DataFolder
from training.data.held_out import held_out_patients
from training.data.parts.lidc import patient_of_series


def add_further_scans(data: DataFolder, download: Path) -> None:
    """Copy each LIDC series below ``download`` to ``scans/<patient>``, and say which are left out.

    A series is known by its UID, so renaming its folder or its patient changes nothing.
    """
    patients = patient_of_series(data)
    added = set()
    for scan in find_scans(download):
        patient = patients.get(scan.series_uid)
        if patient is None:
            print(f"Left out {scan.path}: it is no CT series of LIDC-IDRI.")
        elif patient in held_out_patients():
            print(f"Left out {patient}: the patient is held out.")
        elif patient in added:
            print(f"Left out {scan.path}: it is a second scan of {patient}.")
        elif data.has(f"scans/{patient}"):
            continue
        elif not scan.path.is_dir():
            print(
                f"Left out {patient}: {scan.path} is no folder of DICOM files. Unpack it if it is an archive."
            )
        elif scan.problem:
            print(f"Left out {patient}: {scan.problem}")
        else:
            with data.writing(f"scans/{patient}") as folder:
                _copy_series(scan, folder)
            added.add(patient)


def warn_of_held_out_scans(data: DataFolder) -> None:
    """Name the held-out patients whose folders were put in ``scans`` by hand."""
    for patient in sorted(held_out_patients()):
        if data.has(f"scans/{patient}"):
            print(f"{data.path / 'scans' / patient}: the patient is held out. Move the folder away.")


def _copy_series(scan: ScanSource, folder: Path) -> None:
    # Slices are numbered anew, because those from two folders may share a name.
    for number, file in enumerate(scan.files):
        shutil.copyfile(file, folder / f"{number:06d}.dcm")
    for annotations in scan.path.glob("*.xml"):
        shutil.copyfile(annotations, folder / annotations.name)
