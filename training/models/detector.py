"""All the image models of one fold, as a detector."""

from ctlung.learning.shipped import Predictor
from ctlung.nodules.detection.detector import Detector
from training.models.appearance import appearance_model
from training.models.masses import mass_model
from training.models.nodule_types import type_model
from training.models.outline import outliner
from training.models.sieve import sieve_model
from training.run import Run


def detector(run: Run, held_out: int) -> Detector:
    """One that has seen nothing of the fold ``held_out``."""
    return Detector(
        sieve=Predictor(sieve_model(run, held_out)),
        appearance=Predictor(appearance_model(run, held_out)),
        masses=Predictor(mass_model(run, held_out)),
        types=Predictor(type_model(run, held_out)),
        outliner=outliner(run, held_out),
    )
