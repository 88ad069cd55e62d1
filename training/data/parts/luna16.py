"""``luna16/``: the challenge's targets, irrelevant findings and list of scans, unchanged."""

from training.data.folder import DataFolder
from training.data.sources import Sources

_TABLES = ("annotations.csv", "annotations_excluded.csv", "seriesuids.csv")


def build(data: DataFolder, sources: Sources) -> None:
    if data.has("luna16"):
        return
    with data.writing("luna16") as folder:
        targets = {f"evaluationScript/annotations/{name}": folder / name for name in _TABLES}
        sources.open("luna16").copy(targets)
