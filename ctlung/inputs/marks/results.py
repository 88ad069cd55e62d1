"""The output folders of ``analyze``, taken as masks."""

from pathlib import Path

from ctlung.io.files import File
from ctlung.io.ownership import STATE_FOLDER
from ctlung.io.tables.reading import read_table

NODULES_MASK, LUNGS_MASK = "nodules.nii.gz", "lungs.nii.gz"
_NODULES_TABLE, SCANS_TABLE = "nodules.csv", "scans.csv"
_IDENTIFIERS = ["series_uid", "path", "patient_id"]


def is_in_result(file: File) -> bool:
    """Whether a file lies in one scan's output folder. It may have been corrected since."""
    folder = Path(file.folder)
    return not file.member and (folder / STATE_FOLDER).is_dir() and (folder / _NODULES_TABLE).is_file()


def holds_findings(file: File) -> bool:
    """Whether a file is the label volume of a result's findings."""
    return file.name == NODULES_MASK and is_in_result(file)


class ResultIndex:
    """Tells which scan each output folder is of."""

    def __init__(self) -> None:
        self._collections: dict[Path, dict[str, dict[str, str]]] = {}

    def identifiers(self, folder: Path) -> dict[str, str] | None:
        """The scan's series UID, path and patient, as far as they are recorded.

        None for the folder of a scan that has left its collection.
        """
        collection = folder.parent.parent
        if folder.parent.name != "scans" or not (collection / SCANS_TABLE).is_file():
            rows = read_table(folder / _NODULES_TABLE, _IDENTIFIERS).to_dict("records")
            return rows[0] if rows else {}
        if collection not in self._collections:
            rows = read_table(collection / SCANS_TABLE, [*_IDENTIFIERS, "report"]).to_dict("records")
            self._collections[collection] = {Path(row.pop("report")).parent.name: row for row in rows}
        return self._collections[collection].get(folder.name)
