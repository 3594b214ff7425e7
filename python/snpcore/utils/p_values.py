"""Output columns and multiple-testing corrections for p-values stored as natural logarithms."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from snpcore.utils.arrays import FloatArray


def make_p_columns(ln_p: Any, name: str = "p_value", log_name: str = "log10_p") -> dict[str, Any]:
    """Return the p and log10 p columns. The logarithm stays sortable where p underflows."""
    return {name: np.exp(ln_p), log_name: ln_p / np.log(10)}


def adjust_bonferroni(ln_p: FloatArray, n_tests: int) -> FloatArray:
    """Return min(p * `n_tests`, 1), on the linear scale."""
    return np.asarray(np.exp(np.minimum(np.add(ln_p, np.log(max(n_tests, 1))), 0)))


@dataclass(frozen=True, eq=False)
class FdrCurve:
    """Benjamini-Hochberg q-values as a step function of p. A NaN does not count as a test.

    SciPy's `false_discovery_control` ranks every SNP, which would double the time of ProbSNP's
    single-locus pass. This needs only a sort, and a lookup for each SNP that is reported.
    """

    n_tests: int
    #: Largest ln p of each step.
    step_ends: FloatArray
    #: Q-value of each step, followed by NaN for untested entries.
    step_q_values: FloatArray

    @classmethod
    def from_ln_p(cls, ln_p: FloatArray) -> Self:
        sorted_ln_p = np.sort(ln_p)
        n_tests = int(np.searchsorted(sorted_ln_p, np.inf))
        # q = n_tests * the minimum of p / rank over this and all larger p-values.
        ratios = np.exp(sorted_ln_p[:n_tests])
        ratios /= np.arange(1.0, n_tests + 1)
        steps = np.flatnonzero(ratios == np.minimum.accumulate(ratios[::-1])[::-1])
        return cls(n_tests, sorted_ln_p[steps], np.append(ratios[steps] * n_tests, np.nan))

    def get_q_values(self, ln_p: FloatArray) -> FloatArray:
        return self.step_q_values[np.searchsorted(self.step_ends, ln_p)]
