"""The detector's first stage."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cache

import numpy as np
from scipy.special import expit

from ctlung.imaging.blobs import Blobs
from ctlung.learning.model import Model
from ctlung.learning.steps import Softmax
from ctlung.nodules.detection.sieve import sieve_features
from training.cache import cached
from training.chests import training_chests, training_scans
from training.datasets import AGREEING_READERS, WholeScan, cubes, marked_scans
from training.models.candidates import PLAIN, View, cube_views, scan_views
from training.models.labels import NEGATIVE, POSITIVE
from training.networks import Perceptron, Samples
from training.run import Run, random_for
from training.tumours import training_tumours

_NETWORK = Perceptron((64, 32), epochs=20, penalty=0.01)
# Low enough to pass nearly every nodule.
_THRESHOLD = float(expit(-2.5))
_COPIES = (PLAIN, 1)
# The fraction of the negatives that is used, for each mm² of sigma: large blobs are rare, and look most like
# nodules.
_NEGATIVE_FRACTION_PER_MM2 = 0.1
# A nodule that the readers agree on is used this many times, each a little off its place.
_AGREED_REPEATS, _JITTER_SIGMAS = 3, 0.15


def prepare(run: Run) -> None:
    run.map(_cube_samples, _COPIES)
    run.map(_scan_samples, training_scans(run))
    run.map(sieve_model, run.folds_and_final)


@cache
@cached
def sieve_model(run: Run, held_out: int) -> Model:
    parts = [_cube_samples(run, copy) for copy in _COPIES]
    parts += [_scan_samples(run, whole) for whole in training_scans(run)]
    samples = Samples.joined(parts).without(held_out)
    return Model(
        samples.rows.columns,
        ("normal", "nodule"),
        (*_NETWORK.fit(run, samples), Softmax()),
        threshold=_THRESHOLD,
        trained_on=candidates_source(run, held_out),
    )


def candidates_source(run: Run, held_out: int) -> str:
    """What both stages learn from, in words."""
    cube_count, scan_count, tumour_count, chest_count = (
        sum(each.fold != held_out for each in part)
        for part in (cubes(run), marked_scans(run), training_tumours(run), training_chests(run))
    )
    return (
        f"{cube_count:,} cubes and {scan_count} whole scans from LIDC-IDRI, labelled by LUNA16's rules; "
        f"{tumour_count} tumours from NSCLC-Radiogenomics; "
        f"and {chest_count} openly licensed chests, model-labelled"
    )


@cached
def _cube_samples(run: Run, copy: int) -> Samples:
    return _samples(cube_views(run, copy), random_for("sieve", copy))


@cached
def _scan_samples(run: Run, whole: WholeScan) -> Samples:
    return _samples(scan_views(run, whole, _COPIES), random_for("sieve", str(whole)))


def _samples(views: Iterable[View], rng: np.random.Generator) -> Samples:
    parts = []
    for view in views:
        repeats = _AGREED_REPEATS if view.readings >= AGREEING_READERS else 1
        positives = view.blobs[np.repeat(np.flatnonzero(view.labels == POSITIVE), repeats)]
        jitter_mm = rng.normal(0, _JITTER_SIGMAS, (len(positives), 3)) * positives.sigma_mm[:, None]
        positives = replace(positives, position_zyx_mm=positives.position_zyx_mm + jitter_mm)
        is_drawn = rng.random(len(view.blobs)) < _NEGATIVE_FRACTION_PER_MM2 * view.blobs.sigma_mm**2
        blobs = Blobs.joined([positives, view.blobs[is_drawn & (view.labels == NEGATIVE)]])
        if len(blobs):
            is_nodule = np.arange(len(blobs)) < len(positives)
            parts.append(Samples.of(sieve_features(view.volume, blobs), is_nodule, view.fold))
    return Samples.joined(parts)
