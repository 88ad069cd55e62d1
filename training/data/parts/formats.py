"""``formats/``: masks as other tools write them, each with its scan."""

from training.data.folder import DataFolder
from training.data.sources import Sources

_SLICER_FILES = ("CTChest4.nrrd", "Segmentation.seg.nrrd", "SegmentationOverlapping.seg.nrrd")
_DCMQI_FOLDER, _DCMQI_STARTS = "data/segmentations", ("partial_overlaps", "ct-3slice/")
_IBSI_FOLDER = "test/data/ibsi_1_ct_radiomics_phantom/dicom"


def build(data: DataFolder, sources: Sources) -> None:
    if data.has("formats"):
        return
    with data.writing("formats") as folder:
        slicer = {f"slicerio/data/{name}": folder / "slicer" / name for name in _SLICER_FILES}
        sources.open("slicer-files").copy({**slicer, "LICENSE": folder / "slicer/LICENSE.txt"})

        snapshot = sources.open("dcmqi-files")
        names = [name for name in snapshot.names(_DCMQI_FOLDER) if name.startswith(_DCMQI_STARTS)]
        dcmqi = {f"{_DCMQI_FOLDER}/{name}": folder / "dcmqi" / name for name in names}
        snapshot.copy({**dcmqi, "LICENSE.txt": folder / "dcmqi/LICENSE.txt"})

        snapshot = sources.open("ibsi-dicom")
        snapshot.copy(
            {f"{_IBSI_FOLDER}/{name}": folder / "rtstruct" / name for name in snapshot.names(_IBSI_FOLDER)}
        )
