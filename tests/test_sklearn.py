import pickle
import subprocess
import sys
from inspect import signature

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import snpcore
from snpcore.prediction.learners import nbc, published
from snpcore.sklearn import BayesClassifier, IterMMPC, NBCClassifier, PublishedClassifier, Snp2Bin

CLASSIFIERS = {"nbc": NBCClassifier, "published": PublishedClassifier, "bayes": BayesClassifier}


@pytest.fixture(scope="module")
def study():
    return snpcore.simulate(200, 200, 300, causal=3, heritability=0.6, missing=0.02)


def get_expected_failures(estimator):
    failures = {"check_fit2d_1feature": "its 3 cases cannot fill the learner's 4 folds"}
    return failures if isinstance(estimator, BayesClassifier) else {}


@pytest.mark.filterwarnings("ignore:No features were selected")
@parametrize_with_checks(
    [Snp2Bin(), IterMMPC(), NBCClassifier(inner_folds=2), PublishedClassifier(), BayesClassifier()],
    expected_failed_checks=get_expected_failures,
)
def test_estimators_pass_scikit_learn_checks(estimator, check, monkeypatch):
    """The checks generate arbitrary floats, so `from_arrays` is patched to bin them to calls."""
    original_from_arrays = snpcore.Study.from_arrays

    def from_floats(matrix, *args, **kwargs):
        calls = np.where(np.isnan(matrix), -1, np.digitize(matrix, [-0.4, 0.4]))
        return original_from_arrays(calls, *args, **kwargs)

    monkeypatch.setattr(snpcore.Study, "from_arrays", from_floats)
    check(estimator)


@pytest.mark.parametrize("method", CLASSIFIERS)
def test_classifier_matches_fit_with_same_method(method, study):
    calls, labels = study.to_numpy(), np.where(study.status, "sick", "healthy")
    fitted_classifier = pickle.loads(pickle.dumps(CLASSIFIERS[method]().fit(calls, labels)))
    array_study = snpcore.Study.from_arrays(calls, study.status)
    expected = snpcore.fit(array_study, method).predict(array_study)["probability"]
    np.testing.assert_allclose(fitted_classifier.predict_proba(calls)[:, 1], expected)
    expected_labels = np.where(expected > 0.5, "sick", "healthy")
    assert fitted_classifier.predict(calls).tolist() == expected_labels.tolist()


@pytest.mark.parametrize(
    ("estimator", "function"),
    [
        (Snp2Bin, snpcore.snp2bin),
        (IterMMPC, snpcore.iter_mmpc),
        (NBCClassifier, nbc.Nbc),
        (PublishedClassifier, published.Published),
    ],
)
def test_estimator_defaults_match_function_defaults(estimator, function):
    parameters = signature(function).parameters
    for name, default in estimator().get_params().items():
        assert name in ("seed", "threads") or default == parameters[name].default


def test_transformers_match_functions(study):
    calls = pd.DataFrame(study.to_numpy(), columns=study.snps["id"])
    codes = Snp2Bin().fit_transform(calls, study.status)
    assert np.array_equal(np.nan_to_num(codes, nan=-1), snpcore.snp2bin(study).to_numpy())
    selected_ids = IterMMPC().fit(calls, study.status).get_feature_names_out()
    assert sorted(selected_ids) == sorted(snpcore.iter_mmpc(study)["id"])


def test_pipeline_supports_grid_search(study):
    pipeline = make_pipeline(Snp2Bin(missing="state"), IterMMPC(), LogisticRegression())
    grid_search = GridSearchCV(pipeline, {"itermmpc__alpha": [0.001, 0.1]}, scoring="roc_auc", cv=3)
    scores = grid_search.fit(study.to_numpy(), study.status).cv_results_["mean_test_score"]
    assert scores[0] != scores[1]
    assert scores.max() > 0.7


def test_n_jobs_does_not_affect_scores(study):
    arguments = NBCClassifier(inner_folds=3), study.to_numpy(), study.status
    serial_aucs, parallel_aucs = (
        cross_val_score(*arguments, cv=3, scoring="roc_auc", n_jobs=n) for n in (1, 2)
    )
    assert serial_aucs.tolist() == parallel_aucs.tolist()
    assert serial_aucs.mean() > 0.7


def test_dosages_are_rejected():
    with pytest.raises(snpcore.SnpcoreError, match="0, 1"):
        Snp2Bin().fit([[0.5], [1]], [0, 1])


def test_help_and_star_import_work_without_scikit_learn():
    script = "import sys; sys.modules['sklearn'] = None; from snpcore import *; help('snpcore')"
    assert "scan_pairs" in subprocess.check_output([sys.executable, "-c", script], text=True)
