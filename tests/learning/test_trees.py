import numpy as np
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier

from ctlung import InputError
from ctlung.learning.trees import Trees


@pytest.fixture(scope="module")
def fitted():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(400, 5))
    labels = rows[:, 0] * rows[:, 4] + rng.normal(0, 0.3, 400) > 0
    rows[rng.random(rows.shape) < 0.1] = np.nan
    return HistGradientBoostingClassifier(max_iter=20).fit(rows[:300], labels[:300]), rows


def test_equal_to_scikit_learn_also_with_empty_cells(fitted):
    model, rows = fitted
    trees = Trees.from_arrays(Trees.from_sklearn(model).to_arrays())
    np.testing.assert_allclose(trees.decision(rows), model.decision_function(rows), atol=1e-12)


@pytest.mark.parametrize("child", [0, 10**6])
def test_a_loop_or_a_wild_index_is_refused(fitted, child):
    arrays = Trees.from_sklearn(fitted[0]).to_arrays()
    arrays["children"][0, 0] = child
    with pytest.raises(InputError, match="damaged"):
        Trees.from_arrays(arrays)


def test_too_few_columns_are_refused(fitted):
    with pytest.raises(InputError, match="5 columns"):
        Trees.from_sklearn(fitted[0]).decision(fitted[1][:, :4])
