"""scikit-learn estimators for SNP coding, feature selection and risk prediction.

`X` is a samples x SNPs matrix of 0, 1 or 2 allele copies, with NaN or -1 for a missing call. `y`
has two classes, and the one that sorts last is the case.
"""

from collections.abc import Callable
from inspect import Parameter, Signature, signature
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import expit

from snpcore.data.study import Study
from snpcore.errors import SnpcoreError
from snpcore.prediction.fitting import fit
from snpcore.prediction.learners.bayes import Bayes
from snpcore.prediction.learners.nbc import Nbc
from snpcore.prediction.learners.published import Published
from snpcore.regression.null_model import RELATIVES
from snpcore.selection.mmpc import iter_mmpc
from snpcore.selection.snp2bin import apply_levels, snp2bin
from snpcore.utils.arrays import BoolArray, FloatArray
from snpcore.utils.docstrings import inherit_parameters
from snpcore.utils.logging import suppress_logging

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, OneToOneFeatureMixin, TransformerMixin
    from sklearn.feature_selection import SelectorMixin
    from sklearn.utils import ClassifierTags, Tags
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError as error:
    raise ImportError(
        "snpcore.sklearn needs scikit-learn 1.6 or later: install snpcore's 'sklearn' extra, "
        "or pip install scikit-learn"
    ) from error

__all__ = ["BayesClassifier", "IterMMPC", "NBCClassifier", "PublishedClassifier", "Snp2Bin"]

_TABLE_PARAMETERS = ("covariates", "strata")


def _derive_initializer(source: Callable[..., object], *fit_names: str) -> Callable[..., None]:
    """Return an `__init__` with an explicit keyword for each option, as scikit-learn requires.

    The options are the parameters of `source` that have a default, and the parameters `fit_names`
    of `fit`. Per-sample tables are excluded, since cross-validation would not split their rows.
    """
    parameters = [*signature(source).parameters.values()]
    parameters += [signature(fit).parameters[name] for name in fit_names]
    keywords = [
        parameter.replace(kind=Parameter.KEYWORD_ONLY)
        for parameter in parameters
        if parameter.default is not Parameter.empty and parameter.name not in _TABLE_PARAMETERS
    ]
    init_signature = Signature([Parameter("self", Parameter.POSITIONAL_OR_KEYWORD), *keywords])

    def initialize_estimator(self: Any, **options: Any) -> None:
        init_signature.bind(self, **options)
        for keyword in keywords:
            setattr(self, keyword.name, options.get(keyword.name, keyword.default))

    initialize_estimator.__signature__ = init_signature  # type: ignore[attr-defined]
    return initialize_estimator


class _GenotypeEstimator(BaseEstimator):
    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.target_tags.required = True
        tags.classifier_tags = ClassifierTags(multi_class=False)
        return tags

    def _build_study(self, X: ArrayLike, y: ArrayLike) -> Study:
        matrix, labels = validate_data(self, X, y, ensure_all_finite="allow-nan")
        check_classification_targets(labels)
        classes, status = np.unique(labels, return_inverse=True)
        if len(classes) != 2:
            actual = "1 class" if len(classes) == 1 else f"{len(classes)} classes"
            raise SnpcoreError(f"Only binary classification is supported. y has {actual}")
        self.classes_ = classes
        return Study.from_arrays(matrix, status, snps=getattr(self, "feature_names_in_", None))

    def _validate_matrix(self, X: ArrayLike) -> NDArray[Any]:
        check_is_fitted(self)
        return np.asarray(validate_data(self, X, reset=False, ensure_all_finite="allow-nan"))


@inherit_parameters(snp2bin)
class Snp2Bin(OneToOneFeatureMixin, TransformerMixin, _GenotypeEstimator):
    """Transformer that binarizes genotypes, as `snpcore.snp2bin` does.

    Each SNP is coded 1 for the genotypes enriched in cases and 0 for the others. It uses `y`, so
    keep it inside a pipeline during cross-validation.

    Attributes
    ----------
    chi2_ : ndarray of shape (n_snps,)
        Chi-square statistic of each SNP's split.
    levels_ : ndarray of shape (n_snps, 2)
        Bit masks of the genotype states that are coded 0 and 1.
    classes_ : ndarray of shape (2,)
        Labels of the controls and the cases.

    Examples
    --------
    >>> import snpcore
    >>> study = snpcore.simulate(100, 100, 50, causal=2, heritability=0.8)
    >>> X, y = study.to_numpy(), study.status
    >>> snpcore.sklearn.Snp2Bin().fit_transform(X, y).shape
    (200, 50)
    """

    __init__ = _derive_initializer(snp2bin)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Choose the binary coding of each SNP.

        Parameters
        ----------
        X : array_like of shape (n_samples, n_snps)
            Genotypes as 0, 1 or 2 allele copies, with NaN or -1 for a missing call.
        y : array_like of shape (n_samples,)
            Labels of two classes. The class that sorts last is the case.

        Returns
        -------
        self
            The fitted estimator.
        """
        coding = snp2bin(self._build_study(X, y), **self.get_params())
        self.chi2_, self.levels_ = coding.chi2, coding.levels
        return self

    def transform(self, X: ArrayLike) -> NDArray[np.float32]:
        """Apply the fitted coding.

        Parameters
        ----------
        X : array_like of shape (n_samples, n_snps)
            Genotypes as 0, 1 or 2 allele copies, with NaN or -1 for a missing call.

        Returns
        -------
        ndarray of shape (n_samples, n_snps)
            0 or 1, or NaN for a call at neither level, such as an ignored missing call.
        """
        calls = Study.from_arrays(self._validate_matrix(X)).to_numpy(threads=self.threads)
        return np.array([0, 1, np.nan], np.float32)[apply_levels(self.levels_, calls)]


@inherit_parameters(iter_mmpc)
class IterMMPC(SelectorMixin, _GenotypeEstimator):
    """Feature selector that keeps the SNPs selected by `snpcore.iter_mmpc`.

    It accepts genotypes or the output of `Snp2Bin`. It uses `y`, so keep it inside a pipeline
    during cross-validation.

    Attributes
    ----------
    snps_ : DataFrame
        Result of `snpcore.iter_mmpc`, whose index holds the selected column indices.
    classes_ : ndarray of shape (2,)
        Labels of the controls and the cases.

    Examples
    --------
    >>> import snpcore
    >>> study = snpcore.simulate(100, 100, 50, causal=2, heritability=0.8)
    >>> X, y = study.to_numpy(), study.status
    >>> snpcore.sklearn.IterMMPC(alpha=0.01).fit(X, y).get_support().shape
    (50,)
    """

    __init__ = _derive_initializer(iter_mmpc)

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Select SNPs by conditional independence tests.

        Parameters
        ----------
        X : array_like of shape (n_samples, n_snps)
            Genotypes as 0, 1 or 2 allele copies, with NaN or -1 for a missing call.
        y : array_like of shape (n_samples,)
            Labels of two classes. The class that sorts last is the case.

        Returns
        -------
        self
            The fitted estimator.
        """
        self.snps_ = iter_mmpc(self._build_study(X, y), **self.get_params())
        return self

    def _get_support_mask(self) -> BoolArray:
        check_is_fitted(self)
        return np.isin(np.arange(self.n_features_in_), self.snps_.index)


class _Classifier(ClassifierMixin, _GenotypeEstimator):
    """Base class of the estimators that wrap `snpcore.fit` with `method=_method`."""

    _method: ClassVar[str]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = RELATIVES) -> Self:
        """Train the model.

        Parameters
        ----------
        X : array_like of shape (n_samples, n_snps)
            Genotypes as 0, 1 or 2 allele copies, with NaN or -1 for a missing call.
        y : array_like of shape (n_samples,)
            Labels of two classes. The class that sorts last is the case.
        groups : "relatives", array_like or None
            Label of each sample. Samples with the same label share an inner fold. "relatives"
            groups duplicates and first-degree relatives.

            None groups no samples.

        Returns
        -------
        self
            The fitted estimator.
        """
        study = self._build_study(X, y)
        # scikit-learn aligns rows by their order and ignores a pandas index.
        groups = groups if groups is None or isinstance(groups, str) else np.asarray(groups)
        with suppress_logging():
            self.model_ = fit(study, self._method, groups=groups, **self.get_params())
        return self

    def decision_function(self, X: ArrayLike) -> FloatArray:
        """Compute the log-odds of being a case.

        Parameters
        ----------
        X : array_like of shape (n_samples, n_snps)
            Genotypes as 0, 1 or 2 allele copies, with NaN or -1 for a missing call.

        Returns
        -------
        ndarray of shape (n_samples,)
            Log-odds of `classes_[1]`.
        """
        study = Study.from_arrays(self._validate_matrix(X))
        return self.model_.score_held_out(study, np.empty((study.n_samples, 0)), self.threads)

    def predict_proba(self, X: ArrayLike) -> FloatArray:
        """Compute the probability of each class.

        Parameters
        ----------
        X : array_like of shape (n_samples, n_snps)
            Genotypes as 0, 1 or 2 allele copies, with NaN or -1 for a missing call.

        Returns
        -------
        ndarray of shape (n_samples, 2)
            Probabilities in the order of `classes_`.
        """
        log_odds = self.decision_function(X)
        return expit(np.column_stack([-log_odds, log_odds]))

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Predict the class at a probability threshold of 0.5, as scikit-learn requires.

        Parameters
        ----------
        X : array_like of shape (n_samples, n_snps)
            Genotypes as 0, 1 or 2 allele copies, with NaN or -1 for a missing call.

        Returns
        -------
        ndarray of shape (n_samples,)
            Labels from `classes_`.
        """
        class_indices = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[class_indices])


@inherit_parameters(Nbc, fit)
class NBCClassifier(_Classifier):
    """Naive Bayes classifier on selected SNPs, as `snpcore.fit(method="nbc")`.

    It runs Snp2Bin, IterMMPC and OptNBC, with early stopping and calibration on inner folds.

    Attributes
    ----------
    model_ : Model
        The fitted `snpcore.Model`.
    classes_ : ndarray of shape (2,)
        Labels of the controls and the cases.

    Examples
    --------
    >>> import snpcore
    >>> study = snpcore.simulate(100, 100, 50, causal=2, heritability=0.8)
    >>> X, y = study.to_numpy(), study.status
    >>> snpcore.sklearn.NBCClassifier().fit(X, y).predict_proba(X).shape
    (200, 2)
    """

    _method = "nbc"
    __init__ = _derive_initializer(Nbc, "seed", "threads")


@inherit_parameters(Published, fit)
class PublishedClassifier(_Classifier):
    """Classifier of Liu et al. (2021), as `snpcore.fit(method="published")`.

    It overfits noise and is not calibrated, so do not use it to estimate risk. `score` is both a
    parameter and scikit-learn's method: `get_params` returns the parameter.

    Attributes
    ----------
    model_ : Model
        The fitted `snpcore.Model`.
    classes_ : ndarray of shape (2,)
        Labels of the controls and the cases.

    Examples
    --------
    >>> import snpcore
    >>> study = snpcore.simulate(100, 100, 50, causal=2, heritability=0.8)
    >>> X, y = study.to_numpy(), study.status
    >>> snpcore.sklearn.PublishedClassifier().fit(X, y).predict_proba(X).shape
    (200, 2)
    """

    _method = "published"
    __init__ = _derive_initializer(Published, "seed", "threads")

    @property
    def score(self) -> Callable[..., float]:
        """The `score` method of scikit-learn. Assignment sets the parameter of that name."""
        method: Callable[..., float] = super().score
        return method

    @score.setter
    def score(self, option: str) -> None:
        self.__dict__["score"] = option

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the estimator's parameters, with `score` as the parameter and not the method.

        Parameters
        ----------
        deep : bool
            Include the parameters of nested estimators.

        Returns
        -------
        dict
            Parameter values by name.
        """
        return {**super().get_params(deep), "score": self.__dict__["score"]}


@inherit_parameters(fit)
class BayesClassifier(_Classifier):
    """Bayesian polygenic classifier, as `snpcore.fit(method="bayes")`.

    It is a probit regression on all SNPs, averaged over their inclusion and their genetic models.

    Attributes
    ----------
    model_ : Model
        The fitted `snpcore.Model`.
    classes_ : ndarray of shape (2,)
        Labels of the controls and the cases.

    Examples
    --------
    >>> import snpcore
    >>> study = snpcore.simulate(100, 100, 50, causal=2, heritability=0.8)
    >>> X, y = study.to_numpy(), study.status
    >>> snpcore.sklearn.BayesClassifier().fit(X, y).predict_proba(X).shape
    (200, 2)
    """

    _method = "bayes"
    __init__ = _derive_initializer(Bayes, "seed", "threads")
