"""The optimisers, estimators, scores, model files and studies."""

import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import differential_evolution
from sklearn import metrics
from sklearn.datasets import make_classification
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_selection import SequentialFeatureSelector
from sklearn.neural_network import MLPClassifier

import ctlung
from benchmarks.optimisers import sphere
from benchmarks.timing import Row, measure
from ctlung import learning
from ctlung.evaluation import classification_scores, grouped_folds, roc_curve
from ctlung.inputs.options import MarkOptions
from ctlung.inputs.search import find_images
from ctlung.learning.base import Examples
from ctlung.learning.networks.iteo_mlp import sigmoid_error
from ctlung.learning.networks.wiring import Layout
from ctlung.optimize import genetic_algorithm, iteo, teo
from ctlung.studies.rows.pictures import contents_of, look_at
from training.models.papers import write_crop_labels
from training.run import data_folder

DE = "SciPy differential evolution, vectorised"


def evolve(cost, variables: int, rounds: int) -> None:
    start = np.random.default_rng(0).uniform(-3, 3, (50, variables))
    options = {"tol": 0, "polish": False, "vectorized": True, "updating": "deferred", "seed": 0}
    differential_evolution(cost, [(-3, 3)] * variables, maxiter=rounds, init=start, **options)


def optimisers() -> Iterator[Row]:
    for minimise in (iteo, teo, genetic_algorithm):
        for variables in (30, 1000):
            ours = partial(minimise, sphere, [(-3, 3)] * variables, maxiter=100, vectorized=True, seed=0)
            job = f"`{minimise.__name__}`, sphere in {variables} variables, 5,000 evaluations"
            yield measure(job, ours, DE, partial(evolve, sphere, variables, 100), repeats=3)
    X, y = make_classification(500, 19, random_state=0)
    layout = Layout(19, (10,), 1)
    error = sigmoid_error(layout, Examples(X, y, np.ones(500), 2))
    yield measure(
        "`ITEOMLPClassifier`, 19-10-1 on 500 rows, 25,000 evaluations",
        partial(learning.ITEOMLPClassifier(random_state=0).fit, X, y),
        f"{DE}, on our objective",
        partial(evolve, error, layout.size, 500),
    )


def estimators() -> Iterator[Row]:
    for count in (500, 5000):
        X, y = make_classification(count, 19, n_informative=8, random_state=0)
        forward = SequentialFeatureSelector(LinearDiscriminantAnalysis(), scoring="matthews_corrcoef")
        yield measure(
            f"`ITEOSelector`, 19 features, {count} rows",
            partial(learning.ITEOSelector(random_state=0).fit, X, y),
            "scikit-learn forward selection",
            partial(forward.fit, X, y),
            repeats=1,
        )
        ours = learning.NetworkClassifier(max_epochs=200, patience=200, random_state=0)
        theirs = MLPClassifier(
            (20,),
            "tanh",
            solver="sgd",
            batch_size=count * 4 // 5,
            max_iter=200,
            early_stopping=True,
            validation_fraction=0.2,
            n_iter_no_change=200,
        )
        job = f"`NetworkClassifier`, 200 epochs, {count} rows"
        yield measure(job, partial(ours.fit, X, y), "MLPClassifier", partial(theirs.fit, X, y), repeats=3)
        search = learning.GeneticSVMClassifier(population=4, generations=2, random_state=0)
        yield measure(f"`GeneticSVMClassifier`, 4 by 2, {count} rows", partial(search.fit, X, y), repeats=1)
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "model.npz")
            yield measure(
                f"`export_model`, save, `load_model` and predict, {count} rows",
                lambda X=X, file=file, ours=ours: (
                    learning.export_model(ours).save(file),
                    learning.load_model(file).predict(X),
                ),
            )


def scores() -> Iterator[Row]:
    rng = np.random.default_rng(0)
    for count in (500, 15_000):
        labels, chances, groups = rng.integers(2, size=count), rng.random(count), np.arange(count) // 5
        yield measure(
            f"`roc_curve` with its hull, {count} rows",
            partial(roc_curve, labels, chances),
            "scikit-learn's AUC alone",
            partial(metrics.roc_auc_score, labels, chances),
        )
        job = f"`classification_scores`, 1,000 resamples, {count} rows"
        yield measure(job, partial(classification_scores, labels, chances, groups), repeats=2)
        yield measure(f"`grouped_folds`, {count} rows", partial(grouped_folds, labels, groups), repeats=2)


def studies() -> Iterator[Row]:
    crops = data_folder() / "crops"
    with tempfile.TemporaryDirectory() as scratch:
        labels = write_crop_labels(pd.read_csv(crops / "crops.csv"), Path(scratch, "labels.csv"))
        table = ctlung.feature_table(crops, sets="fft").table.drop(columns="label").merge(pd.read_csv(labels))
        table = (
            table.query("label != 'indeterminate'").drop_duplicates("patient_id").sample(80, random_state=0)
        )
        search = learning.GeneticNetworkClassifier(activation="linear_tanh", random_state=0)
        job = "`GeneticNetworkClassifier` at the paper's settings, FFT of 80 crops"
        yield measure(job, partial(search.fit, table.filter(like="fft_"), table["label"]), repeats=1)

        def command(job: str, *arguments: object) -> Row:
            words = [sys.executable, "-m", "ctlung", *map(str, arguments)]
            return measure(job, partial(subprocess.run, words, check=True, capture_output=True), repeats=1)

        for method in ("iteo", "modular"):
            yield command(
                f"`ctlung study {method}`, 475 crops",
                "study",
                method,
                crops,
                "--labels",
                labels,
                "-o",
                Path(scratch, method),
            )
        model = Path(scratch, "iteo", "model.npz")
        one = next((crops / "image").iterdir())
        yield command(
            "`ctlung predict`, 1 crop",
            "predict",
            model,
            one,
            "--masks",
            crops / "mask" / one.name,
            "-o",
            Path(scratch, "one.csv"),
        )
        yield command("`ctlung predict`, 712 crops", "predict", model, crops, "-o", Path(scratch, "all.csv"))


def copies() -> Iterator[Row]:
    found = find_images(data_folder() / "histology", MarkOptions())
    job = f"Reading {len(found.images):,} pictures and finding their copies"
    yield measure(job, lambda: contents_of([look_at(found)]), repeats=2)


def rows() -> Iterator[Row]:
    with warnings.catch_warnings(action="ignore"):
        for part in (optimisers, estimators, scores, studies, copies):
            yield from part()
