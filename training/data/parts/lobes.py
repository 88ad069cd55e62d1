"""``lobes/``: lobe masks of LIDC scans, named by patient."""

from training.data.folder import DataFolder
from training.data.held_out import held_out_patients
from training.data.parts.lidc import patient_of_series
from training.data.sources import Sources


def build(data: DataFolder, sources: Sources) -> None:
    if data.has("lobes"):
        return
    with data.writing("lobes") as folder:
        snapshot = sources.open("lobes")
        patients = patient_of_series(data)
        targets = {}
        for name in snapshot.names("annotations"):
            patient = patients.get(name.removesuffix("_LobeSegmentation.nrrd"))
            if patient and patient not in held_out_patients():
                targets[f"annotations/{name}"] = folder / f"{patient}.nrrd"
        snapshot.copy(targets)
