"""The risk model that every learner produces: a table of log-odds weights per genotype."""

from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import expit, logit

from snpcore.data.harmonization import MatchError, SnpMatch, match_snps
from snpcore.data.study import Study
from snpcore.data.variants import VARIANT_COLUMNS
from snpcore.errors import SnpcoreError, format_examples
from snpcore.io.column_types import read_covariates
from snpcore.io.read import read
from snpcore.io.text_files import PathLike
from snpcore.prediction.scoring import WEIGHT_COLUMNS, Expert
from snpcore.prediction.serialization import read_model_file, write_model_file
from snpcore.regression.design_matrix import CovariateTerm, build_design_matrix
from snpcore.utils.arguments import check_argument_types, check_range
from snpcore.utils.arrays import BoolArray, FloatArray, IntArray, TableLike
from snpcore.utils.formatting import DisplayMixin
from snpcore.utils.logging import log

#: The `indices`, `is_swapped` and `usable_states` of a `SnpMatch`.
_MatchArrays: TypeAlias = tuple[IntArray, BoolArray, BoolArray]

#: Key of `Model.details` that lists the covariates whose rare levels the model omits.
RARE_LEVELS_KEY = "covariates_with_rare_levels"

#: A sample with a lower call rate at the matched SNPs gets no predicted status (`call`).
_MIN_CALL_RATE = 0.25
_UNNAMED_ALLELES_HINT = (
    ". A numeric matrix must specify which allele it counts: name its columns as in rs1_A, or "
    "pass the alleles to Study.from_arrays in `snps`"
)


def is_in_band(log_odds: FloatArray, band: tuple[float, float]) -> BoolArray:
    """Return whether each probability, given as `log_odds`, is strictly inside `band`."""
    low, high = logit(band)
    return np.asarray((low < log_odds) & (log_odds < high))


@dataclass(frozen=True, eq=False, repr=False)
class Model(DisplayMixin):
    """A fitted risk model: a polygenic score with a log-odds weight for each genotype.

    `fit` and `load_model` return it. It holds no individual-level data.

    Attributes
    ----------
    method : str
        Name of the learner that fitted the model.
    experts : tuple of Expert
        The weight table. A "published" model has two: the main classifier, then the one that its
        remedy uses.
    case_share : float
        Fraction of cases among the training samples, which is the prior of `probability`.
    threshold : float
        Probability above which a sample is predicted to be a case.
    n_training : int
        Number of training samples.
    covariates : tuple
        One entry per covariate term, with its `column`, `level`, training `mean` and `coefficient`.
    remedy_band : tuple of float or None
        Open interval of the first expert's probability within which the second expert's is used.
        None if there is one expert.
    details : dict
        Diagnostics of the learner, as JSON values. The key "note" holds a warning for the user.

    Examples
    --------
    >>> import snpcore
    >>> study = snpcore.simulate(200, 200, 100, causal=3, heritability=0.6)
    >>> model = snpcore.fit(study, groups=None)
    >>> model.method, model.n_training, model.case_share
    ('nbc', 400, 0.5)
    """

    method: str
    experts: tuple[Expert, ...]
    case_share: float
    threshold: float
    n_training: int
    covariates: tuple[CovariateTerm, ...] = ()
    remedy_band: tuple[float, float] | None = None
    details: dict[str, Any] = field(default_factory=dict)

    @property
    def snps(self) -> pd.DataFrame:
        """One row per SNP of the main expert: identity, weights and genotype frequencies."""
        return self.experts[0].snps

    @property
    def intercept(self) -> float:
        """Intercept of the main expert, in log-odds."""
        return self.experts[0].intercept

    @property
    def all_snps(self) -> pd.DataFrame:
        """Identity columns of the SNPs of all experts, concatenated in order."""
        return pd.concat([x.snps[VARIANT_COLUMNS] for x in self.experts], ignore_index=True)

    def heaviest(self, n: int = 10) -> pd.DataFrame:
        """Return the SNPs that contribute most to the variance of the score.

        Parameters
        ----------
        n : int
            Number of SNPs.

        Returns
        -------
        DataFrame
            The top `n` rows of `snps`, with the extra column `share`: the SNP's fraction of the sum
            of the per-SNP score variances.

        Examples
        --------
        >>> import snpcore
        >>> study = snpcore.simulate(200, 200, 100, causal=3, heritability=0.6)
        >>> model = snpcore.fit(study, groups=None)
        >>> len(model.heaviest(2))
        2
        """
        variances = self.experts[0].variances
        table = self.snps.assign(share=variances / (variances.sum() or 1))
        return table.iloc[np.argsort(-variances, kind="stable")[:n]]

    @check_argument_types
    def match(self, study: Study) -> pd.DataFrame:
        """Match the model's SNPs to those of a study, and report the outcome for each.

        Allele harmonization matches a SNP by ID, by position or by both, and resolves swapped
        alleles and strand flips.

        Parameters
        ----------
        study : Study
            Genotypes of the samples to score.

        Returns
        -------
        DataFrame
            One row per row of `all_snps`, with its identity columns and:

            - `used`: whether the SNP contributes to the score.
            - `fate`: the outcome, such as "same", "swapped", "flipped" or "absent".
            - `matched_by`: the key on which the SNP was matched.
            - `one_allele`: whether only one allele was known in `study`.
            - `cohort_` columns: the identity of the matched SNP in `study`.

        Examples
        --------
        >>> import snpcore
        >>> study = snpcore.simulate(200, 200, 100, causal=3, heritability=0.6)
        >>> model = snpcore.fit(study, groups=None)
        >>> set(model.match(study)["fate"])
        {'same'}
        """
        return match_snps(self.all_snps, study, strict=False).table

    def predict(
        self,
        study: Study | PathLike,
        *,
        covariates: TableLike = None,
        snps_only: bool = False,
        prevalence: float | None = None,
        min_coverage: float = 0.75,
        threads: int | None = None,
    ) -> pd.DataFrame:
        """Compute each sample's polygenic score and probability of being a case.

        SNPs are matched as in `match`. A sample's score does not depend on the other samples.

        Parameters
        ----------
        study : Study or path
            Genotypes of the samples to score. From a file, only the model's SNPs are decoded.
        covariates : path, DataFrame or array_like, optional
            Table of covariates by sample. Required if the model was trained with covariates, unless
            only the SNPs are scored.
        snps_only : bool
            Score the SNPs alone, without the model's covariates.
        prevalence : float, optional
            Disease prevalence, which converts the probability to an absolute risk. The predicted
            status does not depend on it. Default: the case fraction in training.
        min_coverage : float
            Minimum fraction of the model's score variance that the matched SNPs must account for. A
            study below it is rejected.
        threads : int, optional
            Number of threads. Results do not depend on it. Default: all available.

        Returns
        -------
        DataFrame
            One row per sample, in the order of `study`:

            - `fid`, `iid`: the sample's IDs.
            - `probability`: the probability of being a case.
            - `call`: the predicted status, 1 for a case and 0 for a control. Missing if the sample
            has calls at under 25% of the matched SNPs.
            - `snps_used`: the number of the model's SNPs at which the sample has a call.
            - `log_odds`: the logit of `probability`.

        Examples
        --------
        >>> import snpcore
        >>> study = snpcore.simulate(200, 200, 100, causal=3, heritability=0.6)
        >>> model = snpcore.fit(study, groups=None)
        >>> list(model.predict(study).columns)
        ['fid', 'iid', 'probability', 'call', 'snps_used', 'log_odds']
        """
        check_range("min_coverage", min_coverage, 0, 1)
        if prevalence is not None:
            check_range("prevalence", prevalence, 1e-12, 1 - 1e-12)
        if not isinstance(study, Study):
            study = read(study, for_snps=self.all_snps, threads=threads)
        offset = 0.0 if snps_only else self._read_covariate_offset(study, covariates)
        match = match_snps(self.all_snps, study, check_strand=True)
        self._check_coverage(study, match, min_coverage)
        match_arrays = match.indices, match.is_swapped, match.usable_states
        log_odds, n_called = self._compute_log_odds(study, match_arrays, offset, threads)
        y_pred = pd.array(self.classify(log_odds).astype(np.int8), dtype="Int8")
        y_pred[n_called < _MIN_CALL_RATE * match.table["used"][: len(self.snps)].sum()] = pd.NA
        if prevalence is not None:
            log_odds = log_odds + (logit(prevalence) - logit(self.case_share))
        return study.samples[["fid", "iid"]].assign(
            probability=expit(log_odds), call=y_pred, snps_used=n_called, log_odds=log_odds
        )

    def score_held_out(self, study: Study, design: FloatArray, threads: int | None) -> FloatArray:
        """Compute the log-odds of held-out samples of the training study, without SNP matching.

        This is for cross-validation. It is unavailable on a model from `load_model`.

        Parameters
        ----------
        study : Study
            Samples to score, with the SNPs of the training study in the same order.
        design : ndarray
            Their rows of the training design matrix.
        threads : int or None
            Number of threads. None uses all available.

        Returns
        -------
        ndarray
            Log-odds of each sample.

        Examples
        --------
        >>> import snpcore
        >>> import numpy as np
        >>> study = snpcore.simulate(200, 200, 100, causal=3, heritability=0.6)
        >>> model = snpcore.fit(study.subset(range(50, 350)), groups=None)
        >>> model.score_held_out(study.subset(range(50)), np.empty((50, 0)), None).shape
        (50,)
        """
        index_arrays = [expert.training_indices for expert in self.experts]
        indices = np.concatenate([array for array in index_arrays if array is not None])
        match_arrays = indices, np.zeros(len(indices), bool), np.ones((len(indices), 4), bool)
        return self._compute_log_odds(study, match_arrays, self._compute_offset(design), threads)[0]

    def classify(self, log_odds: FloatArray) -> BoolArray:
        """Predict status from log-odds by comparing them with `threshold`.

        Parameters
        ----------
        log_odds : ndarray
            Log-odds of being a case, at the case fraction in training.

        Returns
        -------
        ndarray of bool
            True for a predicted case. A tie is assigned to the majority class in training.

        Examples
        --------
        >>> import snpcore
        >>> import numpy as np
        >>> study = snpcore.simulate(200, 200, 100, causal=3, heritability=0.6)
        >>> snpcore.fit(study, groups=None).classify(np.array([-1.0, 1.0])).tolist()
        [False, True]
        """
        margin = log_odds - logit(self.threshold)
        return np.where(np.abs(margin) < 1e-9, self.case_share > 0.5, margin > 0)

    def save(self, path: PathLike) -> None:
        """Write the model atomically as versioned JSON, which `load_model` reads.

        Parameters
        ----------
        path : path
            Output file.

        Examples
        --------
        >>> import snpcore
        >>> study = snpcore.simulate(200, 200, 100, causal=3, heritability=0.6)
        >>> model = snpcore.fit(study, groups=None)
        >>> model.save("model.json")
        """
        write_model_file(vars(self), path)

    @property
    def summary(self) -> str:
        """One-line description of the learner, SNPs, covariates and training samples."""
        clauses = [f"{len(self.snps):,} SNPs"]
        clauses += [f"{len(expert.snps):,} in the second expert" for expert in self.experts[1:]]
        if self.covariates:
            columns = dict.fromkeys(term.column for term in self.covariates)
            clauses.append(f"covariates {format_examples(columns)}")
        training_clause = f"trained on {self.n_training:,} samples, {self.case_share:.1%} cases"
        return f"Model '{self.method}': {', '.join(clauses)}; {training_clause}."

    def _get_display_blocks(self) -> list[str | pd.DataFrame]:
        top_snps = self.heaviest(5)[[*VARIANT_COLUMNS, *WEIGHT_COLUMNS, "share"]]
        return [f"{self.summary} {self.details.get('note', '')}".strip(), top_snps]

    def _split_by_expert(self, values: NDArray[Any]) -> list[NDArray[Any]]:
        return np.split(values, np.cumsum([len(expert.snps) for expert in self.experts[:-1]]))

    def _compute_log_odds(
        self,
        study: Study,
        match_arrays: _MatchArrays,
        offset: FloatArray | float,
        threads: int | None,
    ) -> tuple[FloatArray, IntArray]:
        expert_args = zip(self.experts, *map(self._split_by_expert, match_arrays), strict=True)
        scores = [expert.score(study, *arrays, threads) for expert, *arrays in expert_args]
        log_odds, n_called = scores[0][0] + offset, scores[0][1]
        if self.remedy_band:
            is_uncertain = is_in_band(log_odds, self.remedy_band)
            log_odds = np.where(is_uncertain, scores[1][0] + offset, log_odds)
        return log_odds, n_called

    def _compute_offset(self, design: FloatArray) -> FloatArray:
        # Sum term by term: a matrix product's rounding would depend on the number of samples.
        offset = np.zeros(len(design))
        for term, values in zip(self.covariates, design.T, strict=False):
            offset += np.nan_to_num(term.coefficient * (values - term.mean))
        return offset

    def _read_covariate_offset(self, study: Study, covariates: TableLike) -> FloatArray | float:
        if not self.covariates:
            if covariates is not None:
                log.warning("The model has no covariates, so covariates= is ignored.")
            return 0.0
        if covariates is None:
            names = format_examples(dict.fromkeys(term.column for term in self.covariates), 10)
            raise SnpcoreError(
                f"the model needs the covariates {names}: pass covariates= (--covariates), "
                "or score the SNPs alone with snps_only=True (--snps-only)"
            )
        levels: dict[str, list[str]] = {term.column: [] for term in self.covariates}
        for term in self.covariates:
            if term.level is not None:
                levels[term.column].append(term.level)
        table = read_covariates(study, covariates, levels)
        rare_columns = self.details.get(RARE_LEVELS_KEY)
        rare_columns = rare_columns if isinstance(rare_columns, list) else ()
        design = build_design_matrix(table, self.covariates, rare_columns)
        if n_incomplete := np.isnan(design).any(axis=1).sum():
            log.warning("%d samples lack a covariate; its training mean is imputed.", n_incomplete)
        return self._compute_offset(design)

    def _check_coverage(self, study: Study, match: SnpMatch, min_coverage: float) -> None:
        is_unused = ~match.table["used"].to_numpy(bool)
        for expert, is_absent in zip(self.experts, self._split_by_expert(is_unused), strict=True):
            variances = expert.variances
            covered_variance, total_variance = variances[~is_absent].sum(), variances.sum()
            if covered_variance < min_coverage * total_variance * (1 - 1e-12):
                order = np.argsort(-variances, kind="stable")
                ids = expert.snps["id"].iloc[order[is_absent[order]]]
                raise MatchError(
                    f"{study.name}: expected SNPs that carry {min_coverage:.0%} of the model's "
                    f"score variance, found {covered_variance / total_variance:.0%}. "
                    f"{is_absent.sum():,} of {len(is_absent):,} SNPs are absent or unusable; the "
                    f"largest contributors are {format_examples(ids, 5)}; "
                    "Model.match (--matches) gives the reason for each"
                    + (_UNNAMED_ALLELES_HINT if (match.table["cohort_a2"] == "B").any() else "")
                )


def load_model(path: PathLike) -> Model:
    """Load a risk model that `Model.save` wrote.

    Every field is validated, and no code from the file is executed.

    Parameters
    ----------
    path : path
        Model file in JSON, optionally compressed.

    Returns
    -------
    Model
        The saved model.

    Examples
    --------
    >>> import snpcore
    >>> study = snpcore.simulate(200, 200, 100, causal=3, heritability=0.6)
    >>> snpcore.fit(study, groups=None).save("saved.json")
    >>> snpcore.load_model("saved.json").n_training
    400
    """
    return Model(**read_model_file(path))
