"""Rebuild every shipped model from the real data, and score each out of fold.

The data is the folder that CTLUNG_DATA names; `python -m training.data` makes it. Whatever is finished is
cached under its `derived` folder, so a run that was stopped resumes.
"""

import argparse
import sys
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from ctlung.errors import InputError
from ctlung.learning.model import Model
from ctlung.learning.shipped import PACKAGE_FOLDER
from training.models import (
    appearance,
    malignancy,
    masses,
    nodule_types,
    outline,
    papers,
    rated_nodules,
    sieve,
)
from training.run import FULL, MINIATURE, NO_FOLD, Run, data_folder
from training.scores.chests import chest_scores
from training.scores.detection import detection_scores
from training.scores.lungs import lung_scores
from training.scores.malignancy import malignancy_scores, paper_scores
from training.scores.masses import mass_scores
from training.scores.outlines import outline_scores
from training.scores.pleural import pleural_scores
from training.scores.repeatability import repeatability_scores
from training.scores.tumours import tumour_scores

# In the order in which they need each other. The outliner and the detector learn within lung masks, which
# take the mass model; the types and the malignancy are learned from the outliner's outlines.
_PREPARATIONS = (
    masses.prepare,
    outline.prepare,
    nodule_types.prepare,
    sieve.prepare,
    appearance.prepare,
    rated_nodules.prepare,
)


class _Report(NamedTuple):
    title: str
    lines: Callable[[Run], Iterator[str]]


_REPORTS = (
    _Report("Lungs", lung_scores),
    _Report("Detection", detection_scores),
    _Report("Masses", mass_scores),
    _Report("Pleural nodules", pleural_scores),
    _Report("Other collections' chests", chest_scores),
    _Report("Proven cancers", tumour_scores),
    _Report("Outlines and types", outline_scores),
    _Report("Malignancy", malignancy_scores),
    _Report("Repeatability", repeatability_scores),
    _Report("The papers' models", paper_scores),
)


def final_models(run: Run) -> dict[str, Model]:
    """Every shipped model, trained on all patients, by its file's path in the package."""
    for prepare in _PREPARATIONS:
        prepare(run)
    return {
        "segmentation/models/masses.npz": masses.mass_model(run, NO_FOLD),
        "nodules/outline/models/outline_rays.npz": outline.ray_model(run, NO_FOLD),
        "nodules/outline/models/outline_voxels.npz": outline.voxel_model(run, NO_FOLD),
        "nodules/models/types.npz": nodule_types.type_model(run, NO_FOLD),
        "nodules/detection/models/sieve.npz": sieve.sieve_model(run, NO_FOLD),
        "nodules/detection/models/appearance.npz": appearance.appearance_model(run, NO_FOLD),
        "nodules/malignancy/models/malignancy_best.npz": malignancy.malignancy_model(run),
        **{
            f"nodules/malignancy/models/malignancy_{method}.npz": papers.paper_study(run, method)[0]
            for method in papers.METHODS
        },
    }


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m training", description=__doc__)
    parser.add_argument(
        "--output", type=Path, help="write the models under this folder, not into the package"
    )
    parser.add_argument("--miniature", action="store_true", help="only check that every step runs")
    parser.add_argument("--cache", type=Path, help="cache here instead of in the data folder")
    parser.add_argument("--workers", type=int, default=-1, help="processes to use; by default one a core")
    options = parser.parse_args(arguments)
    if options.miniature and options.output is None:
        parser.error("a miniature's models must not replace the shipped ones: give --output")

    # joblib replaces a worker that has grown, as ours do by loading the cubes, and warns of it.
    warnings.filterwarnings("ignore", "A worker stopped while some jobs")
    run = Run.on(data_folder(), MINIATURE if options.miniature else FULL, options.cache, options.workers)
    output = options.output or PACKAGE_FOLDER
    # The models depend on each other, so none is written until all are made.
    for path, model in final_models(run).items():
        model.save(output / path)
        print(f"Wrote {output / path}", flush=True)
    for report in _REPORTS:
        print(f"\n## {report.title}\n", *report.lines(run), sep="\n", flush=True)


if __name__ == "__main__":
    try:
        main()
    except InputError as error:
        sys.exit(f"training: {error}")
