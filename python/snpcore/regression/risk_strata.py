"""Strata of similar null risk, within which the methods on count tables compare the classes."""

import numpy as np

from snpcore.regression.glm import compute_risks
from snpcore.utils.arrays import FloatArray, IntArray
from snpcore.utils.clustering import cluster_values

_MAX_GROUPS, _MAX_STRATA = 8, 50


def split_by_risk(log_odds: FloatArray, strata: IntArray | None) -> IntArray:
    """Split each of `strata` by least squares on the risk, and return codes from 0.

    Unlike quantiles, this gives a small group with a distinct risk its own stratum.
    """
    strata = np.zeros(len(log_odds), int) if strata is None else strata
    levels, all_risks = np.unique(strata), compute_risks(log_odds.round(9))
    max_groups = max(min(_MAX_GROUPS, _MAX_STRATA // len(levels)), 1)
    # With this much risk unexplained, even a SNP that follows it exactly gains 1 in chi-square.
    tolerance = float(np.mean(all_risks * (1 - all_risks))) / len(levels)
    codes = np.zeros(len(strata), dtype=np.int64)
    for level in levels:
        risks = all_risks[strata == level]
        distinct_risks, groups = np.unique(risks, return_inverse=True)
        if len(distinct_risks) > max_groups:
            groups[:] = cluster_values(risks, max_groups, tolerance)
        codes[strata == level] = level * max_groups + groups
    return np.unique(codes, return_inverse=True)[1]
