"""``scans/``: whole DICOM series, in a folder for each patient."""

from collections import Counter
from pathlib import PurePosixPath

from training.data.folder import DataFolder
from training.data.held_out import held_out_patients
from training.data.sources import Sources, read_list


def build(data: DataFolder, sources: Sources) -> None:
    for scan in read_list("scans").itertuples():
        if scan.patient_id in held_out_patients() or data.has(f"scans/{scan.patient_id}"):
            continue
        with data.writing(f"scans/{scan.patient_id}") as folder:
            snapshot = sources.open(scan.source)
            names = _ct_study_and_xml(snapshot.names(scan.path))
            snapshot.copy({f"{scan.path}/{name}": folder / name for name in names})


def _ct_study_and_xml(names: list[str]) -> list[str]:
    """All XML files, and the DICOM files of the largest study. A patient's other study is a radiograph."""
    study_of = {name: PurePosixPath(name).parent.parts[:1] for name in names if name.endswith(".dcm")}
    [(ct_study, _)] = Counter(study_of.values()).most_common(1)
    return [name for name in names if name.endswith(".xml") or study_of.get(name) == ct_study]
