"""The logistic mixed model: a logistic mean, and polygenic correlation between the residuals.

    logit(risk) = covariates + strata + ancestry components
    cov(status) = S ((1 - h) I + h K) S,  S = diag(sqrt(risk (1 - risk)))

It is fitted by quasi-likelihood. A SNP is tested with its own chromosome left out (LOCO) of both
the relationship matrix `K` and the components.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from snpcore.data.study import Study
from snpcore.regression.dispersion import estimate_dispersion
from snpcore.regression.glm import build_weighted_basis, compute_whitening
from snpcore.regression.grm_markers import project_components, select_markers
from snpcore.regression.mixed_system import WHOLE_GENOME, MixedSystem, draw_probes
from snpcore.regression.null_fit import NullFit, mask_informative
from snpcore.structure.genotype_matrix import StandardizedMatrix, encode_calls, encode_dominance
from snpcore.structure.imputation import impute_by_regression
from snpcore.structure.kinship import KinshipPairs
from snpcore.structure.marker_panel import select_evenly_spaced
from snpcore.structure.sample_structure import SampleStructure
from snpcore.structure.segments import Segments
from snpcore.utils.arrays import BoolArray, Float32Array, FloatArray, IntArray
from snpcore.utils.runner import Runner, create_runner, limit_blas_threads

#: A component is a fixed effect if its scores from two halves of the genome correlate this well, or
#: if it is associated with status beyond the random effect. Any other only costs power.
_MIN_RELIABILITY, _MIN_COMPONENT_CHI2 = 0.9, 4.0
_SOLUTION_TOLERANCE, _VARIANCE_TOLERANCE = 1e-5, 5e-3
#: Exact variances are computed for as many SNPs as this many marker calls allow.
_WORK_BUDGET, _MIN_EXACT_SNPS = 10**10, 64
#: The mean variance ratio is estimated to this relative standard error, if the budget allows.
_MAX_RATIO_ERROR, _MIN_RATIO_SNPS = 0.006, 16
_MAX_BATCH_VALUES = 1 << 23


class TypicalRatios(NamedTuple):
    #: The mean [additive, dominance] variance ratio in each segment.
    means: FloatArray
    #: The SD of the additive ratio within a segment, relative to its mean.
    relative_sd: float


@dataclass(frozen=True, eq=False)
class MixedModel:
    """`system` and `matrix` have only the informative samples of `fit`."""

    #: The fixed effects, and their fit without the random effect.
    design: FloatArray
    fit: NullFit
    is_informative: BoolArray
    #: The markers as they were called. Those of `segments` may be imputed.
    common_snps: Study
    segments: Segments
    matrix: StandardizedMatrix
    #: Has the whole genome, then each of `segments`.
    system: MixedSystem
    #: Duplicates and first-degree relatives, indexed like `fit`.
    relatives: KinshipPairs

    @classmethod
    @limit_blas_threads()
    def from_design(
        cls, structure: SampleStructure, study: Study, design: FloatArray, ancestry: FloatArray
    ) -> "MixedModel":
        """Fit the status of `study` on `design` and on those `ancestry` components that need it."""
        common_snps, segments = select_markers(structure, study)
        with create_runner(structure.threads, "Fitting the mixed model") as runner:
            loco_scores, reliability = project_components(segments, ancestry, structure.threads)

            def fit_model(is_fixed: BoolArray) -> "MixedModel":
                scores = [ancestry[:, is_fixed], *loco_scores[..., is_fixed]]
                return cls._from_scores(
                    runner, common_snps, segments, structure.relatives.pairs, design, scores
                )

            model = fit_model(is_reliable := reliability >= _MIN_RELIABILITY)
            if is_reliable.all():
                return model
            is_associated = model._test_columns(runner, ancestry) > _MIN_COMPONENT_CHI2
            is_added = is_associated & ~is_reliable
            return fit_model(is_reliable | is_added) if is_added.any() else model

    @classmethod
    def _from_scores(
        cls,
        runner: Runner,
        common_snps: Study,
        segments: Segments,
        relatives: KinshipPairs,
        design: FloatArray,
        scores: list[FloatArray],
    ) -> Self:
        """`scores` has the components of the whole genome, then those without each segment."""
        full_design = np.hstack([design, scores[0]])
        fit = NullFit.from_design(segments.markers, full_design)
        is_informative = mask_informative(fit.log_odds)
        weights = fit.weights[is_informative]
        means, transform = compute_whitening(design[is_informative], weights)
        basis = build_weighted_basis((design[is_informative] - means) @ transform, weights)
        bases = [_extend_basis(basis, x[is_informative].T * np.sqrt(weights)) for x in scores]
        matrix = StandardizedMatrix(segments.markers.subset(is_informative), runner.threads or None)
        residuals = fit.residuals[is_informative] / np.sqrt(weights)
        system = MixedSystem.from_residuals(
            runner, matrix, basis.astype(np.float32), bases[0], residuals
        )
        ranges = [(0, 0), *segments.marker_ranges.tolist()]
        pairs = zip(ranges, bases, strict=True)
        system = replace(system, segments=[(start, stop, rows) for (start, stop), rows in pairs])
        return cls(
            full_design, fit, is_informative, common_snps, segments, matrix, system, relatives
        )

    @property
    def max_exact_snps(self) -> int:
        """The number of SNPs whose exact variance takes a few times as long as the fit."""
        n_calls = self.matrix.study.n_samples * self.matrix.study.n_snps
        return max(_WORK_BUDGET // n_calls, _MIN_EXACT_SNPS)

    @cached_property
    def loco_residuals(self) -> FloatArray:
        """The residuals of each segment. Their product with a SNP's dosage is its score."""
        values, scales = self._loco_solutions
        residuals = np.zeros((len(values), len(self.is_informative)))
        residuals[:, self.is_informative] = values * self._sds * scales[:, None]
        # Remove the rounding error of float32 from the sums, which the score test takes to be 0.
        weights = self.fit.weights * self.is_informative
        return np.asarray(residuals - np.outer(residuals.sum(axis=1), weights / weights.sum()))

    @cached_property
    def typical_ratios(self) -> TypicalRatios:
        """Summarize `compute_variance_ratios` over a sample of the common SNPs."""

        def sample_ratios(n_snps: int, is_dominance: bool = False) -> FloatArray:
            snps = select_evenly_spaced(self.common_snps.n_snps, n_snps)
            study = self.common_snps.subset(snps=snps)
            scales = self._loco_solutions[1][self.segments.assign_snps(study)]
            return np.asarray(self.compute_variance_ratios(study, is_dominance) / scales)

        ratios = sample_ratios(_MIN_RATIO_SNPS)
        n_needed = (np.nanstd(ratios) / np.nanmean(ratios) / _MAX_RATIO_ERROR) ** 2
        if n_needed > 2 * _MIN_RATIO_SNPS:
            ratios = sample_ratios(int(min(n_needed, self.max_exact_snps)))
        mean, dominance_ratios = float(np.nanmean(ratios)), sample_ratios(_MIN_RATIO_SNPS, True)
        # Inbred lines have no heterozygotes, and so no dominance ratio.
        dominance_ratios = dominance_ratios[dominance_ratios > 0]
        dominance = float(dominance_ratios.mean()) if len(dominance_ratios) else mean
        means = np.outer(self._loco_solutions[1], [mean, dominance])
        return TypicalRatios(means, float(np.nanstd(ratios)) / mean)

    @limit_blas_threads()
    def compute_variance_ratios(self, study: Study, is_dominance: bool = False) -> FloatArray:
        """Return each SNP's score variance, relative to its variance under `fit` alone."""
        segment_indices, ratios = self.segments.assign_snps(study), np.empty(study.n_snps)
        batch_size = max(_MAX_BATCH_VALUES // study.n_samples // 16, 1) * 16
        study, threads = study.subset(self.is_informative), self.matrix.threads
        basis = np.vstack([self.system.basis, self.system.segments[WHOLE_GENOME][2]])
        with create_runner(threads, "Computing variances") as runner:
            for start in range(0, study.n_snps, batch_size):
                batch = np.arange(start, min(start + batch_size, study.n_snps))
                calls = _load_copies(study.subset(snps=batch), is_dominance, threads)
                vectors = encode_dominance(calls) if is_dominance else encode_calls(calls)
                vectors *= self._sds
                # As in the test, a missing call is imputed from the covariates.
                impute_by_regression(vectors, calls < 0, basis)
                indices = segment_indices[batch]
                forms = self.system.solve(
                    runner, vectors, indices + 1, _VARIANCE_TOLERANCE
                ).quadratic_forms
                vectors -= vectors @ basis.T @ basis
                variances = np.einsum("ij,ij->i", vectors, vectors)
                scaled_forms = forms * self._loco_solutions[1][indices]
                ratios[batch] = scaled_forms / np.where(variances > 1e-9, variances, np.nan)
        # Fitted residuals are smaller than true ones: half the variance in matched pairs.
        df_fraction = 1 - len(basis) / study.n_samples
        return np.asarray(
            ratios / df_fraction * self._dispersion[int(is_dominance)] / self._dispersion[0]
        )

    @limit_blas_threads()
    def predict_polygenic(self) -> FloatArray:
        """Predict each sample's polygenic log-odds from the status of all the other samples.

        The mean precision stands in for each sample's own, so its status cancels imperfectly.
        """
        residuals = self._pearson_residuals
        with create_runner(self.matrix.threads, "Fitting the mixed model") as runner:
            solutions = self.system.solve(runner, [residuals], WHOLE_GENOME, _SOLUTION_TOLERANCE)
        predictions = np.zeros(len(self.is_informative))
        loo_residuals = solutions.values[0] / self.system.mean_precision
        predictions[self.is_informative] = (residuals - loo_residuals) / self._sds
        return predictions

    @cached_property
    def _sds(self) -> FloatArray:
        return np.sqrt(self.fit.weights[self.is_informative])

    @cached_property
    @limit_blas_threads()
    def _loco_solutions(self) -> tuple[Float32Array, FloatArray]:
        """By segment, `inverse(A)` times the Pearson residuals, and 1 over their dispersion."""
        # One Newton step refits the coefficients of the segment's own components.
        log_odds, residuals = (
            x[self.is_informative] for x in (self.fit.log_odds, self.fit.residuals)
        )
        response = (log_odds - log_odds.mean()) * self._sds + residuals / self._sds
        vectors = np.tile(response.astype(np.float32), (len(self.segments), 1))
        indices: IntArray = np.arange(len(self.segments)) + 1
        with create_runner(self.matrix.threads, "Fitting the mixed model") as runner:
            solutions = self.system.solve(runner, vectors, indices, _SOLUTION_TOLERANCE)
        return solutions.values, solutions.norms / solutions.quadratic_forms / self._dispersion[0]

    @cached_property
    @limit_blas_threads()
    def _dispersion(self) -> FloatArray:
        """The factors of `estimate_dispersion`: [additive, dominance]."""
        is_included = self.is_informative[self.relatives.counts[:, :2]].all(axis=1)
        pairs = (np.cumsum(self.is_informative) - 1)[self.relatives.counts[is_included, :2]]
        kinship, probes = self.relatives.kinship[is_included], draw_probes(self.matrix.study)
        with create_runner(self.matrix.threads, "Fitting the mixed model") as runner:
            return estimate_dispersion(
                runner, self.system, self._pearson_residuals, probes, pairs, kinship
            )

    @property
    def _pearson_residuals(self) -> FloatArray:
        return np.asarray(self.fit.residuals[self.is_informative] / self._sds)

    def _test_columns(self, runner: Runner, columns: FloatArray) -> FloatArray:
        """Return the chi-square of the whole-genome score test of each of `columns`."""
        vectors = np.vstack([self._pearson_residuals, columns[self.is_informative].T * self._sds])
        values, norms, forms, _ = self.system.solve(
            runner, vectors, WHOLE_GENOME, _SOLUTION_TOLERANCE
        )
        return np.asarray(
            (vectors @ values[0]) ** 2 / np.maximum(forms, 1e-9) * norms[0] / forms[0]
        )[1:]


def _load_copies(study: Study, needs_calls: bool, threads: int | None) -> NDArray[Any]:
    """Return a row of dosages or calls for each SNP, with -1 where they are missing."""
    if study.has_dosages and not needs_calls:
        return np.nan_to_num(study.to_dosages(threads=threads).T, copy=False, nan=-1)
    return study.to_numpy(threads=threads).T


def _extend_basis(basis: FloatArray, vectors: FloatArray) -> Float32Array:
    """Return orthonormal rows that span the part of `vectors` that is orthogonal to `basis`."""
    vectors = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    _, values, rows = np.linalg.svd(vectors - vectors @ basis.T @ basis, full_matrices=False)
    return np.asarray(rows[values > 1e-6], np.float32)
