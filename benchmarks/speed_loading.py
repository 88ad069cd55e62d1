"""Loading, listing, masks and annotations, beside SimpleITK, pydicom, highdicom and Pillow.

``python -m benchmarks.speed_loading`` prints the peak memory of a load.
"""

import subprocess
import sys
import tempfile
import tracemalloc
from collections.abc import Iterator
from pathlib import Path

import highdicom
import numpy as np
import pydicom
import SimpleITK
from PIL import Image

from benchmarks.timing import Row, measure
from ctlung import Scan, load_mask, load_scan, save_mask, segment_lungs
from ctlung.io import find_scans, load_annotations, load_labels, load_picture, save_seg
from training.run import data_folder

_SCANS = ("LIDC-IDRI-0001", "LIDC-IDRI-0010")


def scan_folders() -> list[Path]:
    """The folder of CT slices of each scan that is present, which is what SimpleITK needs."""
    patients = [data_folder() / "scans" / name for name in _SCANS]
    return [find_scans(patient)[0].path for patient in patients if patient.exists()]


def simpleitk_series(folder: Path) -> SimpleITK.Image:
    reader = SimpleITK.ImageSeriesReader()
    reader.SetFileNames(reader.GetGDCMSeriesFileNames(str(folder)))
    return reader.Execute()


def _simpleitk_array(path: Path) -> np.ndarray:
    return SimpleITK.GetArrayFromImage(SimpleITK.DICOMOrient(SimpleITK.ReadImage(str(path)), "LPS"))


def _simpleitk_write(mask: np.ndarray, path: Path) -> None:
    SimpleITK.WriteImage(SimpleITK.GetImageFromArray(mask), str(path), useCompression=True)


def _scan_rows(folder: Path, out: Path) -> Iterator[Row]:
    scan = load_scan(folder)
    size = f"{len(scan.hu)} slices"
    yield measure(
        f"load_scan, DICOM, {size}", lambda: load_scan(folder), "SimpleITK", lambda: simpleitk_series(folder)
    )
    yield measure(
        f"find_scans, {size}",
        lambda: find_scans(folder),
        "SimpleITK",
        lambda: SimpleITK.ImageSeriesReader.GetGDCMSeriesIDs(str(folder)),
    )
    yield measure(f"Scan.require_hu, {size}", scan.require_hu)
    yield measure(f"load_annotations, {size}", lambda: load_annotations(scan))
    lungs, path = segment_lungs(scan), out / "lungs.nii.gz"
    yield measure(
        f"save_mask, lungs, {size}",
        lambda: save_mask(lungs, scan, path),
        "SimpleITK",
        lambda: _simpleitk_write(lungs, out / "peer.nii.gz"),
        repeats=3,
    )
    for load in (load_mask, load_labels):
        job = f"{load.__name__}, NIfTI lungs, {size}"
        yield measure(job, lambda load=load: load(path, scan), "SimpleITK", lambda: _simpleitk_array(path), 3)
    yield from _seg_rows(scan, size, out / "nodule.dcm")


def _seg_rows(scan: Scan, size: str, path: Path) -> Iterator[Row]:
    nodule = load_annotations(scan).nodules[-1].full_mask(scan)
    yield measure(f"save_seg, one nodule, {size}", lambda: save_seg(nodule, scan, path), repeats=3)
    yield measure(
        f"load_mask, DICOM SEG, {size}",
        lambda: load_mask(path, scan),
        "highdicom",
        lambda: highdicom.seg.segread(path).get_volume(combine_segments=True),
    )


def _volume_rows(folder: Path, out: Path) -> Iterator[Row]:
    crops = sorted((data_folder() / "crops/image").iterdir())[:100]
    yield measure(
        "load_scan, 100 NIfTI crops",
        lambda: [load_scan(path) for path in crops],
        "SimpleITK",
        lambda: [_simpleitk_array(path) for path in crops],
    )
    image = load_scan(folder).to_sitk()
    for name in ("scan.nii.gz", "scan.mhd"):
        path = out / name
        SimpleITK.WriteImage(image, str(path), name.endswith(".gz"), 1)
        job = f"load_scan, {name[4:]}, {image.GetDepth()} slices"
        yield measure(
            job, lambda path=path: load_scan(path), "SimpleITK", lambda path=path: _simpleitk_array(path), 3
        )


def _picture_rows(out: Path) -> Iterator[Row]:
    small = next((data_folder() / "histology/lung_n").iterdir())
    Image.open(small).resize((2048, 2048)).save(out / "large.png", compress_level=1)
    for path, size in ((small, 224), (out / "large.png", 2048)):
        yield measure(
            f"load_picture, {size} x {size}",
            lambda path=path: load_picture(path, color=True),
            "Pillow",
            lambda path=path: np.array(Image.open(path).convert("RGB")),
        )


def _tree(folder: Path, out: Path, series: int = 200, slices: int = 100) -> Path:
    """A collection with real headers. The pixels are holes in the files, which take no space."""
    paths = sorted(folder.glob("*.dcm"))[:slices]
    uid = pydicom.dcmread(paths[0]).SeriesInstanceUID.encode()
    contents = [path.read_bytes() for path in paths]
    for number in range(series):
        (out / "tree" / str(number)).mkdir(parents=True)
        for path, content in zip(paths, contents, strict=True):
            with (out / "tree" / str(number) / path.name).open("wb") as file:
                file.write(content[: -2 * 512 * 512].replace(uid, uid[:-3] + b"%03d" % number))
                file.truncate(len(content))
    return out / "tree"


def rows() -> Iterator[Row]:
    folders = scan_folders()
    with tempfile.TemporaryDirectory() as name:
        out = Path(name)
        for folder in folders:
            yield from _scan_rows(folder, out)
        yield from _volume_rows(folders[0], out)
        yield from _picture_rows(out)
        for job, path in (("one scan", folders[0]), ("20,000 files", _tree(folders[0], out))):
            command = [sys.executable, "-m", "ctlung", "info", str(path)]
            yield measure(
                f"ctlung info, {job}",
                lambda c=command: subprocess.run(c, check=True, capture_output=True),
                repeats=1,
            )


if __name__ == "__main__":
    for folder in scan_folders():
        tracemalloc.start()
        volume = load_scan(folder).hu
        peak = tracemalloc.get_traced_memory()[1]
        print(f"{len(volume)} slices: peak {peak / volume.nbytes:.2f} x the volume")
        tracemalloc.stop()
