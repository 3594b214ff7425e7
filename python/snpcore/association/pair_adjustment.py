"""Adjustment of the pair scan: the residuals of its screen, and the refit of passing pairs."""

from dataclasses import dataclass, replace
from hashlib import sha256
from typing import Self

import numpy as np

from snpcore import _core
from snpcore.association.independent_signals import find_independent_signals
from snpcore.data.study import Study
from snpcore.regression.null_fit import NEGLIGIBLE_INFLATION, NullFit
from snpcore.regression.null_model import NullModel
from snpcore.structure.ld import compute_pair_ld
from snpcore.utils.arrays import FloatArray, IndexArray, Int8Array, IntArray
from snpcore.utils.clustering import cluster_values
from snpcore.utils.logging import log
from snpcore.utils.runner import Runner

_MAX_LEVELS = 8
#: Fewer levels suffice if they lose no more than this fraction of the residuals' variance.
_MAX_LOST_VARIANCE = 0.02
#: A signal is in LD with a SNP if n r² reaches the chi-square of p = 0.001.
_MIN_LD_CHI2 = 10.83
#: A pair's chi-square is replaced by the conditional one if that is smaller by more than this.
_MIN_EXPLAINED_CHI2 = 4.0


@dataclass(frozen=True, eq=False)
class PairAdjustment:
    """The null model of the interaction tests, and the main effects that could mimic one."""

    #: The fit of the design and of the polygenic prediction.
    fit: NullFit
    signals: Study
    #: Identifies the inputs of `fit` in a checkpoint. Estimates are left out, since they differ
    #: between machines by rounding.
    digest: bytes

    @classmethod
    def from_null_model(cls, null_model: NullModel, threads: int | None) -> Self | None:
        """Return None if the pairs need no test but that of their count table."""
        if not null_model.is_adjusted and null_model.finding is None:
            return None
        study, mixed_model = null_model.study, null_model.mixed_model
        if mixed_model and mixed_model.system.heritability:
            design = np.column_stack([null_model.design, mixed_model.predict_polygenic()])
            fit = NullFit.from_design(study, design)
        else:
            fit = null_model.fit
        settings = null_model.finding, null_model.n_components, null_model.has_ancestry_components
        digest = sha256(repr(settings).encode() + null_model.given_design.tobytes()).digest()
        adjustment = cls(fit, find_independent_signals(study, fit, threads), digest)
        return adjustment if adjustment.has_covariates or adjustment.signals.n_snps else None

    @property
    def has_covariates(self) -> bool:
        return bool(self.fit.basis.size)

    def quantize_residuals(self) -> tuple[Int8Array, tuple[float, float]]:
        """Return each stored sample's level, and the intercept and slope of cases on level.

        The numbers of cases have the mean, variance and skewness of a binary status.
        """
        residuals = self.fit.residuals
        tolerance = _MAX_LOST_VARIANCE * float(residuals @ residuals)
        codes = cluster_values(residuals, _MAX_LEVELS, tolerance)
        means = np.bincount(codes, residuals) / np.bincount(codes)
        scaled_means = (means - means[0]) / np.ptp(means) * _core.association.MAX_LEVEL_VALUE
        levels = np.rint(scaled_means)[codes]
        skewness = np.mean((levels - levels.mean()) ** 3) / levels.std() ** 3
        case_fraction = (1 - skewness / np.sqrt(skewness**2 + 4)) / 2
        slope = np.sqrt(case_fraction * (1 - case_fraction)) / levels.std()
        coefficients = float(case_fraction - slope * levels.mean()), float(slope)
        return self.signals.scatter_values(levels, np.int8, -1), coefficients

    def test_pairs(
        self, study: Study, pairs: IntArray, chi2: FloatArray, threads: int | None
    ) -> FloatArray:
        """Return the adjusted chi-square of `pairs` in `study`, given the unadjusted `chi2`."""
        rows, indices = np.unique(study.rows[pairs].ravel(), return_inverse=True)
        rows = np.append(self.signals.rows, rows)
        pairs = indices.reshape(-1, 2) + self.signals.n_snps
        study = replace(study, packed=replace(study.packed, rows=rows))

        # Many columns inflate the likelihood ratio: twofold with matched pairs as strata.
        inflation = (1 + self.fit.basis.shape[1]) / study.n_samples
        scale = 1 - inflation if inflation > NEGLIGIBLE_INFLATION else 1

        def run_tests(pairs: IntArray, conditions: tuple[IndexArray, IndexArray]) -> FloatArray:
            pairs = np.ascontiguousarray(pairs, np.uint32)
            return scale * _core.association.test_pairs(
                Runner(threads), study.packed, self.fit, pairs, conditions
            )

        if self.has_covariates:
            chi2 = run_tests(pairs, (np.zeros(len(pairs) + 1, np.uint32), np.empty(0, np.uint32)))
        if self.signals.n_snps:
            linked_pairs, conditions = self._list_conditions(study, pairs, threads)
            conditional_chi2 = chi2.copy()
            conditional_chi2[linked_pairs] = run_tests(pairs[linked_pairs], conditions)
            chi2 = np.where(conditional_chi2 >= chi2 - _MIN_EXPLAINED_CHI2, chi2, conditional_chi2)
        if n_failed := np.count_nonzero(np.isnan(chi2)):
            log.warning(
                f"The regressions of {n_failed:,} pairs did not converge, so they have no test."
            )
        return chi2

    def _list_conditions(
        self, study: Study, pairs: IntArray, threads: int | None
    ) -> tuple[IntArray, tuple[IndexArray, IndexArray]]:
        """Return the indices of the `pairs` in LD with a signal, and those signals as sparse rows.

        The first SNPs of `study` are the signals.
        """
        from scipy.sparse import csr_array

        codes, n_signals = study.encode_chromosomes()[0], self.signals.n_snps
        snps = [np.flatnonzero(codes == code) for code in codes[:n_signals]]
        signals = np.repeat(np.arange(n_signals), list(map(len, snps)))
        links = np.column_stack([np.concatenate(snps), signals])
        r2 = compute_pair_ld(study, links, threads)[:, 0]
        links = links[r2 * study.n_samples >= _MIN_LD_CHI2]
        matrix = csr_array((np.ones(len(links)), tuple(links.T)), (study.n_snps, n_signals))
        conditions = matrix[pairs[:, 0]] + matrix[pairs[:, 1]]
        linked_pairs = np.flatnonzero(np.diff(conditions.indptr))
        offsets = np.append(0, conditions.indptr[linked_pairs + 1])
        return linked_pairs, (offsets.astype(np.uint32), conditions.indices.astype(np.uint32))
