"""Single-SNP tests under the mixed model.

A SNP's score is its product with the residuals of its segment. Its variance is that of the
fixed-effects test times a ratio: first the mean ratio, then the SNP's own if it may be significant.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from snpcore.association.snp_tests import ScanColumns, merge_columns, run_snp_tests
from snpcore.data.study import Study
from snpcore.regression.null_fit import NullFit
from snpcore.regression.null_model import NullModel
from snpcore.selection.snp2bin import CodingRule
from snpcore.structure.allele_counts import GenotypeCounts
from snpcore.structure.marker_panel import MIN_MAF
from snpcore.utils.arrays import FloatArray, IntArray
from snpcore.utils.runner import create_runner

#: A SNP with a larger p-value keeps the mean variance ratio. The second limit applies to common
#: SNPs if the relative SD of their ratios is below `_MAX_UNIFORM_SD`.
_MAX_EXACT_P, _MAX_UNIFORM_EXACT_P, _MAX_UNIFORM_SD = 1e-3, 1e-5, 0.02


@dataclass(frozen=True, eq=False)
class MixedTests:
    """The residuals and variance ratios with which the SNPs of `null_model` are tested."""

    null_model: NullModel
    #: The fixed effects of the mixed model.
    design: FloatArray
    #: The fixed-effects fit, with the mixed model's residuals for each segment.
    fits: list[NullFit]
    #: Each SNP's index in `fits`, and its [additive, dominance] variance ratios.
    segment_indices: IntArray
    variance_ratios: FloatArray

    @property
    def study(self) -> Study:
        return self.null_model.study

    def select_snps(self, snps: IntArray) -> Self:
        null_model, indices = self.null_model.select_snps(snps), self.segment_indices[snps]
        ratios = self.variance_ratios[snps]
        return replace(self, null_model=null_model, segment_indices=indices, variance_ratios=ratios)

    def with_hard_calls(self) -> Self:
        return replace(self, null_model=self.null_model.with_hard_calls())

    def subset(self, samples: IntArray) -> Self:
        """Refit the fixed effects on `samples`. The random effects keep their estimates."""
        null_model, design = self.null_model.subset(samples), self.design[samples]
        fit = NullFit.from_design(null_model.study, design)
        fits = [fit.with_projected_residuals(x.residuals[samples]) for x in self.fits]
        return replace(self, null_model=null_model, design=design, fits=fits)

    def run(self, rule: CodingRule, threads: int | None) -> ScanColumns:
        """Return the columns of the core's scan. There must be at least one SNP."""

        def iter_segments() -> Iterator[tuple[IntArray, ScanColumns]]:
            for index in np.unique(self.segment_indices):
                snps = np.flatnonzero(self.segment_indices == index)
                null_model, ratios = self.null_model.select_snps(snps), self.variance_ratios[snps]
                yield snps, run_snp_tests(null_model, rule, threads, self.fits[index], ratios)
                runner.report_progress(int(index) + 1, len(self.fits))

        # Computed once, since `select_snps` keeps cached values.
        _ = self.null_model.strata
        with create_runner(threads, "Scanning") as runner:
            return merge_columns(iter_segments(), len(self.segment_indices))


def scan_mixed_model(
    null_model: NullModel, rule: CodingRule, threads: int | None
) -> tuple[ScanColumns, MixedTests]:
    """Test every SNP under the mixed model of `null_model`, and return the tests' final inputs."""
    model, study = null_model.mixed_model, null_model.study
    assert model is not None
    fits = [replace(model.fit, residuals=residuals) for residuals in model.loco_residuals]
    segment_indices = model.segments.assign_snps(study)
    ratios = model.typical_ratios.means[segment_indices]
    tests = MixedTests(null_model, model.design, fits, segment_indices, ratios)
    columns = tests.run(rule, threads)
    snps = np.flatnonzero(columns["ln_p_trend"] <= np.log(_MAX_EXACT_P))
    if model.typical_ratios.relative_sd < _MAX_UNIFORM_SD and len(snps):
        is_rare = GenotypeCounts.from_study(study.subset(snps=snps), threads).maf < MIN_MAF
        snps = snps[is_rare | (columns["ln_p_trend"][snps] <= np.log(_MAX_UNIFORM_EXACT_P))]
    if len(snps):
        # Rounding makes the choice among identical SNPs independent of floating-point error.
        order = np.argsort(columns["ln_p_trend"][snps].round(4), kind="stable")
        snps = np.sort(snps[order[: model.max_exact_snps]])
        exact_ratios = model.compute_variance_ratios(study.subset(snps=snps))
        ratios[snps, 0] = np.where(exact_ratios > 0, exact_ratios, ratios[snps, 0])
        for name, values in tests.select_snps(snps).run(rule, threads).items():
            columns[name][snps] = values
    return columns, tests
