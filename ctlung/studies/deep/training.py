"""One training run of the deep study: the head, the selector and KNN, and what they are compared with."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.figure import Figure
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.manifold import TSNE
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from ctlung.deep.cache import Maps
from ctlung.inputs.cases import Cases
from ctlung.learning.adaptive_ga import AdaptiveGASelector
from ctlung.learning.export import export_model
from ctlung.report.study_figures import plot_scatter
from ctlung.studies.procedure import Fitted, Predictor, filled
from ctlung.studies.result import Outcome

if TYPE_CHECKING:
    from ctlung.deep.head import DenseHead

_NEIGHBORS = 5
_MAX_PLOTTED = 1000


def feature_names(count: int) -> list[str]:
    return [f"deep_{index:03}" for index in range(count)]


def _knn(cases: Cases) -> KNeighborsClassifier:
    return KNeighborsClassifier(min(_NEIGHBORS, len(cases.table)))


@dataclass(eq=False)
class Trainer:
    """The ``train`` of a study of feature tables, which needs no PyTorch."""

    selector: AdaptiveGASelector
    # The first fold's test rows: their labels, their features, and those that were kept.
    _shown: tuple[np.ndarray, ...] = field(default=(), init=False)

    def __call__(self, cases: Cases) -> Fitted:
        pipeline = filled(StandardScaler(), clone(self.selector), _knn(cases)).fit(cases.rows, cases.labels)
        whole = filled(StandardScaler(), _knn(cases)).fit(cases.rows, cases.labels)
        others = {"Selection": {"All features": lambda held: whole.predict_proba(held.rows)}}
        return self._fitted(pipeline, list(cases.features), lambda held: held.rows, others)

    def _fitted(
        self,
        pipeline: Pipeline,
        names: list[str],
        features_of: Callable[[Cases], np.ndarray],
        others: dict[str, Any],
    ) -> Fitted:
        selector = pipeline[-2]

        def predict(held: Cases) -> np.ndarray:
            features = features_of(held)
            if not self._shown:
                scaled = pipeline[:-2].transform(features) if len(pipeline) > 2 else features
                self._shown = held.labels, scaled, selector.transform(scaled)
            return pipeline.predict_proba(features)

        details = {"features": len(names), "features_kept": int(selector.support_.sum())}
        histories = {("Generation", "Best fitness"): selector.history_}
        return Fitted(export_model(pipeline, names), predict, others, details, histories)

    def plot_tsne(self, seed: int) -> Figure:
        """Rows that the run did not learn from, since its training rows would part however poor it was."""
        labels, *tables = self._shown
        rows = np.random.default_rng(seed).permutation(len(labels))[:_MAX_PLOTTED]
        rows = np.resize(rows, max(len(rows), 2))
        tsne = TSNE(perplexity=min(30, len(rows) / 4), init="random", max_iter=500, random_state=seed)
        panels = [
            (f"{when} selection: {table.shape[1]} features", "", "", tsne.fit_transform(table[rows]))
            for when, table in zip(("Before", "After"), tables, strict=True)
        ]
        return plot_scatter(panels, labels[rows])


@dataclass(eq=False)
class MapTrainer(Trainer):
    """The ``train`` of a study of images. A case's column ``map`` is its place in ``maps``."""

    head: "DenseHead"
    maps: Maps

    def __call__(self, cases: Cases) -> Fitted:
        head, selected, whole = self._fit(cases, attention=True)
        plain = cache(lambda: self._fit(cases, attention=False))

        def without_attention(selection: bool) -> Predictor:
            def predict(held: Cases) -> np.ndarray:
                head, selected, whole = plain()
                return (selected if selection else whole).predict_proba(head.transform(self._maps(held)))

            return predict

        def features_of(held: Cases) -> np.ndarray:
            return head.transform(self._maps(held))

        others = {
            Outcome.BASELINES: {"Logistic regression": lambda held: self._logistic(cases, held)},
            "Attention and selection": {
                "Attention, selection": lambda held: selected.predict_proba(features_of(held)),
                "Attention, no selection": lambda held: whole.predict_proba(features_of(held)),
                "No attention, selection": without_attention(selection=True),
                "No attention, no selection": without_attention(selection=False),
            },
        }
        fitted = self._fitted(selected, feature_names(whole.n_features_in_), features_of, others)
        return replace(
            fitted,
            model=replace(fitted.model, arrays=head.weights_),
            histories={("Epoch", "Training loss"): head.loss_curve_, **fitted.histories},
        )

    def _maps(self, cases: Cases) -> Maps:
        return self.maps[cases.table["map"].to_numpy()]

    def _fit(self, cases: Cases, attention: bool) -> tuple["DenseHead", Pipeline, KNeighborsClassifier]:
        head = clone(self.head).set_params(attention=attention)
        features = head.fit_transform(self._maps(cases), cases.labels)
        selected = make_pipeline(clone(self.selector), _knn(cases)).fit(features, cases.labels)
        return head, selected, _knn(cases).fit(features, cases.labels)

    def _logistic(self, training: Cases, held: Cases) -> np.ndarray:
        """On the backbone's channel means."""

        def means(cases: Cases) -> np.ndarray:
            batches = np.array_split(cases.table["map"].to_numpy(), 1 + len(cases.table) // 256)
            positions = slice(None) if self.head.flatten else slice(1)
            return np.concatenate([self.maps[rows, 0][:, positions].mean(1, np.float32) for rows in batches])

        regression = LogisticRegression(class_weight="balanced", max_iter=1000, tol=1e-3)
        fitted = make_pipeline(StandardScaler(), regression)
        # Light rows make the penalty strong, as 1,024 channels need.
        weights = np.full(len(training.table), 0.01)
        fitted.fit(means(training), training.labels, logisticregression__sample_weight=weights)
        return fitted.predict_proba(means(held))
