"""Write the folder of a release's files. README.md says how this is run, and why only once a release.

It uses only names that the manual shows, so it runs on any version.
"""

import os
import re
import shutil
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import SimpleITK as sitk
from scipy import ndimage
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import ctlung
from ctlung.synthetic import SyntheticNodule, make_chest

# Diameter in mm and density in HU. The last is a calcified mass, whose score is the floor's.
BALLS = {
    "benign": [(4, 30), (5, -100), (6, 600), (7, -500), (8, 30), (9, 700), (12, 800), (14, 40)],
    "malignant": [(8, -300), (11, 30), (13, -450), (15, 60), (18, 20), (21, -100), (26, 30), (36, 900)],
}
TABLE_SETS = "glcm,shape,fft,kapur"
MIN_SCORE = 0.5
BLOCK = re.compile(r"^```python\n.*?^```\n", re.MULTILINE | re.DOTALL)


def ball(diameter_mm, hu):
    """A scan and its mask. The noise is arithmetic, so that no random generator's version can change it."""
    spacing_mm, reach_mm = (2.0, 1.0, 1.0), diameter_mm / 2 + 8
    grid_mm = np.mgrid[tuple(slice(-reach_mm, reach_mm, step) for step in spacing_mm)]
    mask = np.linalg.norm(grid_mm, axis=0) < diameter_mm / 2
    noise_hu = np.arange(mask.size).reshape(mask.shape) ** 2 % 9973 % 61 - 30
    image = ndimage.gaussian_filter(np.where(mask, hu, -850.0), 0.6).round() + noise_hu
    return ctlung.Scan(image.astype(np.int16), spacing_mm), mask


def all_balls():
    return [ball(*each) for sizes in BALLS.values() for each in sizes]


def write_balls(folder):
    """The balls as scans with masks, in a folder for each class."""
    for label, sizes in BALLS.items():
        (folder / label).mkdir(parents=True)
        for number, size in enumerate(sizes):
            scan, mask = ball(*size)
            sitk.WriteImage(scan.to_sitk(), folder / label / f"{label}{number}.nii.gz")
            ctlung.save_mask(mask, scan, folder / label / f"{label}{number}_mask.nii.gz")


def write_chest(file):
    """Without noise and in steps of 10 HU, so that it is small enough to store."""
    scan = make_chest([SyntheticNodule((-70, 10, 20), 16)], spacing_mm=(5, 2.5, 2.5), noise_hu=0).scan
    sitk.WriteImage(replace(scan, hu=scan.hu.round(-1).clip(min=-1000)).to_sitk(), file)


def write_chests(stored_chest, folder):
    """A collection of the stored chest and its mirror image."""
    folder.mkdir(exist_ok=True)
    scan = ctlung.load_scan(stored_chest)
    for name, hu in {"one": scan.hu, "two": scan.hu[:, :, ::-1]}.items():
        sitk.WriteImage(replace(scan, hu=hu).to_sitk(), folder / f"{name}.nii")
    return folder


def write_models(balls):
    Path("models").mkdir()
    quick = {"folds": 2, "independent": True, "workers": 1}
    ctlung.study_iteo(balls, rounds=20, **quick).model.save("models/iteo.npz")
    search = {"bases": ["fft"], "classifiers": ["svm"], "population": 4, "generations": 2}
    ctlung.study_modular(balls, **search, **quick).model.save("models/modular_svm.npz")

    table = ctlung.feature_table(balls, "table/features.csv", sets=TABLE_SETS, workers=1).table
    neighbors = make_pipeline(StandardScaler(), KNeighborsClassifier(4))
    neighbors.fit(table[["shape_diameter_mm", "shape_sphericity", "glcm_contrast"]], table["label"])
    ctlung.learning.export_model(neighbors).save("models/knn.npz")

    Path("predicted").mkdir()
    for name in ("iteo", "modular_svm", "knn"):
        ctlung.predict(f"models/{name}.npz", balls, workers=1).to_csv(f"predicted/{name}.csv", index=False)

    shutil.copyfile(next(Path(ctlung.__file__).parent.rglob("malignancy_best.npz")), "models/default.npz")
    files = sorted(Path("models").iterdir())
    scores = {file.stem: [ctlung.predict_malignancy(*each, file) for each in all_balls()] for file in files}
    pd.DataFrame(scores).to_csv("predicted/malignancy.csv", index=False)


def write_manual(repository):
    """The Python blocks of each page, under the page's name."""
    pages = [repository / "README.md", *sorted(repository.glob("docs/*.md"))]
    blocks = {page.name: BLOCK.findall(page.read_text("utf-8")) for page in pages}
    text = "".join(f"PAGE {name}\n{''.join(found)}" for name, found in blocks.items() if found)
    Path("manual.txt").write_text(text, "utf-8")


def main(folder):
    folder.mkdir()
    os.chdir(folder)
    with tempfile.TemporaryDirectory() as balls:
        write_balls(Path(balls))
        write_models(balls)
    write_chest("chest.nii.gz")
    with tempfile.TemporaryDirectory() as chests:
        write_chests("chest.nii.gz", Path(chests))
        ctlung.analyze(chests, output="collection", min_score=MIN_SCORE, workers=1)
    write_manual(Path(ctlung.__file__).parents[1])


if __name__ == "__main__":
    main(Path(sys.argv[1]))
