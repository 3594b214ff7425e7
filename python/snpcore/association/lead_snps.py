"""The lead SNPs of a scan's loci, with Bonferroni's correction."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from snpcore.data.study import Study
from snpcore.data.variants import VARIANT_COLUMNS
from snpcore.structure import ld
from snpcore.utils.arrays import BoolArray, IntArray
from snpcore.utils.p_values import adjust_bonferroni

ALPHA = 0.05
#: A SNP joins the locus of a more significant SNP that is within this many base pairs, or on the
#: same chromosome with at least this r².
CLUMP_WINDOW, CLUMP_R2 = 500_000, 0.1
_WHOLE_CHROMOSOME = 2**31 - 1
#: At least this many top SNPs are clumped, even if they are not significant.
_MIN_CLUMPED_SNPS = 200
_EFFECT_COLUMNS = ["a1_frequency", "log_odds_ratio", "standard_error"]


@dataclass(frozen=True, eq=False)
class LeadSnps:
    #: One row per locus, by ascending p-value, indexed by the lead SNP's row in the scan.
    table: pd.DataFrame
    n_tested: int

    @property
    def threshold(self) -> float:
        """The significance threshold of the scan's uncorrected p-values."""
        return ALPHA / self.n_tested


def find_lead_snps(study: Study, scan: pd.DataFrame, threads: int | None) -> LeadSnps:
    """Clump the top SNPs into loci. `scan` has one row per SNP of `study`."""
    ln_p = scan["log10_p_trend"].to_numpy() * np.log(10)
    n_tested = int(np.count_nonzero(np.isfinite(ln_p)))
    n_top = max(np.count_nonzero(adjust_bonferroni(ln_p, n_tested) <= ALPHA), _MIN_CLUMPED_SNPS)
    top_rows = np.argsort(ln_p, kind="stable")[: min(n_top, n_tested)]
    mapped_rows = top_rows[scan["pos"].to_numpy()[top_rows] > 0]
    clumped_rows = mapped_rows[~_mask_leads(study, mapped_rows, 0, CLUMP_WINDOW, threads)]
    top_rows = top_rows[~np.isin(top_rows, clumped_rows)]
    table = scan.iloc[top_rows[_mask_leads(study, top_rows, CLUMP_R2, _WHOLE_CHROMOSOME, threads)]]

    p_corrected = adjust_bonferroni(ln_p[table.index], n_tested)
    table = table[[*VARIANT_COLUMNS, *_EFFECT_COLUMNS, "p_trend", "log10_p_trend"]].assign(
        p_corrected=p_corrected,
        log10_p_corrected=np.minimum(ln_p[table.index] + np.log(max(n_tested, 1)), 0) / np.log(10),
        significant=p_corrected <= ALPHA,
    )
    return LeadSnps(table, n_tested)


def _mask_leads(
    study: Study, snps: IntArray, r2: float, window: int, threads: int | None
) -> BoolArray:
    """Return a mask of the lead SNPs among `snps`, which must be in rank order."""
    leads = ld.clump_snps(study.subset(snps=snps), "r2", r2, window, threads)
    return np.equal(leads, np.arange(len(snps)))
