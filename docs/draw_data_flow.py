"""Draw docs/images/data-flow.png: ``python docs/draw_data_flow.py``."""

from itertools import pairwise
from pathlib import Path

from matplotlib.figure import Figure

DATA, CODE = "#fff3d6", "#dde6f0"
# Each box: its text, its colour, its column and its row from the top.
BOXES = {
    "files": ("DICOM, NIfTI,\nNRRD, MetaImage", DATA, 0, 0),
    "io": ("io/\nload_scan", CODE, 1, 0),
    "scan": ("Scan", DATA, 2, 0),
    "segmentation": ("segmentation/\nsegment_lungs", CODE, 3, 0),
    "lungs": ("lung labels", DATA, 4, 0),
    "detection": ("nodules/detection/\nand outline/", CODE, 4, 1),
    "nodules": ("a Nodule\nfor each lesion", DATA, 3, 1),
    "assessing": ("features/ and\nnodules/malignancy/", CODE, 2, 1),
    "analysis": ("Analysis, with\nits Findings", DATA, 1, 1),
    "saving": ("analysis/ and report/:\ntables, masks, page", CODE, 0, 1),
    "marks": ("images with masks,\npoints or labels", DATA, 0, 2.4),
    "inputs": ("inputs/", CODE, 1, 2.4),
    "regions": ("a Region\nfor each mark", DATA, 2, 2.4),
    "features": ("features/\nor deep/", CODE, 3, 2.4),
    "rows": ("FeatureTable\nor Cases", DATA, 4, 2.4),
    "studies": ("studies/ with learning/\nand evaluation/", CODE, 4, 3.4),
    "study": ("Study, with\nits Model", DATA, 3, 3.4),
    "predict": ("predict, or\nanalyze --model", CODE, 2, 3.4),
}
ROUTES = {
    "ctlung analyze": list(BOXES)[: list(BOXES).index("marks")],
    "ctlung features, ctlung study": list(BOXES)[list(BOXES).index("marks") :],
}
HALF_WIDTH, HALF_HEIGHT = 0.41, 0.28


def main() -> None:
    figure = Figure(figsize=(10, 4))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(-0.5, 4.5), ylim=(3.8, -0.7))
    axes.set_axis_off()
    for text, color, column, row in BOXES.values():
        axes.barh(row, 2 * HALF_WIDTH, 2 * HALF_HEIGHT, column - HALF_WIDTH, color=color, edgecolor="#667")
        axes.text(column, row, text, ha="center", va="center", fontsize=9.5)
    for title, names in ROUTES.items():
        places = [BOXES[name][2:] for name in names]
        axes.text(-HALF_WIDTH, places[0][1] - 0.42, title, weight="bold")
        for (column, row), (next_column, next_row) in pairwise(places):
            across, down = (next_column - column) * HALF_WIDTH, (next_row - row) * HALF_HEIGHT
            start, end = (column + across, row + down), (next_column - across, next_row - down)
            axes.annotate("", end, start, arrowprops={"arrowstyle": "-|>", "color": "#334"})
    figure.savefig(Path(__file__).parent / "images" / "data-flow.png", dpi=110)


if __name__ == "__main__":
    main()
