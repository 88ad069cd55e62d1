"""``histology/``: LC25000's lung images, and a table of which are copies of one tile."""

import io

import pandas as pd

from training.data.folder import DataFolder
from training.data.sources import Sources

_LABELS = ("lung_aca", "lung_n", "lung_scc")


def build(data: DataFolder, sources: Sources) -> None:
    if data.has("histology"):
        return
    with data.writing("histology") as folder:
        clusters = sources.open("histology-groups")
        groups = pd.concat(
            _groups(label, clusters.read(f"annotations/{label}/UNI/resize_only/final_clusters.csv"))
            for label in _LABELS
        )
        sources.open("histology-images").copy(
            {f"lung_image_sets/{path}": folder / path for path in groups.path}
        )
        groups.to_csv(folder / "groups.csv", index=False)


def _groups(label: str, content: bytes) -> pd.DataFrame:
    clusters = pd.read_csv(io.BytesIO(content), dtype=str)
    paths = clusters.img_path.str.removeprefix("./LC25000/")
    return pd.DataFrame({"path": paths, "label": label, "group": f"{label}_" + clusters.cluster_label})
