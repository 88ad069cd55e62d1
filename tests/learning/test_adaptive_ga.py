from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.feature_selection import f_classif
from sklearn.model_selection import GroupKFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from ctlung import InputError
from ctlung.learning.selection.adaptive_ga import AdaptiveGASelector
from ctlung.learning.selection.mrmr import MRMRSelector, mrmr_scores

WINE = load_wine(return_X_y=True)


@parametrize_with_checks(
    [MRMRSelector(), AdaptiveGASelector(generations=3), AdaptiveGASelector("published", generations=3)]
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_mrmr_equals_the_formula_worked_one_feature_at_a_time():
    X, y = WINE
    relevance, correlation = f_classif(X, y)[0], np.abs(np.corrcoef(X.T))
    expected = {}
    while len(expected) < X.shape[1]:
        picked = list(expected)
        values = {
            feature: relevance[feature] / (correlation[feature, picked].mean() if picked else 1)
            for feature in range(X.shape[1])
            if feature not in picked
        }
        best = max(values, key=values.get)
        expected[best] = values[best]
    selector = MRMRSelector(4).fit(X, y)
    assert selector.order_.tolist() == list(expected)
    assert selector.scores_[selector.order_] == pytest.approx(list(expected.values()))
    assert set(selector.get_support(indices=True)) == set(list(expected)[:4])


def test_scores_ignore_units_and_the_order_of_classes():
    X, y = WINE
    renamed = np.array(["c", "a", "b"])[y]
    assert mrmr_scores(X * np.logspace(-6, 6, 13) + 5, renamed) == pytest.approx(mrmr_scores(X, y), rel=1e-6)


def test_published_fitness_is_the_mean_score_and_the_share_dropped():
    selector = AdaptiveGASelector("published", alpha=0.9, random_state=0).fit(*WINE)
    selected, scores = selector.support_, selector.scores_ / selector.scores_.max()
    assert selector.history_[-1] == pytest.approx(0.9 * scores[selected].mean() + 0.1 * (1 - selected.mean()))
    assert len(selector.history_) == 51


def test_subset_search_reaches_the_exhaustive_optimum():
    X, y = load_breast_cancer(return_X_y=True)
    X = X[:, :8]
    residuals = X - np.array([X[y == label].mean(axis=0) for label in (0, 1)])[y]
    gap = (X[y == 0].mean(axis=0) - X[y == 1].mean(axis=0)) / residuals.std(axis=0)

    def separation(selected):
        selected = list(selected)
        return (
            gap[selected]
            @ gap[selected]
            / ((residuals / residuals.std(axis=0))[:, selected] @ gap[selected]).std()
        )

    best = max(
        (selected for size in range(1, 9) for selected in combinations(range(8), size)), key=separation
    )
    found = AdaptiveGASelector(alpha=1, max_mutation=0.2, random_state=0).fit(X, y)
    assert tuple(found.get_support(indices=True)) == best


def test_copies_of_a_strong_feature_do_not_crowd_out_the_one_that_a_hard_pair_needs():
    rng, y = np.random.default_rng(0), np.arange(600) % 3
    easy = 6 * (y == 0) + rng.normal(size=600)
    X = np.column_stack([*(easy + rng.normal(0, 0.1, (10, 600))), 3 * (y == 1) + rng.normal(size=600)])
    assert AdaptiveGASelector(max_features=2, random_state=0).fit(X, y).support_[-1]


@pytest.mark.parametrize("fitness", ["subset", "published"])
def test_constant_and_perfect_features_are_handled(fitness):
    y = np.arange(60) % 2
    X = np.column_stack([np.full(60, 0.1), y, np.random.default_rng(0).normal(size=(60, 3))])
    support = AdaptiveGASelector(fitness, random_state=0).fit(X, y).support_
    assert support[1] and not support[0]


@pytest.mark.parametrize(("max_features", "count"), [(0.25, 7), (3, 3), (3.0, 3), (0.001, 1)])
def test_no_more_than_max_features_are_kept(max_features, count):
    X, y = load_breast_cancer(return_X_y=True)
    assert (
        1 <= AdaptiveGASelector(max_features=max_features, random_state=0).fit(X, y).support_.sum() <= count
    )


def test_it_selects_by_name_and_serves_knn_in_grouped_folds():
    X, y = load_wine(return_X_y=True, as_frame=True)
    pipeline = make_pipeline(StandardScaler(), AdaptiveGASelector(random_state=0), KNeighborsClassifier())
    assert cross_val_score(pipeline, X, y, groups=np.arange(len(y)) % 30, cv=GroupKFold()).mean() > 0.92
    selected = AdaptiveGASelector(random_state=0).set_output(transform="pandas").fit_transform(X, y)
    pd.testing.assert_frame_equal(selected, X[selected.columns])


@pytest.mark.parametrize(
    "setting",
    [{"fitness": "knn"}, {"alpha": 2}, {"max_features": 0}, {"max_features": 2.5}, {"generations": -1}],
)
def test_a_wrong_setting_is_named(setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        AdaptiveGASelector(**setting).fit(*WINE)
